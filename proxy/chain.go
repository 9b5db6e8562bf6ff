package proxy

import (
	"net/http"

	"github.com/gorilla/mux"
	genericfilters "k8s.io/apiserver/pkg/server/filters"

	"github.com/tenantgate/tenantgate/filters"
	"github.com/tenantgate/tenantgate/internal/guardedwrite"
)

// buildHandlerChain wraps one filter around the next, so a request passes them from the bottom of this function to the
// top, and a response from the top to the bottom. In the comments, "before" and "after" are in the order of a request.
func (p *Proxy) buildHandlerChain(options Options) http.Handler {
	handler := lastHop(filters.NewForwarder(p.client), options.Log)

	// The filters of this paragraph accompany a request that is forwarded.
	//
	// Draining cuts a watch off, so it comes after the filtered watches, which end with a bookmark.
	handler = filters.WithDraining(handler, p.draining)
	handler = filters.WithStreamRechecks(handler, p.store, p.decider, p.history)
	// WithNamespaceWait may create a namespace and then pass an apply on. It comes after WithRestatedRefusals and
	// WithNoOpWrites, so that they can reword that apply's 403.
	handler = filters.WithNamespaceWait(handler, p.client, p.store, p.decider.Authorizer, p.draining)
	// WithNoOpWrites comes after WithRestatedRefusals, so that it sees a 403 first and can turn a no-op into a success.
	handler = filters.WithNoOpWrites(handler, p.client, p.store, p.decider)
	handler = filters.WithRestatedRefusals(handler, p.decider, p.lister.Labels)
	// WithHistory and WithAbsentNamespaces may change a request's resourceVersion, so they come before
	// WithStreamRechecks, which reads it.
	handler = filters.WithHistory(handler, p.history)
	handler = filters.WithAbsentNamespaces(handler, p.history, p.lister, p.watches)

	// The next four filters answer requests themselves. No request is for two of them, so their order among each other
	// does not matter.
	handler = filters.WithSelfReviews(handler, p.client, p.decider, p.lister.Labels)
	handler = filters.WithExplanations(handler, p.decider, p.lister.Labels)
	writer := &guardedwrite.Writer{Client: p.client, NodeGuard: p.decider.Guard, Strip: options.StripProtectedKeys}
	handler = filters.WithGuardedWrites(handler, writer, p.store, p.decider, p.lister.Labels)
	handler = filters.WithFilteredReads(handler, p.lister, p.watches)

	// The next two filters may refuse what the decision allows, so they come before anything carries it out.
	if !options.DashboardCacheDisabled {
		handler = filters.WithDashboardGuard(handler)
	}
	if options.Filter != nil {
		handler = options.Filter(handler)
	}
	handler = filters.WithDecision(handler, p.store, p.decider)

	// Impersonation costs SubjectAccessReviews, so it comes after the limits, which count against the authenticated
	// user.
	groups := filters.GroupFilter{Ignored: options.IgnoredImpersonationGroups, Pattern: options.ImpersonationGroupPattern}
	handler = filters.WithImpersonation(handler, p.store, p.decider.Authorizer, groups)
	handler = filters.WithUserLimits(handler, options.Limits, p.store)
	handler = filters.WithAuthentication(handler, options.Authenticator)
	handler = filters.WithTimeout(handler, options.Limits)
	// What is too large or ambiguous is refused before it can cost a TokenReview.
	handler = filters.WithCleanPath(handler)
	handler = filters.WithSizeLimits(handler, options.Limits)
	// Logging comes before all that can fail, so that every outcome is counted and logged.
	handler = filters.WithLogging(handler, options.Log, options.Registerer)
	handler = filters.WithRequestInfo(handler, options.Limits, options.Authentication.TrustedProxies)
	// A browser's preflight request carries no credential.
	handler = genericfilters.WithCORS(handler, options.AllowedOrigins, nil, nil, nil, "true")

	// Every path belongs to the cluster. Cleaning a path would change which resource it names.
	router := mux.NewRouter().SkipClean(true)
	router.NewRoute().Handler(handler)
	return router
}
