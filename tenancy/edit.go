package tenancy

import (
	"cmp"
	"maps"
	"reflect"
	"slices"
	"strings"
	"unicode"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"

	"github.com/tenantgate/tenantgate/internal/apis"
	"github.com/tenantgate/tenantgate/internal/apis/v1beta1"
	"github.com/tenantgate/tenantgate/internal/apis/v1beta2"
	"github.com/tenantgate/tenantgate/internal/cow"
)

// The methods here edit a copy of a Snapshot before it is published. Each keeps the indexes true,
// and notes whom the edit concerns. A nil object is one that is gone.

func (s *Snapshot) setTenant(name string, object *v1beta2.Tenant, decodeErr error) {
	old := s.Tenant(name)
	var next *Tenant
	if object != nil {
		next = s.compileTenant(object, decodeErr)
	}
	if old != nil && next != nil && old.grantsAlike(next) {
		next.since = old.since
		s.tenants.Set(name, next)
		return
	}
	concerned := func(tenant *Tenant, present bool) {
		for _, owner := range cmp.Or(tenant, &Tenant{}).Owners {
			s.tenantsOf.Put(owner.Subject, name, present)
			s.noteSubjectsChanged(subjectGrants, owner.Subject)
		}
		for _, namespace := range s.NamespacesOf(name) {
			s.noteSubjectsChanged(subjectGrants, s.guests(namespace).UnsortedList()...)
			if old == nil || next == nil || old.UID != next.UID {
				s.noteSubjectsChanged(subjectGrants, accountsOf(namespace))
			}
		}
	}
	concerned(old, false)
	s.pools.move(name, old.nodeSelector(), next.nodeSelector())
	if next == nil {
		s.tenants.Remove(name)
	} else {
		s.tenants.Set(name, next)
	}
	concerned(next, true)
}

// grantsAlike reports whether two versions of a Tenant give the same people the same.
func (t *Tenant) grantsAlike(other *Tenant) bool {
	return t.Err == nil && other.Err == nil && reflect.DeepEqual(t.Spec, other.Spec) &&
		reflect.DeepEqual(t.Owners, other.Owners) && slices.Equal(t.withheld, other.withheld)
}

func (s *Snapshot) setTenantOwner(name string, object *v1beta2.TenantOwner) {
	s.tenantOwners = replaced(s.tenantOwners, name, func(o *v1beta2.TenantOwner) string {
		return o.Name
	}, object, object != nil)
	for name, tenant := range s.tenants.All() {
		if !reflect.DeepEqual(tenant.Owners, s.resolveOwners(tenant)) {
			s.setTenant(name, tenant.Tenant, tenant.Err)
		}
	}
}

func (s *Snapshot) setConfiguration(object *v1beta2.CapsuleConfiguration, decodeErr error) {
	if object == nil {
		object = &v1beta2.CapsuleConfiguration{}
	}
	old := s.config
	s.config = compileConfig(s.options, object, decodeErr)
	if !old.Users.Equal(s.config.Users) || !old.ignoredGroups.Equal(s.config.ignoredGroups) ||
		!maps.Equal(old.Administrators, s.config.Administrators) {
		s.noteChange(changeKey{changeType: everything})
	}
}

func (s *Snapshot) setGlobalSettings(name string, object *v1beta1.GlobalProxySettings) {
	var old, next globalSettings
	if i := slices.IndexFunc(s.globalSettings, func(g globalSettings) bool { return g.name == name }); i >= 0 {
		old = s.globalSettings[i]
	}
	if object != nil {
		next = compileGlobalSettings(object)
		next.since = s.editing
		if reflect.DeepEqual(old.rules, next.rules) {
			next.since = old.since
		}
	}
	s.globalSettings = replaced(s.globalSettings, name, func(g globalSettings) string {
		return g.name
	}, next, object != nil)
	for subject := range sets.KeySet(old.rules).Union(sets.KeySet(next.rules)) {
		if !reflect.DeepEqual(old.rules[subject], next.rules[subject]) {
			s.noteSubjectsChanged(subjectGrants, subject)
		}
	}
}

// setNamespace records a namespace's labels and annotations, or its deletion, and notes whom the change concerns.
func (s *Snapshot) setNamespace(name string, object metav1.Object) {
	old, existed := s.NamespaceLabels(name)
	set := labelsOf(object)
	present := object != nil
	before := *s
	if present && object.GetDeletionTimestamp() != nil {
		s.terminating.Set(name, struct{}{})
	} else if s.IsTerminating(name) {
		s.terminating.Remove(name)
	}
	membersChanged := s.setListedMembers(name, object)
	attachmentChanged := s.setAttachment(name, object)
	if !setLabels(&s.namespaces, name, set, present) && !membersChanged && !attachmentChanged {
		return
	}
	// In a tenant's namespace the annotation has no effect, and an owner who edits it must not cause the work below.
	membersChanged = membersChanged && s.TenantOf(name) == nil
	s.noteChange(changeKey{changeType: namespaceLabels})
	if !present {
		s.noteChange(changeKey{changeType: namespaceRBAC, name: name})
		s.bindingChanges.Remove(name)
	}
	from := old[apis.TenantLabel]
	to := set[apis.TenantLabel]
	if from == to && existed == present && !membersChanged && before.TenantOf(name) == s.TenantOf(name) {
		if attachmentChanged {
			// The end of a move decides which of the namespace's ProxySettings count.
			s.noteSharesChangedIn(name, s.guests(name))
		}
		if before.isMoving(name) && !s.isMoving(name) {
			// What was written while the namespace waited is still the former tenant's past.
			s.attachedVersions.Set(name, s.editing)
		}
		return
	}
	s.attachedVersions.SetIf(present, name, s.editing)
	s.moveNamespace(&before, name, from, to)
}

// moveNamespace moves a namespace between the indexes of two tenants, and notes the change for everyone who gains or
// loses it. Either tenant may be empty, and both are the same if the namespace changed only whom it is open to.
func (s *Snapshot) moveNamespace(before *Snapshot, name, from, to string) {
	if from != "" && from != to {
		s.namespacesOf.Put(from, name, false)
	}
	if to != "" {
		s.namespacesOf.Put(to, name, true)
	}
	s.noteChange(changeKey{changeType: namespaceRBAC, name: name})
	if from != "" {
		s.noteChange(changeKey{changeType: tenantLost, name: from})
	}
	moved := s.accessObjects.Get(name).usage
	s.addTenantUsage(from, usage{}.minus(moved))
	s.addTenantUsage(to, moved)
	// The namespace's own service accounts count in another tenant now.
	s.noteSubjectsChanged(subjectGrants, accountsOf(name))
	guests := before.guests(name)
	guestsNow := s.guests(name)
	s.noteSubjectsChanged(subjectLost, guests.UnsortedList()...)
	s.noteSubjectsChanged(subjectJoined, guestsNow.UnsortedList()...)
	s.noteSharesChangedIn(name, guests.Union(guestsNow))
	for _, tenant := range []*Tenant{s.Tenant(from), s.Tenant(to)} {
		if tenant != nil && slices.Contains(tenant.withheld, name) != (tenant.Name == to && s.TenantOf(name) == nil) {
			s.setTenant(tenant.Name, tenant.Tenant, tenant.Err)
		}
	}
}

func (s *Snapshot) noteSharesChangedIn(namespace string, concerned sets.Set[Subject]) {
	for _, object := range s.accessObjects.Get(namespace).objects.All() {
		s.noteSharesChanged(concerned, object.shares)
	}
}

func (s *Snapshot) setListedMembers(name string, object metav1.Object) (changed bool) {
	var members []string
	if object != nil && s.noTenant != nil {
		members = strings.FieldsFunc(object.GetAnnotations()[apis.MembersAnnotation], func(r rune) bool {
			return r == ',' || unicode.IsSpace(r)
		})
	}
	changed = !slices.Equal(members, s.listedMembers.Get(name))
	if len(members) > 0 {
		s.listedMembers.Set(name, members)
	} else if changed {
		s.listedMembers.Remove(name)
	}
	return changed
}

func (s *Snapshot) setNode(name string, set labels.Set, present bool) {
	if setLabels(&s.nodes, name, set, present) {
		s.noteChange(changeKey{changeType: nodeLabels})
		s.forgetNodeNames()
	}
}

func holds(objects cow.Map[string, labels.Set], name string, set labels.Set) bool {
	old, exists := objects.Lookup(name)
	return exists && maps.Equal(old, set)
}

func setLabels(objects *cow.Map[string, labels.Set], name string, set labels.Set, present bool) (changed bool) {
	if old, existed := objects.Lookup(name); existed == present && maps.Equal(old, set) {
		return false
	}
	if present {
		objects.Set(name, set)
	} else {
		objects.Remove(name)
	}
	return true
}

// noteSharesChanged notes an edit of a ProxySetting. Each subject that counts has the tenant's namespaces, and some
// have more.
func (s *Snapshot) noteSharesChanged(guests sets.Set[Subject], shares []share) {
	for _, share := range shares {
		if !guests.Has(share.subject) {
			continue
		}
		s.noteSubjectsChanged(subjectLost, share.subject)
		for _, kind := range grantedResources {
			if share.names(kind) {
				s.noteChange(changeKey{subjectShared, share.subject, kind.Resource})
			}
		}
	}
}

// concernedBy returns the subjects whose rights an edit of a binding changes.
func concernedBy(old, next accessObject) []Subject {
	if old.clusterRole == next.clusterRole && old.role == next.role {
		return sets.New(old.subjects...).SymmetricDifference(sets.New(next.subjects...)).UnsortedList()
	}
	return slices.Concat(old.subjects, next.subjects)
}

func (s *Snapshot) setClusterBinding(next accessObject) {
	s.noteSubjectsChanged(subjectRBAC, concernedBy(s.clusterBindings.Get(next.name), next)...)
	if len(next.subjects) > 0 {
		s.clusterBindings.Set(next.name, next)
	} else {
		s.clusterBindings.Remove(next.name)
	}
}

// noteClusterRoleChanged notes an edit of a ClusterRole wherever it is bound.
func (s *Snapshot) noteClusterRoleChanged(name string) {
	for _, binding := range s.clusterBindings.All() {
		if binding.clusterRole == name {
			s.noteSubjectsChanged(subjectRBAC, binding.subjects...)
		}
	}
	for namespace := range s.namespacesBinding.Get(name).All() {
		s.noteRoleChanged(namespace, func(object *accessObject) bool { return object.clusterRole == name })
	}
}

// maxSearchedBindings is how many of a namespace's RoleBindings are searched for those that refer to a role.
// Where there are more, an edit of a role counts for everyone in the namespace.
const maxSearchedBindings = 256

// noteRoleChanged notes an edit of the role of some RoleBindings.
func (s *Snapshot) noteRoleChanged(namespace string, refers func(*accessObject) bool) {
	var subjects []Subject
	searched := 0
	for _, object := range s.accessObjects.Get(namespace).objects.All() {
		searched++
		if refers(object) {
			subjects = append(subjects, object.subjects...)
		}
		if searched > maxSearchedBindings || len(subjects) > maxChangedSubjects ||
			refers(object) && object.oversize != nil {
			s.noteChange(changeKey{changeType: namespaceRBAC, name: namespace})
			return
		}
	}
	if subjects != nil {
		s.noteRightsChanged(namespace, subjects)
	}
}

func accountsOf(namespace string) Subject {
	return Subject{Name: serviceaccount.MakeNamespaceGroupName(namespace), IsGroup: true}
}

// replaced returns a copy of a list sorted by name, with the named item replaced, added or removed.
func replaced[T any](list []T, name string, nameOf func(T) string, item T, present bool) []T {
	list = slices.DeleteFunc(slices.Clone(list), func(other T) bool { return nameOf(other) == name })
	if present {
		list = append(list, item)
		slices.SortFunc(list, func(a, b T) int { return strings.Compare(nameOf(a), nameOf(b)) })
	}
	return list
}
