package access

import (
	"hash/maphash"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

// A Snapshot remembers when things last changed, so that cached reviews can be dropped and a watch that
// resumes from before a change can be refused. Topics share a fixed number of slots, which bounds the memory;
// a collision only makes something look newer than it is.
type topic struct {
	about   about
	subject Subject
	name    string
}

type about int

const (
	everything       about = iota // the configuration, and the first filling of the caches
	subjectGrants                 // what tenancy grants a subject
	subjectRBAC                   // the ClusterRoleBindings of a subject, and their roles
	namespaceRBAC                 // the Roles and RoleBindings of a namespace
	tenantNamespaces              // which namespaces a tenant has
	namespaceLabels
	nodeLabels
)

func (t topic) slot() uint16 { return uint16(maphash.Comparable(hashSeed, t)) } //nolint:gosec // Truncation picks the slot.

func (s *Snapshot) touch(t topic) { s.changes.set(t.slot(), time.Now()) }

func (s *Snapshot) touchSubjects(about about, subjects ...Subject) {
	for _, subject := range subjects {
		s.touch(topic{about: about, subject: subject})
	}
}

func (s *Snapshot) latest(at time.Time, t topic) time.Time {
	if changed := s.changes.get(t.slot()); changed.After(at) {
		return changed
	}
	return at
}

func (w *UserAccess) latest(at time.Time, about about) time.Time {
	for _, subject := range w.subjects {
		at = w.Snapshot.latest(at, topic{about: about, subject: subject})
	}
	return at
}

// RBACChanged returns when the user's rights in a namespace, or with none their cluster-wide ones, may last have changed.
func (w *UserAccess) RBACChanged(namespace string) time.Time {
	if w.rbacChanged == nil {
		w.rbacChanged = new(w.latest(w.Snapshot.latest(time.Time{}, topic{about: everything}), subjectRBAC))
	}
	if namespace == "" {
		return *w.rbacChanged
	}
	return w.Snapshot.latest(*w.rbacChanged, topic{about: namespaceRBAC, name: namespace})
}

// GrantsChanged returns when the result of Grant may last have changed.
func (w *UserAccess) GrantsChanged() time.Time { return w.latest(w.RBACChanged(""), subjectGrants) }

// GrantedSince returns a resourceVersion from which the user has had all that Grant gives them of a kind.
// Unlike the times here, it holds across replicas and restarts.
func (w *UserAccess) GrantedSince(resource schema.GroupResource) (since uint64) {
	for _, tenant := range w.Owned {
		since = max(since, tenant.since)
	}
	for at, m := range w.mentions() {
		if !m.isBinding || resource == Namespaces.GroupResource() && !w.Owns(at.tenant) {
			since = max(since, m.since, at.tenant.since, w.Snapshot.Attached(at.namespace))
		}
	}
	for _, settings := range w.Snapshot.globalSettings {
		if slices.ContainsFunc(w.subjects, func(subject Subject) bool { return settings.rules[subject] != nil }) {
			since = max(since, settings.since)
		}
	}
	return since
}

// NodeNamesChanged returns when the names of the user's nodes may last have changed.
func (w *UserAccess) NodeNamesChanged() time.Time {
	return w.Snapshot.latest(w.GrantsChanged(), topic{about: nodeLabels})
}

// NamespacesChanged returns when the user's namespaces, or their rights in those given, may last have changed.
func (w *UserAccess) NamespacesChanged(namespaces []string) time.Time {
	at := w.GrantsChanged()
	for _, tenant := range w.Owned {
		at = w.Snapshot.latest(at, topic{about: tenantNamespaces, name: tenant.Name})
	}
	for place, m := range w.mentions() {
		if !m.isBinding {
			at = w.Snapshot.latest(at, topic{about: tenantNamespaces, name: place.tenant.Name})
		}
	}
	if _, global := w.global(Namespaces, List); global || w.Manager() {
		at = w.Snapshot.latest(at, topic{about: namespaceLabels})
	}
	for _, namespace := range namespaces {
		at = w.Snapshot.latest(at, topic{about: namespaceRBAC, name: namespace})
	}
	return at
}
