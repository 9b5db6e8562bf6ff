package tenancy

import (
	"iter"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/tenantgate/tenantgate/internal/apis"
)

// maxSelectedNames is how many namespaces of no tenant go into a label selector, which tests them one by one.
const maxSelectedNames = 100

// tenantFor returns a namespace's tenant. With Options.MembersEverywhere, an existing namespace that has no tenant gets
// the placeholder noTenant, so that it can have members too.
func (s *Snapshot) tenantFor(namespace string) *Tenant {
	if tenant := s.TenantOf(namespace); tenant != nil || !s.HasNamespace(namespace) {
		return tenant
	}
	return s.noTenant
}

// subjectInNamespace is where a RoleBinding or ProxySetting names a subject. Its tenant is the namespace's, by
// tenantFor.
type subjectInNamespace struct {
	subject   Subject
	namespace string
	tenant    *Tenant
}

// mayShareWith reports whether a namespace may share with a subject by naming it. Naming everybody, or another tenant's
// service account, would feed its objects to operators that never asked for them.
func (s *Snapshot) mayShareWith(at subjectInNamespace) bool {
	switch accountNamespace, isAccount := at.subject.AccountNamespace(); {
	case at.tenant == nil || at.subject.IsEverybody():
		return false
	case !isAccount || accountNamespace == at.namespace:
		return true
	case at.tenant == s.noTenant:
		return !at.subject.IsGroup && slices.Contains(s.listedMembers.Get(at.namespace), at.subject.Name)
	default:
		return s.TenantOf(accountNamespace) == at.tenant || at.tenant.boundSubjects.Has(at.subject)
	}
}

// namingNamespaces yields each namespace that names the user and may share with them, whether or not its tenant is
// within its limits.
func (access *UserAccess) namingNamespaces() iter.Seq2[subjectInNamespace, objectsNaming] {
	return func(yield func(subjectInNamespace, objectsNaming) bool) {
		for _, subject := range access.subjects {
			for namespace, named := range access.Snapshot.namespacesNaming.Get(subject).All() {
				at := subjectInNamespace{subject, namespace, access.Snapshot.tenantFor(namespace)}
				if access.Snapshot.mayShareWith(at) && at.tenant.Err == nil && !yield(at, named) {
					return
				}
			}
		}
	}
}

// grantingObjects yields, namespace by namespace, the RoleBindings and ProxySettings that name the user and grant them
// something.
func (access *UserAccess) grantingObjects() iter.Seq2[subjectInNamespace, objectsNaming] {
	return func(yield func(subjectInNamespace, objectsNaming) bool) {
		for at, named := range access.namingNamespaces() {
			if !yield(at, access.Snapshot.granting(at, named)) {
				return
			}
		}
	}
}

// granting returns a naming without the objects that grant nothing. When a tenant is past its limits for a kind, that
// is all of the kind, so that replicas agree whatever the order in which they saw the objects. Whoever the Tenant
// itself binds stays a member.
func (s *Snapshot) granting(at subjectInNamespace, named objectsNaming) objectsNaming {
	used, _ := s.usageAt(at.namespace)
	if used.bindings.exceeds(bindingLimits.tenant) && !at.tenant.boundSubjects.Has(at.subject) {
		named.bindings = objectsByName{}
		named.memberships = 0
	}
	if used.settings.exceeds(settingLimits.tenant) || at.tenant == s.noTenant {
		named.settings = objectsByName{}
	}
	for name, setting := range named.settings.All() {
		if s.IsFormerSetting(at.namespace, setting.uid) {
			named.settings.Remove(name)
		}
	}
	return named
}

// IsOwnerOrMember reports whether the user is either, anywhere.
func (access *UserAccess) IsOwnerOrMember() bool {
	if len(access.Owned) > 0 {
		return true
	}
	for _, named := range access.grantingObjects() {
		if named.memberships > 0 {
			return true
		}
	}
	return false
}

// membership is what makes a user a member in one tenant.
type membership struct{ namespaces, bindings sets.Set[string] }

// asMember returns what the user gets of a resource from the tenants that they are a member in, and do not own.
func (access *UserAccess) asMember(resource schema.GroupResource) (selection Selection) {
	if !access.Snapshot.showsMembers(resource) {
		return nil
	}
	memberships := map[*Tenant]membership{}
	for at, named := range access.grantingObjects() {
		if named.memberships > 0 && !access.Owns(at.tenant) {
			if _, known := memberships[at.tenant]; !known {
				memberships[at.tenant] = membership{sets.New[string](), sets.New[string]()}
			}
			memberships[at.tenant].namespaces.Insert(at.namespace)
			memberships[at.tenant].bindings.Insert(named.citations(at.namespace)...)
		}
	}
	for tenant, in := range memberships {
		if resource != apis.Namespaces.GroupResource() {
			selection = append(selection, tenant.grants[resource]...)
			continue
		}
		term := Term{Source: "the subjects of RoleBinding " + strings.Join(sets.List(in.bindings), ", ")}
		names, ok := labelIn(corev1.LabelMetadataName, sets.List(in.namespaces)...)
		switch own := labelled(tenant); {
		case !ok || own == nil:
			continue
		case tenant != access.Snapshot.noTenant:
			// With the tenant's label too, a namespace that moves drops out with the write that moves it.
			term.Labels = append(slices.Clone(own[0].Labels), names)
		case len(in.namespaces) > maxSelectedNames:
			term.Names = in.namespaces
		default:
			term.Labels = labels.Requirements{names}
		}
		selection = append(selection, term)
	}
	return selection
}

// maxCitedBindings is how many of a namespace's RoleBindings are looked at to say why someone is a member.
const maxCitedBindings = 8

// citations names the RoleBindings that make the subject a member.
func (n objectsNaming) citations(namespace string) []string {
	var names []string
	seen := 0
	for name, binding := range n.bindings.All() {
		seen++
		if seen > maxCitedBindings {
			return append(names, namespace+"/...")
		}
		if binding.makesMembers() {
			names = append(names, namespace+"/"+name)
		}
	}
	return names
}

// SeesNamespace reports whether tenancy shows the user a namespace. It agrees with Namespaces, and is cheaper.
func (access *UserAccess) SeesNamespace(name string) bool {
	tenant := access.Snapshot.tenantFor(name)
	if tenant != nil && tenant.Err == nil && (access.Owns(tenant) || access.isMemberOf(name, tenant)) {
		return true
	}
	set, exists := access.Snapshot.NamespaceLabels(name)
	selection, _ := access.Grant(apis.Namespaces, apis.List)
	return exists && selection.Matches(name, set)
}

func (access *UserAccess) isMemberOf(namespace string, tenant *Tenant) bool {
	return slices.ContainsFunc(access.subjects, func(subject Subject) bool {
		at := subjectInNamespace{subject, namespace, tenant}
		return access.Snapshot.mayShareWith(at) &&
			access.Snapshot.granting(at, access.Snapshot.objectsNaming(subject, namespace)).memberships > 0
	})
}

// Namespaces returns the sorted names of the namespaces that the user sees.
func (access *UserAccess) Namespaces() []string {
	selection, _ := access.Grant(apis.Namespaces, apis.List)
	var names []string
	for _, term := range selection {
		for _, name := range access.Snapshot.candidates(term) {
			if set, exists := access.Snapshot.NamespaceLabels(name); exists && term.Matches(name, set) {
				names = append(names, name)
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// candidates keeps the cost of a term to the namespaces that it names, or to the size of its tenant.
func (s *Snapshot) candidates(term Term) []string {
	if tenant, ok := labels.NewSelector().Add(term.Labels...).RequiresExactMatch(apis.TenantLabel); ok {
		return s.NamespacesOf(tenant)
	}
	i := slices.IndexFunc(term.Labels, func(r labels.Requirement) bool {
		return r.Key() == corev1.LabelMetadataName && listsValues(r)
	})
	if i >= 0 {
		return term.Labels[i].ValuesUnsorted()
	}
	if term.Names != nil {
		return term.Names.UnsortedList()
	}
	return matching(s.namespaces, Selection{term}).UnsortedList()
}
