package tenancy

import (
	"reflect"
	"slices"
	"strings"
	"unique"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/tenantgate/tenantgate/internal/apis"
	"github.com/tenantgate/tenantgate/internal/apis/v1beta1"
	"github.com/tenantgate/tenantgate/internal/cow"
)

// This file indexes RoleBindings and ProxySettings. Tenants write them, so an edit takes time in proportion to the
// edited object alone, and a request in proportion to the namespaces and ProxySettings that name its caller.

const bindingKind = "RoleBinding"

// accessObject is an object that names subjects: a binding or a ProxySetting.
type accessObject struct {
	name      string
	isBinding bool
	subjects  []Subject
	// A binding has one of these.
	clusterRole, role  string
	hasTenantWideLabel bool
	// A ProxySetting has these.
	shares []share
	uid    types.UID
	// size is what the object adds to its tenant's usage.
	size size
	// oversize is set for an object that is past the limits for one object. It then has no subjects, shares or size.
	oversize *oversize
	// since is the resourceVersion from which it has been so.
	since uint64
}

// oversize is what is known of an object that is too large.
type oversize struct {
	reason string
	// subjects are those of a RoleBinding. If it was truncated, they only stand for the namespaces of its service
	// accounts.
	subjects  []Subject
	truncated bool
}

// accessObjectKey tells the RoleBindings and ProxySettings of a namespace apart.
type accessObjectKey struct {
	name      string
	isBinding bool
}

// namespaceObjects holds the RoleBindings and ProxySettings of one namespace.
type namespaceObjects struct {
	objects cow.Map[accessObjectKey, *accessObject]
	// oversize has the reason for each of the objects that is too large.
	oversize cow.Map[accessObjectKey, string]
	usage    usage
}

type objectsByName = cow.Map[string, *accessObject]

// objectsNaming holds the objects of one namespace that name one subject.
type objectsNaming struct {
	bindings, settings objectsByName
	// memberships counts the bindings that make members.
	memberships int
	// boundSince is a resourceVersion after which none of the bindings was made or changed.
	boundSince uint64
}

// isDerived reports a RoleBinding that the companion made for a tenant's owners, or as the copy of a tenant-wide
// binding. It makes nobody a member: an owner needs no membership, a former one must not keep visibility until the
// binding is withdrawn, and the subjects of the copies have a binding of their own for it.
func (object *accessObject) isDerived() bool {
	return object.isBinding && (strings.HasPrefix(object.name, apis.OwnersBinding+":") || object.isCopy())
}

func (object *accessObject) isCopy() bool {
	return strings.HasPrefix(object.name, apis.TenantWideCopyPrefix) && apis.IsManagedName(object.name)
}

func (object *accessObject) makesMembers() bool { return object.isBinding && !object.isDerived() }

// isGone reports an object that is deleted, or that there is nothing to remember of.
func (object *accessObject) isGone() bool {
	return len(object.subjects) == 0 && object.size == size{} && object.oversize == nil
}

func (object *accessObject) usage() usage {
	if object.isBinding {
		return usage{bindings: object.size}
	}
	return usage{settings: object.size}
}

// readRoleBinding reads a RoleBinding. The stored object is nil when it is gone.
func readRoleBinding(key types.NamespacedName, stored metav1.Object) accessObject {
	object := accessObject{name: key.Name, isBinding: true}
	binding, ok := stored.(*rbacv1.RoleBinding)
	if !ok {
		return object
	}
	if binding.RoleRef.Kind == "ClusterRole" {
		object.clusterRole = unique.Make(binding.RoleRef.Name).Value()
	} else {
		object.role = binding.RoleRef.Name
	}
	object.hasTenantWideLabel = isTenantWide(binding)
	subjects := bound(binding.Subjects, key.Namespace)
	measured := sizeOfBinding(binding)
	reason, truncated := binding.Annotations[truncatedAnnotation]
	if !truncated {
		reason = bindingLimits.objectExcess(measured)
	}
	if reason != "" {
		object.oversize = &oversize{reason, subjects, truncated}
		return object
	}
	object.subjects, object.size = subjects, measured
	return object
}

// readProxySetting reads a ProxySetting that has been slimmed. The stored object is nil when it is gone.
func readProxySetting(name string, stored metav1.Object) accessObject {
	object := accessObject{name: name}
	content, ok := stored.(*unstructured.Unstructured)
	if !ok {
		return object
	}
	reason, truncated := content.GetAnnotations()[truncatedAnnotation]
	if truncated {
		object.oversize = &oversize{reason: reason, truncated: true}
		return object
	}
	object.size = sizeOfSetting(content)
	object.uid = content.GetUID()
	setting := decodeGrant[v1beta1.ProxySetting](stored)
	if setting != nil {
		object.shares = compileProxySetting(setting)
	}
	for _, share := range object.shares {
		object.subjects = append(object.subjects, share.subject)
	}
	return object
}

// setAccessObject replaces the object of the same kind and name.
func (s *Snapshot) setAccessObject(namespace string, next accessObject) {
	key := accessObjectKey{next.name, next.isBinding}
	held := s.accessObjects.Get(namespace)
	old := held.objects.Get(key)
	if old == nil {
		old = &accessObject{name: next.name, isBinding: next.isBinding}
	}
	// The size also changes with a ProxySetting's labels, which change nobody's access.
	same := old.uid == next.uid && old.clusterRole == next.clusterRole && old.role == next.role &&
		slices.Equal(old.subjects, next.subjects) && reflect.DeepEqual(old.shares, next.shares)
	next.since = s.editing
	if same {
		next.since = old.since
	}

	s.countBinding(namespace, old, -1)
	s.countBinding(namespace, &next, +1)
	growth := next.usage().minus(old.usage())
	held.objects.SetIf(!next.isGone(), key, &next)
	held.oversize.Remove(key)
	if next.oversize != nil {
		held.oversize.Set(key, next.oversize.reason)
	}
	tenant := s.namespaces.Get(namespace)[apis.TenantLabel]
	if tenant == "" {
		s.noteLimitCrossed(changeKey{changeType: namespaceLimit, name: namespace}, held.usage, held.usage.plus(growth))
	}
	s.addTenantUsage(tenant, growth)
	held.usage = held.usage.plus(growth)
	s.accessObjects.SetIf(!held.objects.IsEmpty(), namespace, held)

	if next.isBinding && (old.oversize != nil || next.oversize != nil) {
		// RBAC honours the binding, and we do not know whose rights have changed.
		s.noteChange(changeKey{changeType: namespaceRBAC, name: namespace})
	}
	if next.isBinding && (!same || old.hasTenantWideLabel != next.hasTenantWideLabel) {
		s.setTenantWide(namespace, &next)
	}
	if same {
		return
	}
	if next.isBinding && next.name == apis.TenantWideMembers {
		s.noteTenantWideMembersChanged(namespace, concernedBy(*old, next))
	}
	guests := s.indexSubjects(namespace, old, &next)
	if next.isBinding {
		s.noteRightsChanged(namespace, concernedBy(*old, next))
	} else {
		s.noteSharesChanged(guests, slices.Concat(old.shares, next.shares))
	}
}

// countBinding keeps namespacesBinding up to date.
func (s *Snapshot) countBinding(namespace string, object *accessObject, change int) {
	if object.clusterRole == "" || object.isGone() {
		return
	}
	namespaces := s.namespacesBinding.Get(object.clusterRole)
	count := namespaces.Get(namespace) + change
	namespaces.SetIf(count > 0, namespace, count)
	s.namespacesBinding.SetIf(!namespaces.IsEmpty(), object.clusterRole, namespaces)
}

// indexSubjects brings namespacesNaming up to date with an edit. It returns the object's subjects that were or are
// guests.
func (s *Snapshot) indexSubjects(namespace string, old, next *accessObject) (guests sets.Set[Subject]) {
	guests = sets.New[Subject]()
	tenant := s.tenantFor(namespace)
	subjects := sets.New(next.subjects...)
	for subject := range sets.New(old.subjects...).Insert(next.subjects...) {
		if subject.IsEverybody() {
			continue
		}
		places := s.namespacesNaming.Get(subject)
		before := places.Get(namespace)
		after := before.with(next, subjects.Has(subject))
		places.SetIf(!after.bindings.IsEmpty() || !after.settings.IsEmpty(), namespace, after)
		s.namespacesNaming.SetIf(!places.IsEmpty(), subject, places)

		at := subjectInNamespace{subject, namespace, tenant}
		wasGuest := s.isGuest(at, before)
		isGuest := s.isGuest(at, after)
		if wasGuest || isGuest {
			guests.Insert(subject)
		}
		switch {
		case wasGuest && !isGuest || !after.settings.IsEmpty() && s.mayShareWith(at):
			s.noteSubjectsChanged(subjectLost, subject)
		case !wasGuest && isGuest:
			s.noteSubjectsChanged(subjectJoined, subject)
		}
	}
	return guests
}

// with returns the naming as it is once an object names the subject, or no longer does.
func (n objectsNaming) with(object *accessObject, names bool) objectsNaming {
	if !object.isBinding {
		n.settings.SetIf(names, object.name, object)
		return n
	}
	_, named := n.bindings.Lookup(object.name)
	if named && object.makesMembers() {
		n.memberships--
	}
	if names && object.makesMembers() {
		n.memberships++
	}
	if names {
		n.boundSince = max(n.boundSince, object.since)
	}
	n.bindings.SetIf(names, object.name, object)
	return n
}

func (s *Snapshot) objectsNaming(subject Subject, namespace string) objectsNaming {
	return s.namespacesNaming.Get(subject).Get(namespace)
}

// isGuest reports whether a subject gains something from being named in a namespace, as long as the tenant is within
// its limits.
func (s *Snapshot) isGuest(at subjectInNamespace, named objectsNaming) bool {
	if !s.mayShareWith(at) {
		return false
	}
	return named.memberships > 0 && !at.tenant.isOwner(at.subject) || !named.settings.IsEmpty() && at.tenant != s.noTenant
}

// guests returns all of a namespace's guests.
func (s *Snapshot) guests(namespace string) sets.Set[Subject] {
	guests := sets.New[Subject]()
	tenant := s.tenantFor(namespace)
	for _, object := range s.accessObjects.Get(namespace).objects.All() {
		for _, subject := range object.subjects {
			if s.isGuest(subjectInNamespace{subject, namespace, tenant}, s.objectsNaming(subject, namespace)) {
				guests.Insert(subject)
			}
		}
	}
	return guests
}
