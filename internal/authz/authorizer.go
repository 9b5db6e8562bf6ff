// Package authz asks the cluster's authorizers what a caller may do, by SubjectAccessReviews, and caches the results.
//
// The delegating authorizer of k8s.io/apiserver keeps each result for a fixed time. This one also drops a result as
// soon as the RBAC behind it changes, so that a tenant who loses a right loses it at once.
package authz

import (
	"context"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/singleflight"
	authorizationclient "k8s.io/client-go/kubernetes/typed/authorization/v1"

	"github.com/tenantgate/tenantgate/internal/apis"
	"github.com/tenantgate/tenantgate/internal/keyed"
	"github.com/tenantgate/tenantgate/tenancy"
)

// parallelReviews is how many SubjectAccessReviews one request sends at a time.
const parallelReviews = 8

// Authorizer asks the cluster's authorizers.
type Authorizer struct {
	client  authorizationclient.SubjectAccessReviewInterface
	results resultCache
	flights singleflight.Group
	// users keeps one user from filling the queue that all our reviews share at the API server.
	users *keyed.Semaphore
}

// NewAuthorizer returns an Authorizer with an empty cache.
func NewAuthorizer(client authorizationclient.SubjectAccessReviewInterface) *Authorizer {
	return &Authorizer{
		client:  client,
		results: resultCache{results: map[tenancy.Key]result{}},
		users:   &keyed.Semaphore{Size: 2 * parallelReviews},
	}
}

// Allowed reports whether the caller's own rights allow the request.
func (a *Authorizer) Allowed(ctx context.Context, who *tenancy.UserAccess, request Request) (bool, error) {
	found, err := a.resultFor(ctx, who, request)
	return found.allowed, err
}

// Denied reports whether an authorizer explicitly denies the request, as opposed to having no rule that allows it.
func (a *Authorizer) Denied(ctx context.Context, who *tenancy.UserAccess, request Request) (bool, error) {
	found, err := a.resultFor(ctx, who, request)
	return found.denied, err
}

func (a *Authorizer) resultFor(ctx context.Context, who *tenancy.UserAccess, request Request) (result, error) {
	var err error
	q := questionOf(who, request)
	found := a.results.get(q.key)
	if !time.Now().Before(found.expires(q.rbacChanged)) {
		found, err = a.askOnce(ctx, q)
	}
	relyUntil(who, found.expires(q.rbacChanged))
	return found, err
}

// relyUntil notes on the caller when a result that was used for them expires, so that an open watch asks again then.
func relyUntil(who *tenancy.UserAccess, expires time.Time) {
	if who.Expires.IsZero() || expires.Before(who.Expires) {
		who.Expires = expires
	}
}

// AllowedIn returns those of the namespaces in which the caller's own rights allow the request. These results make
// the caller's access expire only if RBAC had not settled, since an open watch asks again when it has something to
// send.
func (a *Authorizer) AllowedIn(
	ctx context.Context, who *tenancy.UserAccess, request Request, namespaces []string,
) ([]string, error) {
	results := make([]result, len(namespaces))
	now := time.Now()
	var asking errgroup.Group
	asking.SetLimit(parallelReviews)
	for i, namespace := range namespaces {
		request.Namespace = namespace
		q := questionOf(who, request)
		settled := q.rbacChanged.Add(SettleTime)
		if !who.Time.After(settled) {
			relyUntil(who, settled)
		}
		results[i] = a.results.get(q.key)
		if !now.Before(results[i].expires(q.rbacChanged)) {
			asking.Go(func() (err error) {
				results[i], err = a.askOnce(ctx, q)
				return err
			})
		}
	}
	if err := asking.Wait(); err != nil {
		return nil, err
	}
	var allowed []string
	for i, namespace := range namespaces {
		if results[i].allowed {
			allowed = append(allowed, namespace)
		}
	}
	return allowed, nil
}

// IsAdministrator reports whether the caller has the verb administer on apis.Marker, which is how the chart's policies
// and webhooks know an administrator too. Whoever may do everything has that verb. The chart and the companion bind it
// to the administrators that the flags and the configuration name, who count here even before that binding is made.
func (a *Authorizer) IsAdministrator(ctx context.Context, who *tenancy.UserAccess) (bool, error) {
	if _, named := who.NamedAdministrator(); named {
		return true, nil
	}
	return a.Allowed(ctx, who, MarkerRequest(apis.AdministerVerb))
}

// IsRestricted reports whether the caller is a tenant user and no administrator. The proxy restricts nobody else.
func (a *Authorizer) IsRestricted(ctx context.Context, who *tenancy.UserAccess) (bool, error) {
	if !who.IsTenantUser() {
		return false, nil
	}
	administrator, err := a.IsAdministrator(ctx, who)
	return !administrator, err
}
