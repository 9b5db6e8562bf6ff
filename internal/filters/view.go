package filters

import (
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/tenantgate/tenantgate/internal/tenancy"
)

// View is the part of one kind that a caller sees. The zero value shows nothing.
type View struct {
	Resource schema.GroupVersionResource
	// Kind is that of its objects, where the name of its list may not tell.
	Kind string
	// Across is true for a view of whole namespaces, which are then in Namespaces, sorted.
	Across     bool
	Namespaces []string
	// attached has Snapshot.Attached of each.
	attached []uint64
	// Otherwise the view is a Selection, of a cluster-scoped kind or within one Namespace.
	Selection tenancy.Selection
	Namespace string
	// Changed is the last time that this view may have been different.
	Changed time.Time
}

// Admits tests one object.
func (v View) Admits(namespace, name string, set labels.Labels) bool {
	if v.Across {
		_, found := slices.BinarySearch(v.Namespaces, namespace)
		return found
	}
	return name != "" && namespace == v.Namespace && v.Selection.Matches(name, set)
}

// String is the same for two views of a kind that admit by the same terms.
func (v View) String() string {
	if v.Across {
		return strings.Join(v.Namespaces, ",")
	}
	return v.Selection.String()
}
