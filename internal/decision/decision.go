// Package decision turns a request into a Decision: what the proxy does with it, and why.
//
// A decision depends only on the request, a snapshot of tenancy, and the caller's own rights. It is complete when it is
// returned. The proxy carries it out, and self-reviews and tenantgate explain report it, so the three cannot disagree.
//
// A decision adds to RBAC where tenancy grants something, such as the nodes of a pool. It takes from RBAC only for
// tenant users, who never see all namespaces, nodes or Tenants, and whose writes to nodes are guarded.
package decision

import (
	"github.com/tenantgate/tenantgate/internal/authz"
	"github.com/tenantgate/tenantgate/tenancy"
)

// Action is what the proxy does with a request.
type Action int

// The actions. The zero value refuses.
const (
	Deny Action = iota
	// Forward sends the request on with the caller's own rights.
	Forward
	// Filter answers a read with the objects in the decision's Scope.
	Filter
	// GuardNode passes a write through the node guard.
	GuardNode
	// Absent forwards a request in a namespace that does not exist, and turns a 403 into "nothing there".
	Absent
	// Finalize grants a write that only removes finalizers.
	Finalize
)

func (a Action) String() string {
	return [...]string{"deny", "forward", "filter", "guard", "absent", "finalize"}[a]
}

// Decision is an action and its terms.
type Decision struct {
	authz.Request
	// Access is the caller. It is nil for a request that is forwarded without a look at tenancy.
	Access *tenancy.UserAccess
	Action Action
	// Reason is for explain and for the log.
	Reason string

	// Scope is what the caller sees, for Filter. For any other action that a Decider returns, it admits nothing.
	Scope Scope
	// Kind is the kind of the objects in the Scope, where the name of their list may not tell.
	Kind string
	// Unfiltered is true for a Forward that shows a whole resource to a caller who would otherwise get a Scope.
	Unfiltered bool

	// Nodes selects the nodes that the caller's proxySettings let them write. On these the proxy adds the right.
	Nodes tenancy.Selection
	// Restricted is true for a tenant user who is no administrator. Their writes to nodes are validated even where
	// their own RBAC allows them.
	Restricted bool
}

// Selection returns what tenancy grants the caller to read. It is empty unless the Scope is a SelectionScope.
func (d Decision) Selection() tenancy.Selection {
	scope, _ := d.Scope.(SelectionScope)
	return scope.Selection
}

// addsToRBAC reports whether the proxy may answer a request that the API server would refuse to the caller.
func (d Decision) addsToRBAC() bool {
	return d.Action == Filter || d.Action == Finalize || d.Action == Absent || len(d.Nodes) > 0
}

func forward(reason string) Decision { return Decision{Action: Forward, Reason: reason} }

func unfiltered(reason string) Decision {
	return Decision{Action: Forward, Reason: reason, Unfiltered: true}
}
