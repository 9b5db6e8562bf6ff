package policy

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/tenantgate/tenantgate/internal/access"
)

// provisionRight means nothing to the API server. The chart's capsule-namespace-provisioner role carries it.
var provisionRight = Request{Verb: "provision", GroupVersionResource: schema.GroupVersionResource{Group: "tenantgate.io", Resource: "tenancy"}}

// Confinement is how far the namespace guard binds a caller.
type Confinement int

// The degrees of confinement.
const (
	// ToOwnTenants is for tenant users.
	ToOwnTenants Confinement = iota
	// ToOpenFields is for someone else whose right comes from a RoleBinding in a tenant's namespace.
	// A tenant may have written it, and cannot hand on more than it has.
	ToOpenFields
	Unconfined
)

// Reaches reports whether a caller who is confined so may write to the namespace at all.
func (c Confinement) Reaches(who *access.UserAccess, namespace *corev1.Namespace) bool {
	tenant := who.Snapshot.Tenant(namespace.Labels[access.TenantLabel])
	return tenant != nil && (c != ToOwnTenants || who.Owns(tenant) || who.Home() == tenant)
}

// Confinement finds out how far the namespace guard binds a write to a namespace, which is nil for a create.
func (r *Authorizer) Confinement(ctx context.Context, who *access.UserAccess, right Request, namespace *corev1.Namespace) (Confinement, error) {
	if access.IsSystem(who.User) {
		return Unconfined, nil
	}
	administrator, err := r.Administrator(ctx, who)
	if administrator {
		return Unconfined, nil
	}
	if err != nil || who.TenantUser() {
		return ToOwnTenants, err
	}
	// Owners may patch every namespace, as far as RBAC goes. That binding and our snapshot do not change at
	// the same instant, so whoever holds it, or held it when the request came in, is confined too.
	if provisions, err := r.Ask(ctx, who.User, provisionRight); provisions || err != nil {
		return ToOwnTenants, err
	}
	verbs := []string{right.Verb}
	if right.Verb == "update" {
		// Admission does not say which of the two it was.
		verbs = append(verbs, "patch")
	}
	holds := func(in string) (bool, error) {
		for _, verb := range verbs {
			right.Verb, right.Namespace = verb, in
			if allowed, err := r.Ask(ctx, who.User, right); allowed || err != nil {
				return allowed, err
			}
		}
		return false, nil
	}
	if clusterWide, err := holds(""); clusterWide {
		return Unconfined, nil
	} else if err != nil || namespace == nil {
		return ToOwnTenants, err
	}
	local, err := holds(namespace.Name)
	switch {
	case !local:
		return ToOwnTenants, err
	case namespace.Labels[access.TenantLabel] != "":
		return ToOpenFields, nil
	}
	return Unconfined, nil
}
