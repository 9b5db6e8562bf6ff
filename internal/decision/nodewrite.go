package decision

import (
	"context"

	"github.com/tenantgate/tenantgate/internal/apis"
	"github.com/tenantgate/tenantgate/internal/authz"
	"github.com/tenantgate/tenantgate/internal/guard"
	"github.com/tenantgate/tenantgate/tenancy"
)

// nodeWrite sends a tenant user's write to the node guard, with the nodes on which tenancy grants it.
func (d Decider) nodeWrite(ctx context.Context, who *tenancy.UserAccess, r authz.Request) (Decision, error) {
	decision := Decision{Action: GuardNode, Reason: "the node guard validates the outcome"}
	if operation, ok := nodeOperation(r); ok {
		decision.Nodes, _ = who.Grant(apis.Nodes, operation)
	}
	var err error
	if decision.Restricted, err = d.IsRestricted(ctx, who); err != nil {
		return Decision{}, err
	}
	switch {
	case decision.Restricted && r.Verb == "deletecollection":
		return Decision{Reason: "tenant users delete nodes by name, one at a time"}, nil
	case decision.Restricted:
		return d.denyIfAlwaysRefused(ctx, who, r, decision)
	case len(decision.Nodes) == 0:
		return forward("not a tenant user"), nil
	}
	// An owner who is not restricted keeps the rights of their own.
	if allowed, err := d.Allowed(ctx, who, r); allowed || err != nil {
		return forward("the caller's own rights allow it"), err
	}
	return decision, nil
}

// denyIfAlwaysRefused denies a write that the node guard would refuse whatever its body holds, so that access reviews
// and explain give the same answer as the write. A caller with no right to the write is left to RBAC's refusal, which
// says nothing about the node.
func (d Decider) denyIfAlwaysRefused(
	ctx context.Context, who *tenancy.UserAccess, r authz.Request, guarded Decision,
) (Decision, error) {
	var refusal error
	var granted bool
	switch {
	case r.Verb == "create":
		refusal = guard.ErrNodeCreate
	case r.Name == "":
		refusal = guard.RefusalOnEveryNode(who)
		granted = len(guarded.Nodes) > 0
	default:
		nodeLabels := who.Snapshot.NodeLabels(r.Name)
		refusal = d.Guard.RefusalOfAnyWrite(who, r.Verb, nodeLabels)
		granted = guarded.Nodes.Matches(r.Name, nodeLabels)
	}
	if refusal == nil {
		return guarded, nil
	}
	denied := Decision{Action: Deny, Reason: refusal.Error()}
	if granted {
		return denied, nil
	}
	allowed, err := d.Allowed(ctx, who, r)
	if allowed || err != nil {
		return denied, err
	}
	return guarded, nil
}
