package decision

import (
	"cmp"
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/tenantgate/tenantgate/internal/apis"
	"github.com/tenantgate/tenantgate/internal/authz"
	"github.com/tenantgate/tenantgate/internal/guard"
	"github.com/tenantgate/tenantgate/tenancy"
)

// Refuses says why tenancy will refuse a write whatever RBAC allows and whatever it holds, or nothing.
// It reads a request as Grants does.
func (d Decider) Refuses(ctx context.Context, who *tenancy.UserAccess, r authz.Request) (reason string, err error) {
	// Anyone else is bound only in a tenant's namespace, where their right may come from one of its RoleBindings.
	inTenant := who.Snapshot.TenantOf(r.Namespace) != nil ||
		r.GroupResource() == namespaces && who.Snapshot.TenantOf(r.Name) != nil
	if !who.IsTenantUser() && !inTenant || !r.IsWrite() || r.Group == "*" || r.Resource == "*" {
		return "", nil
	}
	r, served, err := d.Normalize(ctx, r)
	if !served {
		return "", err
	}
	if decision, err := d.Decide(ctx, who, r); decision.Action == Deny {
		return decision.Reason, err
	}
	refusal := d.admissionRefusal(ctx, who, r)
	if apierrors.IsForbidden(refusal) {
		return refusal.Error(), nil
	}
	return "", refusal
}

// admissionRefusal returns the 403 that the companion or Capsule will answer a write with, if any.
func (d Decider) admissionRefusal(ctx context.Context, who *tenancy.UserAccess, r authz.Request) error {
	standalone := who.Snapshot.Options().Standalone
	// Of Capsule's webhooks, only those for namespaces are foretold.
	if !standalone && (r.GroupResource() != namespaces || r.Subresource != "" || !who.IsCapsuleUser()) {
		return nil
	}
	if r.GroupResource() != namespaces {
		cordon := guard.ValidateCordon(who.Snapshot.TenantOf(r.Namespace), r.GroupResource(), r.Name)
		if cordon == nil {
			return nil
		}
		if bound, err := BoundByCordon(ctx, d.Authorizer, who, r); !bound {
			return err
		}
		return cordon
	}
	if set, exists := who.Snapshot.NamespaceLabels(r.Name); standalone && exists && r.Verb != "create" {
		namespace := guard.NamespaceStub(r.Name, set)
		confinement, err := ConfinementOf(ctx, d.Authorizer, who, r, namespace)
		if confinement == guard.Unconfined || err != nil {
			return err
		}
		return guard.Namespace{}.ValidateUpdate(who, confinement, namespace, nil)
	}
	if restricted, err := d.IsRestricted(ctx, who); !restricted || err != nil {
		return err
	}
	if r.Name != "" {
		return refusesNamespace(who, r)
	}
	if r.Verb == "create" {
		return refusesAnyNamespace(who)
	}
	return nil
}

// refusesNamespace answers for a create, and beside Capsule for any write.
func refusesNamespace(who *tenancy.UserAccess, r authz.Request) error {
	exists := who.Snapshot.HasNamespace(r.Name)
	switch tenant := who.Snapshot.TenantOf(r.Name); {
	case !exists && (r.Verb == "create" || r.Verb == "patch"):
		return refusesNewNamespace(who, r.Name)
	case !exists:
		return nil
	case r.Verb == "create":
		return guard.RefuseNamespace(r.Name, "it exists already")
	// Capsule leaves to RBAC who deletes a namespace, and who edits one that is being deleted.
	case who.Snapshot.IsTerminating(r.Name):
		return nil
	case r.Verb != "delete" && !who.Owns(tenant):
		return guard.RefuseNamespace(r.Name, guard.NotYourNamespace)
	default:
		return guard.ValidateCordon(tenant, namespaces, r.Name)
	}
}

// refusesAnyNamespace answers for a review that gives no name.
func refusesAnyNamespace(who *tenancy.UserAccess) (err error) {
	_, err = guard.ChooseTenant(who, &corev1.Namespace{})
	for _, tenant := range who.Owned {
		err = validateRoom(who.Snapshot, tenant, "")
		if err == nil {
			break
		}
	}
	return err
}

// validateRoom refuses a tenant that takes no new namespace, whatever its name.
func validateRoom(snapshot *tenancy.Snapshot, tenant *tenancy.Tenant, name string) error {
	return cmp.Or(guard.ValidateLive(tenant, name), guard.ValidateCordon(tenant, namespaces, name),
		guard.ValidateQuota(tenant, name, len(snapshot.NamespacesOf(tenant.Name))))
}

func refusesNewNamespace(who *tenancy.UserAccess, name string) error {
	tenant, err := guard.ChooseTenant(who, guard.NamespaceStub(name, nil))
	switch {
	case err != nil:
		return err
	case who.Snapshot.Options().Standalone:
		err = guard.ValidateName(who, name, tenant)
	default:
		err = guard.ValidateConfiguredName(who.Snapshot.Config(), name, tenant)
	}
	return cmp.Or(err, validateRoom(who.Snapshot, tenant, name))
}

// Remedy says what a caller can do about RBAC's refusal, where tenancy has a say. It tells of no object.
func (d Decider) Remedy(ctx context.Context, who *tenancy.UserAccess, r authz.Request) string {
	if !who.IsTenantUser() && !who.IsOwnerOrMember() {
		return ""
	}
	kind, served, _ := d.Discovery.Lookup(ctx, r.GroupVersionResource)
	switch {
	case !served:
	case kind.Namespaced && r.Namespace != "" && !who.SeesNamespace(r.Namespace) && who.AccountTenant() == nil:
		return "That is not a namespace of yours. kubectl get namespaces lists those"
	case r.Subresource != "":
	case kind.Namespaced && r.Namespace == "" && r.IsRead():
		return "Your roles allow that in none of your namespaces. Ask for one that does"
	case kind.Namespaced:
	case r.GroupResource() == nodes && r.IsWrite():
		return nodeRemedy(who, r)
	case r.GroupResource() == namespaces && r.IsWrite():
		return "Only a tenant's owners create namespaces, and they change only their own. Ask an owner, or an administrator"
	case r.IsWrite() && r.Group == rbacv1.GroupName && who.Snapshot.Options().Standalone:
		return "This kind is the whole cluster's. To install a chart that has one, pass it through tenantgate post-render, " +
			"which makes a Role for your whole tenant instead"
	case r.IsWrite() && who.Snapshot.Filters(r.GroupResource()):
		return "This kind is the whole cluster's, so tenants only read it. Ask an administrator to make the change"
	case r.IsRead():
		return "An administrator can show you a part of this resource with a clusterResources rule in a GlobalProxySettings"
	}
	return ""
}

func nodeRemedy(who *tenancy.UserAccess, r authz.Request) string {
	operation, ok := nodeOperation(r)
	if !ok {
		return "Only an administrator can do that to nodes"
	}
	if pools, _ := who.Grant(apis.Nodes, operation); len(pools) > 0 {
		return "You may do that only in your tenant's pool"
	}
	return fmt.Sprintf("For the nodes of your tenant's nodeSelector, ask an administrator to add "+
		"{kind: Nodes, operations: [List, %s]} to the proxySettings of your entry in its owners", operation)
}
