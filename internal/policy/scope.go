package policy

import (
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/tenantgate/tenantgate/internal/access"
)

// Scope is the part of one kind that a caller sees. The zero value shows nothing.
type Scope struct {
	Resource schema.GroupVersionResource
	// Kind is that of its objects, where the name of its list may not tell.
	Kind string
	// AllNamespaces is true for a scope of whole namespaces, which are then in Namespaces, sorted.
	AllNamespaces bool
	Namespaces    []string
	// attached has Snapshot.Attached of each.
	attached []uint64
	// reviewed are those namespaces and the ones where the caller lacks the right, sorted.
	reviewed []string
	// Otherwise the scope is a Selection, of a cluster-scoped kind or within one Namespace.
	Selection access.Selection
	Namespace string
	// Changed is the last time that this scope may have been different.
	Changed time.Time
}

// Admits tests one object.
func (s Scope) Admits(namespace, name string, set labels.Labels) bool {
	if s.AllNamespaces {
		_, found := slices.BinarySearch(s.Namespaces, namespace)
		return found
	}
	return name != "" && namespace == s.Namespace && s.Selection.Matches(name, set)
}

// MovedSince reports whether a namespace that an earlier scope has too changed tenants in between, even if it came back.
func (s Scope) MovedSince(earlier Scope) bool {
	for i, name := range s.Namespaces {
		if j, kept := slices.BinarySearch(earlier.Namespaces, name); kept && earlier.attached[j] != s.attached[i] {
			return true
		}
	}
	return false
}

// String is the same for two scopes of a kind that admit by the same terms.
func (s Scope) String() string {
	if s.AllNamespaces {
		return strings.Join(s.Namespaces, ",")
	}
	return s.Selection.String()
}
