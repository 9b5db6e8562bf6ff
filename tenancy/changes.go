package tenancy

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/tenantgate/tenantgate/internal/apis"
	"github.com/tenantgate/tenantgate/internal/cow"
)

// changeKey names something whose last change a Snapshot remembers. The time of that change expires cached
// SubjectAccessReviews, and refuses a watch that resumes from before it. The keys of one changeType are hashed into a
// fixed number of slots, which bounds the memory. A collision only makes a change look more recent than it was.
type changeKey struct {
	changeType changeType
	subject    Subject
	name       string
}

type changeType int

const (
	everything    changeType = iota // the configuration, and the first filling of the caches
	subjectGrants                   // what tenancy grants a subject
	subjectShared                   // what ProxySettings pass on to a subject of one resource
	subjectJoined                   // a namespace that a subject has become a member of
	subjectLost                     // namespaces that a subject may have lost, or has been shared
	subjectRBAC                     // the ClusterRoleBindings of a subject, and their roles
	namespaceRBAC                   // the Roles and RoleBindings of a namespace, for everyone
	tenantLost                      // a namespace that a tenant has lost
	namespaceLabels
	nodeLabels
	namespaceVolumes // the volumes that are bound to the claims of a namespace
	tenantLimit      // a tenant has gone past its limits, or has come back
	namespaceLimit   // the same, for a namespace of no tenant
	anyLimit         // either of those two, anywhere
)

// A slot keeps what tenants can write at will, such as subjects, apart from what they cannot.
type changeSlot struct {
	changeType changeType
	hash       uint16
}

func (t changeKey) slot() changeSlot { return changeSlot{t.changeType, uint16(cow.Hash(t))} } //nolint:gosec // Truncation picks the slot.

func (s *Snapshot) noteChange(t changeKey) { s.changes.Set(t.slot(), time.Now()) }

func (s *Snapshot) noteSubjectsChanged(change changeType, subjects ...Subject) {
	for _, subject := range subjects {
		s.noteChange(changeKey{changeType: change, subject: subject})
	}
}

// A namespace remembers some changes by subject. An older or a larger one counts for everyone.
const maxBindingChanges, maxChangedSubjects = 16, 64

type bindingChange struct {
	at time.Time
	// subjects holds hashes, since a name can be long and no limit counts the names of the past.
	subjects []uint64
}

// noteRightsChanged notes that the rights of some subjects in a namespace may have changed.
func (s *Snapshot) noteRightsChanged(namespace string, subjects []Subject) {
	everyone := changeKey{changeType: namespaceRBAC, name: namespace}
	if !s.HasNamespace(namespace) || len(subjects) > maxChangedSubjects {
		s.noteChange(everyone)
		return
	}
	change := bindingChange{at: time.Now()}
	for _, subject := range subjects {
		change.subjects = append(change.subjects, cow.Hash(subject))
	}
	changes := append(slices.Clone(s.bindingChanges.Get(namespace)), change)
	if len(changes) > maxBindingChanges {
		s.changes.Set(everyone.slot(), s.latest(changes[0].at, everyone))
		changes = changes[1:]
	}
	s.bindingChanges.Set(namespace, changes)
}

func (s *Snapshot) latest(at time.Time, t changeKey) time.Time {
	if changed := s.changes.Get(t.slot()); changed.After(at) {
		return changed
	}
	return at
}

func (access *UserAccess) latest(at time.Time, change changeType) time.Time {
	for _, subject := range access.subjects {
		at = access.Snapshot.latest(at, changeKey{changeType: change, subject: subject})
	}
	return at
}

// limitCrossed returns the later of a time and when a tenant that names the user last went past its limits, or came
// back. Looking that up here keeps one small write from costing a note for each of the tenant's subjects.
func (access *UserAccess) limitCrossed(at time.Time) time.Time {
	if access.Snapshot.latest(at, changeKey{changeType: anyLimit}).Equal(at) {
		return at
	}
	for place := range access.namingNamespaces() {
		_, limit := access.Snapshot.usageAt(place.namespace)
		at = access.Snapshot.latest(at, limit)
	}
	return at
}

// RBACChanged returns when the user's rights in a namespace may last have changed. For an empty name it goes by their
// cluster-wide rights.
func (access *UserAccess) RBACChanged(namespace string) time.Time {
	if access.rbacChanged == nil {
		at := access.Snapshot.latest(time.Time{}, changeKey{changeType: everything})
		access.rbacChanged = new(access.latest(at, subjectRBAC))
	}
	if namespace == "" {
		return *access.rbacChanged
	}
	at := access.Snapshot.latest(*access.rbacChanged, changeKey{changeType: namespaceRBAC, name: namespace})
	for _, change := range access.Snapshot.bindingChanges.Get(namespace) {
		if change.at.After(at) && slices.ContainsFunc(access.subjects, func(s Subject) bool {
			return slices.Contains(change.subjects, cow.Hash(s))
		}) {
			at = change.at
		}
	}
	return at
}

// GrantsChanged returns when the result of Grant may last have changed for a resource.
func (access *UserAccess) GrantsChanged(resource schema.GroupResource) time.Time {
	at := access.limitCrossed(access.latest(access.RBACChanged(""), subjectGrants))
	for _, subject := range access.subjects {
		at = access.Snapshot.latest(at, changeKey{subjectShared, subject, resource.Resource})
	}
	// What a member sees depends on where they are a member, except for the two resources that members see whole.
	if access.Snapshot.showsMembers(resource) && resource != apis.CRDs.GroupResource() &&
		resource != volumeAttributesClasses {
		return access.latest(access.latest(at, subjectLost), subjectJoined)
	}
	return at
}

// GrantedSince returns a resourceVersion from which the user has had all that Grant gives them of a resource.
// Unlike the times here, it holds across replicas and restarts.
func (access *UserAccess) GrantedSince(resource schema.GroupResource) (since uint64) {
	for _, tenant := range access.Owned {
		since = max(since, tenant.since)
	}
	if binding := access.tenantWideMembership(); binding != nil && access.AccountTenant() != nil {
		since = max(since, binding.since, access.AccountTenant().since)
	}
	bindingsMatter := access.Snapshot.showsMembers(resource) || resource == apis.PersistentVolumes.GroupResource()
	for at, named := range access.grantingObjects() {
		if bindingsMatter && !named.bindings.IsEmpty() && !access.Owns(at.tenant) {
			since = max(since, named.boundSince, at.tenant.since, access.Snapshot.AttachedVersion(at.namespace))
		}
		for _, setting := range named.settings.All() {
			since = max(since, setting.since, at.tenant.since, access.Snapshot.AttachedVersion(at.namespace))
		}
	}
	for _, settings := range access.Snapshot.globalSettings {
		if slices.ContainsFunc(access.subjects, func(subject Subject) bool { return settings.rules[subject] != nil }) {
			since = max(since, settings.since)
		}
	}
	if resource == apis.PersistentVolumes.GroupResource() {
		since = max(since, access.claimedSince())
	}
	return since
}

// NodeNamesChanged returns when the names of the user's nodes may last have changed.
func (access *UserAccess) NodeNamesChanged() time.Time {
	return access.Snapshot.latest(access.GrantsChanged(apis.Nodes.GroupResource()), changeKey{changeType: nodeLabels})
}

// NamespacesChanged returns when the user's namespaces may last have changed, other than by gaining one.
// A gain counts as a change of that namespace's RBAC.
func (access *UserAccess) NamespacesChanged() time.Time {
	at := access.limitCrossed(access.latest(access.latest(access.RBACChanged(""), subjectGrants), subjectLost))
	for _, tenant := range access.Owned {
		at = access.Snapshot.latest(at, changeKey{changeType: tenantLost, name: tenant.Name})
	}
	for place, named := range access.grantingObjects() {
		if !named.settings.IsEmpty() {
			at = access.Snapshot.latest(at, changeKey{changeType: tenantLost, name: place.tenant.Name})
		}
	}
	if _, global := access.global(apis.Namespaces, apis.List); global || access.ManagesTenants() {
		at = access.Snapshot.latest(at, changeKey{changeType: namespaceLabels})
	}
	return at
}

// ChangedIn returns the later of NamespacesChanged and the last change to the user's RBAC in any of some namespaces.
func (access *UserAccess) ChangedIn(namespaces ...string) time.Time {
	at := access.NamespacesChanged()
	for _, namespace := range namespaces {
		if changed := access.RBACChanged(namespace); changed.After(at) {
			at = changed
		}
	}
	return at
}
