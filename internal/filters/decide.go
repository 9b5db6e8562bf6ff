package filters

import (
	"context"
	"slices"

	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/tenantgate/tenantgate/internal/tenancy"
)

// Action is what the proxy does with a request.
type Action int

// The actions. The zero value refuses.
const (
	Deny Action = iota
	// Forward sends the request on with the caller's own rights.
	Forward
	// Filter answers a read with the caller's View.
	Filter
	// GuardNode passes a write through the node guard.
	GuardNode
	// Absent forwards a read in a namespace that does not exist, and turns a 403 into "nothing there".
	Absent
)

func (a Action) String() string {
	return [...]string{"deny", "forward", "filter", "guard", "absent"}[a]
}

// Decision is an action and its terms.
type Decision struct {
	Action Action
	// Reason is for explain and for the log.
	Reason string
	// Whole is true for a Forward that shows all of a kind to a caller who would otherwise get a View.
	Whole bool
	// View is for Filter.
	View View
	// Nodes are those on which GuardNode lends the right to write.
	Nodes tenancy.Selection
	// Restricted is true where GuardNode must also judge a write that it does not grant.
	Restricted bool
}

// Decider decides requests.
type Decider struct {
	*Reviewer
	Catalog *Catalog
	Guard   NodeGuard
}

var (
	namespaces  = tenancy.Namespaces.GroupResource()
	nodes       = tenancy.Nodes.GroupResource()
	nodeMetrics = schema.GroupResource{Group: "metrics.k8s.io", Resource: "nodes"}
	leases      = coordinationv1.Resource("leases")
)

// AlwaysFiltered reports the kinds that a tenant user never sees whole.
func AlwaysFiltered(resource schema.GroupResource) bool {
	return resource == namespaces || resource == nodes || resource == tenancy.Tenants.GroupResource()
}

func forward(reason string) Decision { return Decision{Action: Forward, Reason: reason} }

func whole(reason string) Decision { return Decision{Action: Forward, Reason: reason, Whole: true} }

// Decide returns Deny with any error.
func (d Decider) Decide(ctx context.Context, who *Caller, r Request) (Decision, error) {
	// A manager is never restricted, but may lack the RBAC to see the tenants.
	if source, named := who.Administrator(); named && (!r.Filterable() || !who.Manager()) {
		decision := forward("an administrator by " + source)
		decision.Whole = r.Filterable() && who.TenantUser()
		return decision, nil
	}
	switch {
	case r.Filterable():
		return d.read(ctx, who, r)
	case r.writesNode():
		return d.nodeWrite(ctx, who, r)
	case r.writesNamespace() && who.TenantUser():
		return d.namespaceWrite(ctx, who, r)
	case (r.Verb == "get" || r.Verb == "list") && r.Namespace != "" && len(who.Owned) > 0 && !who.Snapshot.HasNamespace(r.Namespace):
		return Decision{Action: Absent, Reason: "the namespace does not exist"}, nil
	}
	return forward("tenancy has no say in this request"), nil
}

func (d Decider) read(ctx context.Context, who *Caller, r Request) (Decision, error) {
	view, granted := grantedView(who, r)
	if AlwaysFiltered(r.GroupResource()) {
		restricted, err := d.Restricted(ctx, who)
		if err != nil {
			return Decision{}, err
		}
		if restricted {
			return Decision{Action: Filter, Reason: "a tenant user sees only their part of this kind", View: view}, nil
		}
	}
	var seen []string
	mayCross := r.Namespace == "" && (r.Verb != "get" || r.Name == "") && !AlwaysFiltered(r.GroupResource())
	if mayCross {
		seen = who.Namespaces()
	}
	mayCross = mayCross && (len(seen) > 0 || len(who.Owned) > 0)
	if r.Subresource != "" || !granted && !mayCross {
		return forward("tenancy grants nothing of this kind"), nil
	}
	if allowed, err := d.Allowed(ctx, who, r); allowed || err != nil {
		return decided(whole("the caller's own rights allow it whole"), err)
	}
	kind, served, err := d.Catalog.Lookup(ctx, r.GroupVersionResource)
	switch view.Kind = kind.Name; {
	case !served || !slices.Contains(kind.Verbs, r.Verb):
		return decided(forward("the cluster does not serve this"), err)
	case granted && kind.Namespaced == r.isNodeLease():
		return Decision{Action: Filter, Reason: "tenancy grants a part of this kind", View: view}, nil
	case !kind.Namespaced || !mayCross:
		return forward("tenancy grants nothing of this kind"), nil
	}
	allowed, err := d.AllowedIn(ctx, who, r, seen)
	if len(allowed) == 0 && len(seen) > 0 {
		return decided(forward("the caller may read this kind in none of their namespaces"), err)
	}
	view = View{Resource: r.GroupVersionResource, Kind: kind.Name, Across: true, Namespaces: allowed, Changed: who.NamespacesChanged(seen)}
	for _, namespace := range allowed {
		view.attached = append(view.attached, who.Snapshot.Attached(namespace))
	}
	return Decision{Action: Filter, Reason: "the caller's own rights, namespace by namespace", View: view}, nil
}

func decided(decision Decision, err error) (Decision, error) {
	if err != nil {
		return Decision{}, err
	}
	return decision, nil
}

// grantedView returns what tenancy grants of a cluster-scoped kind, or of the node leases.
func grantedView(who *Caller, r Request) (View, bool) {
	operation := tenancy.List
	if r.Verb == "get" {
		operation = tenancy.Get
	}
	view, granted := View{Resource: r.GroupVersionResource, Changed: who.GrantsChanged()}, false
	if r.isNodeLease() {
		view.Namespace = r.Namespace
	} else {
		view.Selection, granted = who.Grant(r.GroupVersionResource, operation)
	}
	// Leases and metrics go by their node's name. Their own labels need not be the node's.
	if r.isNodeLease() || r.GroupResource() == nodeMetrics {
		if pools, ok := who.Grant(tenancy.Nodes, operation); ok {
			view.Selection = append(view.Selection, tenancy.Term{Names: who.Snapshot.NodeNames(pools), Source: "the nodes that the caller sees"})
			view.Changed, granted = who.NodeNamesChanged(), true
		}
	}
	return view, granted
}

// namespaceWrite keeps a patch from a hidden namespace. Owners may patch any as far as RBAC goes,
// and the API server quotes the whole object in some errors, before admission can refuse.
func (d Decider) namespaceWrite(ctx context.Context, who *Caller, r Request) (Decision, error) {
	set, exists := who.Snapshot.NamespaceLabels(r.Name)
	seen, _ := who.Grant(tenancy.Namespaces, tenancy.Get)
	home := who.Home()
	if !who.Snapshot.Options().Standalone || !exists || seen.Matches(r.Name, set) || home != nil && home == who.Snapshot.TenantOf(r.Name) {
		return forward("RBAC and admission decide"), nil
	}
	if restricted, err := d.Restricted(ctx, who); !restricted || err != nil {
		return decided(forward("an administrator"), err)
	}
	return Decision{Reason: notYourNamespace}, nil
}

func (d Decider) nodeWrite(ctx context.Context, who *Caller, r Request) (Decision, error) {
	decision := Decision{Action: GuardNode, Reason: "the node guard judges the outcome"}
	switch {
	case r.Subresource != "":
	case r.Verb == "update" || r.Verb == "patch":
		decision.Nodes, _ = who.Grant(tenancy.Nodes, tenancy.Update)
	case r.Verb == "delete":
		decision.Nodes, _ = who.Grant(tenancy.Nodes, tenancy.Delete)
	}
	var err error
	if decision.Restricted, err = d.Restricted(ctx, who); err != nil {
		return Decision{}, err
	}
	switch {
	case decision.Restricted && r.Verb == "deletecollection":
		return Decision{Reason: "tenant users delete nodes by name, one at a time"}, nil
	case decision.Restricted:
		return decision, nil
	case len(decision.Nodes) == 0:
		return forward("not a tenant user"), nil
	}
	// Being named in a ProxySetting must not take a right away.
	if allowed, err := d.Allowed(ctx, who, r); allowed || err != nil {
		return decided(forward("the caller's own rights allow it"), err)
	}
	return decision, nil
}
