package decision

import (
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/tenantgate/tenantgate/tenancy"
)

// Scope is the part of one resource that a caller sees. It is a SelectionScope or a NamespaceScope.
type Scope interface {
	// Admits reports whether an object is in the scope.
	Admits(namespace, name string, set labels.Labels) bool
	// LastChanged returns the last time at which the caller's scope may have been different.
	LastChanged() time.Time
	// String is the same for two scopes of a request only if they admit the same objects.
	String() string
}

// SelectionScope holds the objects that tenancy grants by their labels or names, such as the nodes of a pool.
// The zero value admits nothing.
type SelectionScope struct {
	Selection tenancy.Selection
	// Namespace is empty for a cluster-scoped resource.
	Namespace string
	// Fields, if set, narrows the scope by a selector that only the API server can apply.
	Fields  fields.Selector
	Changed time.Time
}

// Admits implements Scope.
func (s SelectionScope) Admits(namespace, name string, set labels.Labels) bool {
	return name != "" && namespace == s.Namespace && s.Selection.Matches(name, set)
}

// LastChanged implements Scope.
func (s SelectionScope) LastChanged() time.Time { return s.Changed }

func (s SelectionScope) String() string { return s.Selection.String() }

// NamespaceScope holds all that the caller's own rights show in some namespaces. It answers kubectl get
// --all-namespaces. The zero value admits nothing.
type NamespaceScope struct {
	// Namespaces is sorted. For a watch, a SubjectAccessReview has allowed each. A list is read with the caller's own
	// rights, so there it may also hold namespaces that the API server will refuse.
	Namespaces []string
	// Visible is sorted, and holds the namespaces that tenancy shows the caller. Namespaces is a subset of it.
	Visible []string
	// attached holds Snapshot.AttachedVersion of each namespace in Visible.
	attached []uint64

	// Changed is when the scope may last have changed, for any reason.
	Changed time.Time
	// ChangedWidely is when the caller may last have lost a namespace, or their Tenant or cluster-wide RBAC changed.
	// Unlike Changed, it ignores a gained namespace, and a Role or RoleBinding inside a single namespace.
	ChangedWidely time.Time
	// Unsettled is true if the API server may not have known of the last change when it reviewed the namespaces.
	Unsettled bool
}

// Admits implements Scope.
func (s NamespaceScope) Admits(namespace, _ string, _ labels.Labels) bool { return s.Has(namespace) }

// LastChanged implements Scope.
func (s NamespaceScope) LastChanged() time.Time { return s.Changed }

func (s NamespaceScope) String() string { return strings.Join(s.Namespaces, ",") }

// Has reports whether a namespace is in the scope.
func (s NamespaceScope) Has(namespace string) bool {
	_, found := slices.BinarySearch(s.Namespaces, namespace)
	return found
}

// Without returns the scope less the namespaces of another.
func (s NamespaceScope) Without(other NamespaceScope) NamespaceScope {
	s.Namespaces = slices.DeleteFunc(slices.Clone(s.Namespaces), other.Has)
	return s
}

// MovedSince reports whether a namespace that an earlier scope has too has changed tenants since, even if it came back.
func (s NamespaceScope) MovedSince(earlier NamespaceScope) bool {
	return slices.ContainsFunc(s.Namespaces, func(namespace string) bool {
		return earlier.Has(namespace) && earlier.attachedVersion(namespace) != s.attachedVersion(namespace)
	})
}

func (s NamespaceScope) attachedVersion(namespace string) uint64 {
	i, _ := slices.BinarySearch(s.Visible, namespace)
	return s.attached[i]
}
