package policy

import (
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/tenantgate/tenantgate/internal/access"
)

// Installers create a namespace or a CRD every time, and carry on if it is there.

// Ensures reports a write that may be one of those.
func (r Request) Ensures() bool {
	return (r.GroupResource() == namespaces || r.GroupResource() == access.CRDs.GroupResource()) && r.Subresource == "" && (r.Verb == "create" || r.Verb == "patch")
}

// Unchanged reports whether an object already has all that a server-side apply asks for.
func Unchanged(applied, live *unstructured.Unstructured) bool {
	applied = applied.DeepCopy()
	delete(applied.Object, "status")
	// Helm gives a namespace this label, and nothing reads it.
	if live.GetKind() == "Namespace" && applied.GetLabels()["name"] == live.GetName() {
		unstructured.RemoveNestedField(applied.Object, "metadata", "labels", "name")
	}
	return within(applied.Object, live.Object)
}

func within(applied, live any) bool {
	switch applied := applied.(type) {
	case map[string]any:
		fields, isMap := live.(map[string]any)
		for name, value := range applied {
			if !within(value, fields[name]) {
				return false
			}
		}
		return isMap || live == nil
	case []any:
		items, isList := live.([]any)
		return (isList || live == nil) && slices.EqualFunc(applied, items, within)
	}
	// The API server leaves out a field that is false. An empty text may be a label's value, which it keeps.
	return applied == nil || applied == live || live == nil && applied == false
}
