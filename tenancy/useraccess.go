package tenancy

import (
	"fmt"
	"slices"
	"strings"
	"time"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/utils/ptr"

	"github.com/tenantgate/tenantgate/internal/apis"
)

// UserAccess is what a Snapshot says of one user. It is made for one request, and is not safe for concurrent use.
type UserAccess struct {
	Snapshot *Snapshot
	User     user.Info
	// Acting is the identity that the API server will see, and that SubjectAccessReviews ask about. It is User, less
	// any groups that the proxy's flags keep out of impersonation.
	Acting user.Info
	// Owned holds each tenant that the user owns, once, sorted by name.
	Owned []*Tenant
	// Time is when the user was looked up.
	Time time.Time
	// Expires is the earliest expiry of the SubjectAccessReviews that were used for this user so far, or zero if there
	// is none. An open watch decides again at that time.
	Expires time.Time

	subjects    []Subject
	key         *Key
	rbacChanged *time.Time
}

// UserAccess looks a user up.
func (s *Snapshot) UserAccess(u user.Info) *UserAccess {
	who := &UserAccess{Snapshot: s, User: u, Acting: u, Time: time.Now(), subjects: subjectsOf(u)}
	var names []string
	for _, subject := range who.subjects {
		names = append(names, s.tenantsOf.Get(subject)...)
	}
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		who.Owned = append(who.Owned, s.Tenant(name))
	}
	return who
}

// At returns the same user at a later snapshot.
func (access *UserAccess) At(snapshot *Snapshot) *UserAccess {
	later := snapshot.UserAccess(access.User)
	later.Acting = access.Acting
	later.key = access.key
	return later
}

// NamedAdministrator returns where the user is named an administrator. An authorizer can make one too.
func (access *UserAccess) NamedAdministrator() (source string, ok bool) {
	for _, subject := range access.subjects {
		if source, ok := access.Snapshot.config.Administrators[subject]; ok {
			return source, true
		}
	}
	return "", false
}

// AccountTenant returns the tenant in whose namespace the user is a service account, or nil.
func (access *UserAccess) AccountTenant() *Tenant {
	if namespace, ok := access.subjects[0].AccountNamespace(); ok {
		return access.Snapshot.TenantOf(namespace)
	}
	return nil
}

// TenantNames returns the names of the tenants that the user owns, or in which they are a service account.
func (access *UserAccess) TenantNames() (names []string) {
	for _, tenant := range access.Owned {
		names = append(names, tenant.Name)
	}
	if tenant := access.AccountTenant(); tenant != nil && !access.Owns(tenant) {
		names = append(names, tenant.Name)
	}
	return names
}

// IsTenantUser reports whether the user owns a tenant, is a service account in a tenant's namespace, or is among the
// configuration's users. It may be true of an administrator, whom only a SubjectAccessReview can tell apart.
func (access *UserAccess) IsTenantUser() bool {
	belongs := len(access.Owned) > 0 || access.AccountTenant() != nil ||
		slices.ContainsFunc(access.subjects, access.listedAs)
	return belongs && !IsSystem(access.User) && !access.inIgnoredGroup()
}

// inIgnoredGroup reports whether the user is in one of the configuration's ignoreUserWithGroups. The proxy does not
// restrict such a user's own RBAC rights. The rights that it grants them as an owner are still guarded.
func (access *UserAccess) inIgnoredGroup() bool {
	return access.Snapshot.config.ignoredGroups.HasAny(access.subjects...)
}

// IsCapsuleUser reports whether Capsule's webhooks hold for a tenant user. Being in a Tenant's owners is not enough for
// that.
func (access *UserAccess) IsCapsuleUser() bool {
	if access.inIgnoredGroup() {
		return false
	}
	for _, owner := range access.Snapshot.tenantOwners {
		subject, ok := SubjectOf(owner.Spec.SubjectRef)
		if ok && ptr.Deref(owner.Spec.Aggregate, true) && slices.Contains(access.subjects, subject) {
			return true
		}
	}
	return access.AccountTenant() != nil || slices.ContainsFunc(access.subjects, access.listedAs)
}

// listedAs reports whether the configuration's users name the subject. A group of everybody does not take in
// the cluster's own controllers.
func (access *UserAccess) listedAs(subject Subject) bool {
	if !access.Snapshot.config.Users.Has(subject) {
		return false
	}
	_, isAccount := access.subjects[0].AccountNamespace()
	return !subject.IsEverybody() || !isAccount && !IsPlatform(access.User.GetName())
}

// Owns reports whether the user owns the tenant.
func (access *UserAccess) Owns(tenant *Tenant) bool { return slices.Contains(access.Owned, tenant) }

// OwnerEntries returns the owner entries of a tenant that name the user.
func (access *UserAccess) OwnerEntries(tenant *Tenant) []Owner {
	return slices.DeleteFunc(slices.Clone(tenant.Owners), func(o Owner) bool {
		return !slices.Contains(access.subjects, o.Subject)
	})
}

// RulesIn returns what the user's owner entries give them in a namespace, whether or not their RoleBindings are there.
func (access *UserAccess) RulesIn(namespace string) (rules []rbacv1.PolicyRule) {
	tenant := access.Snapshot.TenantOf(namespace)
	if tenant != nil && tenant.Err == nil && !access.Snapshot.isMoving(namespace) {
		for _, owner := range access.OwnerEntries(tenant) {
			for _, role := range owner.ClusterRoles {
				rules = append(rules, access.Snapshot.ClusterRoleRules(role)...)
			}
		}
	}
	return rules
}

// BoundTo reports whether a RoleBinding in the namespace gives the user a ClusterRole.
func (access *UserAccess) BoundTo(namespace, clusterRole string) bool {
	for _, subject := range access.subjects {
		for _, binding := range access.Snapshot.objectsNaming(subject, namespace).bindings.All() {
			if binding.clusterRole == clusterRole {
				return true
			}
		}
	}
	return false
}

// Grant returns the objects of a cluster-scoped resource that tenancy lets the user act on, and false if nothing grants
// them the resource.
func (access *UserAccess) Grant(
	resource schema.GroupVersionResource, operation apis.Operation,
) (selection Selection, granted bool) {
	add := func(more Selection, ok bool) {
		selection = append(selection, more...)
		granted = granted || ok
	}
	for _, tenant := range access.Owned {
		add(tenant.grant(resource.GroupResource(), operation, access.OwnerEntries(tenant)))
	}
	if isRead(operation) {
		// A ProxySetting passes on no write, or an owner could give themselves what only another owner has.
		add(access.shared(resource, operation))
		add(access.global(resource, operation))
		add(access.managed(resource.GroupResource()))
		add(access.asTenantWideAccount(resource.GroupResource()))
	}
	if isRead(operation) && access.Snapshot.Filters(resource.GroupResource()) {
		add(access.asMember(resource.GroupResource()), access.IsOwnerOrMember())
	}
	return selection, granted
}

// ManagesTenants reports whether the configuration's spec.administrators names the user.
func (access *UserAccess) ManagesTenants() bool {
	return slices.ContainsFunc(access.Snapshot.config.TenantManagers, func(manager Subject) bool {
		return slices.Contains(access.subjects, manager)
	})
}

// managed returns what a user in the configuration's spec.administrators reads: every Tenant, and every namespace that
// is labelled for a Tenant.
func (access *UserAccess) managed(resource schema.GroupResource) (Selection, bool) {
	if resource != apis.Namespaces.GroupResource() && resource != apis.Tenants.GroupResource() ||
		!access.ManagesTenants() {
		return nil, false
	}
	term := Term{
		Source: fmt.Sprintf("CapsuleConfiguration %q spec.administrators", access.Snapshot.options.ConfigurationName),
	}
	if resource == apis.Namespaces.GroupResource() {
		term.Labels, _ = requirementsOf(&apis.LabelSelector{
			MatchExpressions: []apis.LabelSelectorRequirement{
				{Key: apis.TenantLabel, Operator: metav1.LabelSelectorOpExists},
			},
		})
	}
	return Selection{term}, true
}

func isRead(operation apis.Operation) bool { return operation == apis.Get || operation == apis.List }

// grant returns what the tenant grants to whoever holds these owner entries. Only nodes can be granted for writing.
func (t *Tenant) grant(resource schema.GroupResource, operation apis.Operation, entries []Owner) (Selection, bool) {
	selection, granted := t.grants[resource]
	switch {
	case resource == apis.Nodes.GroupResource() && granted:
		return t.grantNodes(selection, operation, entries)
	case isRead(operation):
		return selection, granted
	}
	return nil, false
}

// grantNodes returns the nodes on which owner entries allow an operation. Every owner reads the pool, and a write needs
// proxySettings. If the tenant has no nodeSelector, proxySettings with List show all nodes.
func (t *Tenant) grantNodes(pool Selection, operation apis.Operation, entries []Owner) (Selection, bool) {
	if operation == apis.Get {
		operation = apis.List
	}
	i := slices.IndexFunc(entries, func(o Owner) bool { return allows(o.grants, nodesKind, operation) })
	switch {
	case operation == apis.List && i >= 0 && len(t.Spec.NodeSelector) == 0:
		return Selection{{Source: entries[i].Source + ".proxySettings"}}, true
	case operation == apis.List:
		return pool, true
	case i >= 0 && len(pool) > 0:
		return Selection{{Labels: pool[0].Labels, Source: entries[i].Source + ".proxySettings"}}, true
	}
	return nil, false
}

// shared returns what ProxySettings let the user read, cut down to what each one's tenant grants its owners.
func (access *UserAccess) shared(
	resource schema.GroupVersionResource, operation apis.Operation,
) (selection Selection, granted bool) {
	kind, _ := access.Snapshot.grantedResource(resource.GroupResource())
	for _, from := range access.shares() {
		limit, ok := from.tenant.grant(resource.GroupResource(), operation, from.tenant.Owners)
		if !ok || len(limit) == 0 && kind.audience != ownersOnly {
			continue
		}
		// Once the tenant's whole part is shared, its other shares would only make the selection longer.
		whole := slices.IndexFunc(from.shares, func(s share) bool { return s.passesWhole(kind) })
		if whole >= 0 {
			selection = append(selection, limit.within(nil, from.shares[whole].source)...)
			granted = true
			continue
		}
		for _, share := range from.shares {
			for _, rule := range share.rules {
				if rule.covers(resource, operation) {
					selection = append(selection, limit.within(rule.selector, rule.source)...)
					granted = true
				}
			}
		}
	}
	return selection, granted
}

// tenantShares are the entries of one tenant's ProxySettings that name a user.
type tenantShares struct {
	tenant *Tenant
	shares []share
}

// shares returns the entries of ProxySettings that name the user, in the same order on every replica.
func (access *UserAccess) shares() []tenantShares {
	byTenant := map[*Tenant][]share{}
	for at, named := range access.grantingObjects() {
		for _, setting := range named.settings.All() {
			for _, share := range setting.shares {
				if share.subject == at.subject {
					byTenant[at.tenant] = append(byTenant[at.tenant], share)
				}
			}
		}
	}
	var sorted []tenantShares
	for tenant, shares := range byTenant {
		slices.SortFunc(shares, func(a, b share) int { return strings.Compare(a.source, b.source) })
		sorted = append(sorted, tenantShares{tenant, shares})
	}
	slices.SortFunc(sorted, func(a, b tenantShares) int { return strings.Compare(a.tenant.Name, b.tenant.Name) })
	return sorted
}

func (access *UserAccess) global(
	resource schema.GroupVersionResource, operation apis.Operation,
) (selection Selection, granted bool) {
	for _, settings := range access.Snapshot.globalSettings {
		for _, subject := range access.subjects {
			for _, rule := range settings.rules[subject] {
				if rule.covers(resource, operation) {
					selection = append(selection, Term{Labels: rule.selector, Source: rule.source})
				}
			}
		}
	}
	return selection, len(selection) > 0
}
