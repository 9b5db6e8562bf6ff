package filters

import (
	"context"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/tenantgate/tenantgate/internal/tenancy"
)

// This file is for requests that stay open. A whole decision can take many reviews, and what it says may be
// out of date by the time it is made. These questions are about one object or one namespace, and take few or none.

// Object is what a view goes by.
type Object struct {
	Namespace, Name string
	Labels          labels.Set
}

// Shows reports whether the caller still sees an object of a filtered read. The snapshot alone can say no.
func (r *Reviewer) Shows(ctx context.Context, who *Caller, request Request, object Object) (bool, error) {
	if object.Namespace == "" || request.isNodeLease() {
		view, _ := grantedView(who, request)
		return view.Admits(object.Namespace, object.Name, object.Labels), nil
	}
	if request.Namespace = object.Namespace; !who.SeesNamespace(object.Namespace) {
		return false, nil
	}
	return r.Allowed(ctx, who, request)
}

// Stream is a forwarded request that stays open in one namespace. The API server authorizes it only once.
type Stream struct {
	request Request
	// seen is true if tenancy showed the caller the namespace when the stream began.
	seen bool
	// allowed is when RBAC is last known to have allowed it.
	allowed time.Time
}

// NewStream returns nil for a request that stays as the API server has it.
func NewStream(who *Caller, request Request) *Stream {
	if _, named := who.Administrator(); named || request.ObjectNamespace() == "" || tenancy.IsSystem(who.User) {
		return nil
	}
	return &Stream{request, who.SeesNamespace(request.Namespace), time.Now()}
}

// Keeps reports whether the caller still has the stream's namespace. It asks for a review only after a change.
func (r *Reviewer) Keeps(ctx context.Context, who *Caller, s *Stream) (bool, error) {
	request := s.request
	if s.seen && !who.SeesNamespace(request.Namespace) {
		// The RoleBindings of a namespace that has moved may linger, so only a cluster-wide right counts.
		request.Namespace = ""
		return r.Allowed(ctx, who, request)
	}
	if s.allowed.After(who.rightsChanged(request.Namespace).Add(settleTime)) {
		return true, nil
	}
	s.allowed = time.Now()
	return r.Allowed(ctx, who, request)
}

// Moved reports whether a namespace that two views have in common changed tenants in between, even if it came back.
func Moved(earlier, later View) bool {
	for i, name := range later.Namespaces {
		if j, kept := slices.BinarySearch(earlier.Namespaces, name); kept && earlier.attached[j] != later.attached[i] {
			return true
		}
	}
	return false
}
