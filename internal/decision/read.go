package decision

import (
	"context"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/tenantgate/tenantgate/internal/authz"
	"github.com/tenantgate/tenantgate/tenancy"
)

// read decides a get, list or watch that IsFilterable.
func (d Decider) read(ctx context.Context, who *tenancy.UserAccess, r authz.Request, earlier Decision) (Decision, error) {
	scope, granted := GrantedScope(who, r)
	if AlwaysFiltered(r.GroupResource()) {
		restricted, err := d.IsRestricted(ctx, who)
		if err != nil {
			return Decision{}, err
		}
		if restricted {
			const reason = "a tenant user sees only their part of this resource"
			return Decision{Action: Filter, Reason: reason, Scope: scope}, nil
		}
	}

	visible, spansNamespaces := visibleNamespaces(who, r)
	if r.Subresource != "" || !granted && !spansNamespaces {
		return forward("tenancy grants nothing of this resource"), nil
	}
	if allowed, err := d.Allowed(ctx, who, r); allowed || err != nil {
		return unfiltered("the caller's own rights allow it whole"), err
	}

	resource, served, err := d.Discovery.Lookup(ctx, r.GroupVersionResource)
	switch {
	case !served && d.Discovery.IsDown(r.Group):
		return d.whileDown(ctx, who, r, granted, visible)
	case !served || !slices.Contains(resource.Verbs, r.Verb):
		return forward("the cluster does not serve this"), err
	case granted && resource.Namespaced == (scope.Namespace != ""):
		if r.GroupResource() == volumes {
			scope, err = d.withClaimedVolumes(ctx, who, scope)
		}
		reason := "tenancy grants a part of this resource"
		return Decision{Action: Filter, Reason: reason, Scope: scope, Kind: resource.Kind.Kind}, err
	case !resource.Namespaced || !spansNamespaces:
		return forward("tenancy grants nothing of this resource"), nil
	}
	decision, err := d.acrossNamespaces(ctx, who, r, visible, earlier)
	decision.Kind = resource.Kind.Kind
	return decision, err
}

// visibleNamespaces returns the namespaces that tenancy shows the caller, and whether the request is a read of all
// namespaces that the proxy can answer from them. An owner who has no namespace yet gets an empty list, and not a 403.
func visibleNamespaces(who *tenancy.UserAccess, r authz.Request) (visible []string, spansNamespaces bool) {
	if r.Namespace != "" || r.Verb == "get" && r.Name != "" || AlwaysFiltered(r.GroupResource()) {
		return nil, false
	}
	visible = who.Namespaces()
	return visible, len(visible) > 0 || len(who.Owned) > 0
}

// whileDown decides a read of a resource whose API has not answered discovery yet. A caller who has a right to some of
// the resource gets 503, since clients take a 403 as final.
func (d Decider) whileDown(
	ctx context.Context, who *tenancy.UserAccess, r authz.Request, granted bool, visible []string,
) (Decision, error) {
	if !granted && len(visible) > 0 {
		allowed, err := d.AllowedIn(ctx, who, r, visible)
		if len(allowed) == 0 {
			return forward("the caller may read this resource in none of their namespaces"), err
		}
	}
	message := fmt.Sprintf("the API server of the group %q is not answering", r.Group)
	return Decision{}, apierrors.NewServiceUnavailable(message)
}
