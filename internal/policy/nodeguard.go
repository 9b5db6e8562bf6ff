package policy

import (
	"reflect"
	"regexp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/tenantgate/tenantgate/internal/access"
)

// NodeGuard validates the outcome of a node write, never its text. The zero value is the strictest.
// Nodes stay unstructured here, so that a field newer than this program is guarded like any other.
type NodeGuard struct {
	// OpenKubernetesKeys lifts the protection of the kubernetes.io and k8s.io domains.
	OpenKubernetesKeys bool
	// OpenSharedNodes lets a tenant taint, cordon and delete a node that is in another's pool too.
	OpenSharedNodes bool
}

var kubernetesKeys = access.KeyRules{{
	Pattern: regexp.MustCompile(`(?i)^([^/]*\.)?(kubernetes|k8s)\.io/`),
	Except:  []string{corev1.LastAppliedConfigAnnotation, "kubernetes.io/change-cause"},
	Source:  "--protect-kubernetes-keys, which covers the kubernetes.io and k8s.io domains",
}}

// openFields may differ between two nodes: the API server keeps them, or they are validated key by key.
var openFields = map[string][]string{
	"metadata": {"name", "uid", "resourceVersion", "generation", "creationTimestamp", "managedFields", "labels", "annotations"},
	"spec":     {"taints", "unschedulable"},
}

// Validate takes a nil old node for a create, and a nil next one for a delete.
func (g NodeGuard) Validate(snapshot *access.Snapshot, old, next *unstructured.Unstructured) Verdict {
	var verdict Verdict
	if old == nil {
		// Admission gives every new node this taint.
		old = &unstructured.Unstructured{Object: map[string]any{}}
		setTaints(old, taintsByKey(next)[corev1.TaintNodeNotReady])
	}
	protection, pools := snapshot.NodeRules(labels.Set(old.GetLabels()))
	if !g.OpenKubernetesKeys {
		protection = protection.Join(access.Protection{Labels: kubernetesKeys, Annotations: kubernetesKeys})
	}
	shared := pools > 1 && !g.OpenSharedNodes
	if next == nil {
		if shared {
			verdict.refuse("the node is shared with another tenant, so it may not be deleted")
		} else if err := protection.Err(); err != nil {
			verdict.validateKeys(protection, old, old)
		}
		return verdict
	}

	verdict.validateKeys(protection, old, next)
	taints := differing(taintsByKey(old), taintsByKey(next), func(a, b []any) bool { return reflect.DeepEqual(a, b) })
	verdict.validateChanges(Taint, protection.Labels, taints)
	openTaint := slices.ContainsFunc(taints, func(key string) bool {
		_, protected := protection.Labels.Protects(key)
		return !protected
	})
	if shared && (openTaint || unschedulable(old) != unschedulable(next)) {
		verdict.refuse("the node is shared with another tenant, so only its labels and annotations may change")
	}
	for _, section := range []string{"metadata", "spec"} {
		was, _ := old.Object[section].(map[string]any)
		is, _ := next.Object[section].(map[string]any)
		for _, field := range differing(was, is, reflect.DeepEqual) {
			if !slices.Contains(openFields[section], field) {
				verdict.refuse("%s.%s may not change: tenants change only labels, annotations, taints and unschedulable", section, field)
			}
		}
	}
	return verdict
}

func (g NodeGuard) mayDelete(snapshot *access.Snapshot, set labels.Set) bool {
	node := &unstructured.Unstructured{}
	node.SetLabels(set)
	return len(g.Validate(snapshot, node, nil).Refusals) == 0
}

// Strip undoes protected changes in a node, or in a configuration to apply, by giving those keys their old values.
func Strip(old, next *unstructured.Unstructured, changes []ProtectedChange) {
	if old == nil {
		old = &unstructured.Unstructured{}
	}
	for _, change := range changes {
		switch change.Kind {
		case Label:
			next.SetLabels(restored(old.GetLabels(), next.GetLabels(), change.Key))
		case Annotation:
			next.SetAnnotations(restored(old.GetAnnotations(), next.GetAnnotations(), change.Key))
		case Taint:
			kept := slices.DeleteFunc(taintsOf(next), func(taint any) bool { return taintKey(taint) == change.Key })
			setTaints(next, append(kept, taintsByKey(old)[change.Key]...))
		}
	}
}

func restored(old, next map[string]string, key string) map[string]string {
	delete(next, key)
	if value, ok := old[key]; ok {
		return labels.Merge(next, labels.Set{key: value})
	}
	return next
}

func unschedulable(node *unstructured.Unstructured) bool {
	value, _, _ := unstructured.NestedBool(node.Object, "spec", "unschedulable")
	return value
}

func taintsOf(node *unstructured.Unstructured) []any {
	taints, _, _ := unstructured.NestedSlice(node.Object, "spec", "taints")
	return taints
}

func setTaints(node *unstructured.Unstructured, taints []any) {
	if len(taints) == 0 {
		unstructured.RemoveNestedField(node.Object, "spec", "taints")
		return
	}
	// This fails only where spec is no object, which the next validation finds.
	_ = unstructured.SetNestedSlice(node.Object, taints, "spec", "taints")
}

func taintKey(taint any) string {
	fields, _ := taint.(map[string]any)
	key, _ := fields["key"].(string)
	return key
}

func taintsByKey(node *unstructured.Unstructured) map[string][]any {
	byKey := map[string][]any{}
	for _, taint := range taintsOf(node) {
		byKey[taintKey(taint)] = append(byKey[taintKey(taint)], taint)
	}
	return byKey
}
