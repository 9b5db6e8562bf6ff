package decision

import (
	"context"

	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes"

	"github.com/tenantgate/tenantgate/internal/apis"
	"github.com/tenantgate/tenantgate/internal/authz"
	"github.com/tenantgate/tenantgate/internal/discovery"
	"github.com/tenantgate/tenantgate/internal/guard"
	"github.com/tenantgate/tenantgate/tenancy"
)

// Decider decides requests.
type Decider struct {
	*authz.Authorizer
	Discovery *discovery.Cache
	Guard     guard.Node
}

// NewDecider returns a Decider that has the strictest node guard, until its Guard is set.
func NewDecider(client kubernetes.Interface) Decider {
	return Decider{
		Authorizer: authz.NewAuthorizer(client.AuthorizationV1().SubjectAccessReviews()),
		Discovery:  discovery.NewCache(client.Discovery()),
	}
}

var (
	namespaces  = apis.Namespaces.GroupResource()
	nodes       = apis.Nodes.GroupResource()
	nodeMetrics = schema.GroupResource{Group: "metrics.k8s.io", Resource: "nodes"}
	volumes     = apis.PersistentVolumes.GroupResource()
	leases      = coordinationv1.Resource("leases")
)

// AlwaysFiltered reports whether a resource is one that a tenant user never sees whole, whatever their own rights.
func AlwaysFiltered(resource schema.GroupResource) bool {
	return resource == namespaces || resource == nodes || resource == apis.Tenants.GroupResource()
}

// absent returns the decision in a namespace that does not exist. Its scope is empty, and last changed when the
// namespace was deleted.
func absent(who *tenancy.UserAccess, r authz.Request) Decision {
	changed := who.RBACChanged(r.Namespace)
	scope := NamespaceScope{Changed: changed, ChangedWidely: changed}
	return Decision{Action: Absent, Reason: "the namespace does not exist", Scope: scope}
}

// Decide returns what becomes of a request. With any error, the action is Deny.
func (d Decider) Decide(ctx context.Context, who *tenancy.UserAccess, r authz.Request) (Decision, error) {
	return d.DecideAfter(ctx, who, r, Decision{})
}

// DecideAfter is Decide for an open watch. It does not review again the namespaces whose RBAC has not changed
// since the earlier decision on that watch.
func (d Decider) DecideAfter(
	ctx context.Context, who *tenancy.UserAccess, r authz.Request, earlier Decision,
) (Decision, error) {
	decision, err := d.decide(ctx, who, r, earlier)
	if err == nil && decision.addsToRBAC() {
		decision, err = d.unlessDenied(ctx, who, r, decision)
	}
	if err != nil {
		decision = Decision{}
	}
	if decision.Scope == nil {
		decision.Scope = SelectionScope{}
	}
	decision.Request = r
	decision.Access = who
	return decision, err
}

// unlessDenied lets an authorizer's explicit Deny outrank a decision. The API server cannot be left to enforce the
// Deny: a granted read does not carry the caller's groups, and RBAC may allow a reserved group before that authorizer
// is asked.
func (d Decider) unlessDenied(
	ctx context.Context, who *tenancy.UserAccess, r authz.Request, decision Decision,
) (Decision, error) {
	denied, err := d.Denied(ctx, who, r)
	if denied {
		return Decision{
			Reason: "an authorizer of the cluster denies this request, and tenancy cannot grant it. kubectl auth can-i shows the reason",
		}, nil
	}
	return decision, err
}

func (d Decider) decide(
	ctx context.Context, who *tenancy.UserAccess, r authz.Request, earlier Decision,
) (Decision, error) {
	// An administrator's request is forwarded. The exception is a read by a user in the configuration's
	// spec.administrators, who may lack the RBAC to list Tenants and their namespaces, and is granted those below.
	source, isAdministrator := who.NamedAdministrator()
	if isAdministrator && (!IsFilterable(r) || !who.ManagesTenants()) {
		decision := forward("an administrator by " + source)
		decision.Unfiltered = IsFilterable(r) && who.IsTenantUser()
		return decision, nil
	}
	switch {
	case IsFilterable(r):
		return d.read(ctx, who, r, earlier)
	case writesNode(r):
		return d.nodeWrite(ctx, who, r)
	case patchesNamespace(r) && who.IsTenantUser():
		return d.namespaceWrite(ctx, who, r)
	case outlivesBindings(who, r):
		return d.inTerminating(ctx, who, r)
	case needsNamespace(r) && !who.Snapshot.HasNamespace(r.Namespace) &&
		(who.IsOwnerOrMember() || who.AccountTenant() != nil):
		return absent(who, r), nil
	}
	return forward("tenancy has no say in this request"), nil
}
