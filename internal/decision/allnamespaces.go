package decision

import (
	"context"
	"slices"

	"github.com/tenantgate/tenantgate/internal/authz"
	"github.com/tenantgate/tenantgate/tenancy"
)

// ManyNamespaces is the number of namespaces past which a request for each is worth avoiding.
const ManyNamespaces = 8

// acrossNamespaces decides a list or watch of all namespaces, by a caller who has no cluster-wide right to it.
func (d Decider) acrossNamespaces(
	ctx context.Context, who *tenancy.UserAccess, r authz.Request, visible []string, earlier Decision,
) (Decision, error) {
	scope := NamespaceScope{
		Visible: visible, Changed: who.ChangedIn(visible...), ChangedWidely: who.NamespacesChanged(),
	}
	for _, namespace := range visible {
		scope.attached = append(scope.attached, who.Snapshot.AttachedVersion(namespace))
	}
	scope.Unsettled = !who.Time.After(scope.Changed.Add(authz.SettleTime))

	var err error
	if r.Verb == "list" && !scope.Unsettled && len(visible) > ManyNamespaces {
		scope.Namespaces, err = d.namespacesToList(ctx, who, r, visible)
	} else {
		scope.Namespaces, err = d.allowedNamespaces(ctx, who, r, visible, earlier)
	}
	// A watch that shows nothing stays open, since an owner's first namespace gets its RoleBindings a moment late.
	earlierScope, wasAcross := earlier.Scope.(NamespaceScope)
	staysEmpty := wasAcross && len(earlierScope.Namespaces) == 0
	if len(scope.Namespaces) == 0 && len(visible) > 0 && !staysEmpty {
		return forward("the caller may read this resource in none of their namespaces"), err
	}
	return Decision{Action: Filter, Reason: "the caller's own rights, namespace by namespace", Scope: scope}, err
}

// namespacesToList returns the namespaces that a list will read. If the caller may list in the first, it returns them
// all with no further SubjectAccessReview: the response cannot be a 403, and the API server authorizes each namespace
// as it is read. Otherwise it reviews every namespace.
func (d Decider) namespacesToList(
	ctx context.Context, who *tenancy.UserAccess, r authz.Request, visible []string,
) ([]string, error) {
	r.Namespace = visible[0]
	allowed, err := d.Allowed(ctx, who, r)
	if allowed || err != nil {
		return visible, err
	}
	return d.AllowedIn(ctx, who, r, visible)
}

// allowedNamespaces returns the namespaces in which the caller may make the request. It reviews only those that
// the earlier decision did not, or whose RBAC has changed since.
func (d Decider) allowedNamespaces(
	ctx context.Context, who *tenancy.UserAccess, r authz.Request, visible []string, earlier Decision,
) ([]string, error) {
	earlierScope, _ := earlier.Scope.(NamespaceScope)
	var kept, toReview []string
	for _, namespace := range visible {
		_, reviewed := slices.BinarySearch(earlierScope.Visible, namespace)
		// The earlier review holds if it was made after the API server had learned of the last change to RBAC there.
		stillHolds := reviewed && earlier.Access.Time.After(who.RBACChanged(namespace).Add(authz.SettleTime))
		if !stillHolds {
			toReview = append(toReview, namespace)
		} else if earlierScope.Has(namespace) {
			kept = append(kept, namespace)
		}
	}
	allowed, err := d.AllowedIn(ctx, who, r, toReview)
	if err != nil {
		return nil, err
	}
	allowed = append(allowed, kept...)
	slices.Sort(allowed)
	return allowed, nil
}
