package proxy

import (
	"context"
	"log/slog"
	"net/http"
	"net/netip"
	"regexp"

	"github.com/gorilla/mux"
	genericfilters "k8s.io/apiserver/pkg/server/filters"

	"github.com/tenantgate/tenantgate/internal/authn"
	"github.com/tenantgate/tenantgate/internal/filters"
	"github.com/tenantgate/tenantgate/internal/nodewrite"
	"github.com/tenantgate/tenantgate/internal/tenancy"
	"github.com/tenantgate/tenantgate/internal/upstream"
	"github.com/tenantgate/tenantgate/internal/views"
)

// Config is what the handler is made of.
type Config struct {
	Authenticator *authn.Authenticator
	Store         *tenancy.Store
	Decider       filters.Decider
	Client        *upstream.Client
	Views         *views.Server
	Nodes         *nodewrite.Writer
	Metrics       *Metrics
	Log           *slog.Logger

	Limits         Limits
	Groups         GroupFilter
	AllowedOrigins []string
	TrustedProxies []netip.Prefix
	// Draining ends when the server stops taking requests. Watches end with it, so that clients move on.
	Draining context.Context //nolint:containedctx // A lifetime, not a request's.
}

// GroupFilter limits which groups are impersonated. The zero value keeps all.
type GroupFilter struct {
	Ignored []string
	Keep    *regexp.Regexp
}

// step handles a request. Its error becomes the answer, or breaks one that has begun.
type step func(w http.ResponseWriter, x *exchange) error

// NewHandler builds the chain. It reads from the bottom up.
func NewHandler(config Config) http.Handler {
	p := &proxy{Config: config, shares: newShares(config.Limits)}
	p.relay = p.newRelay()

	chain := step(p.carryOut)
	chain = p.withDecision(chain)
	// Impersonation costs reviews, so it comes within the limits, which count against whoever really logged in.
	chain = p.withImpersonation(chain)
	chain = p.withUserLimits(chain)
	chain = p.withAuthentication(chain)
	chain = withTimeout(chain, config.Limits)
	// What is too large or ambiguous is refused before it can cost a token review.
	chain = withCleanPath(chain)
	chain = withSizeLimits(chain, config.Limits)
	// Outermost, so that every outcome is answered as a Status, counted and logged.
	handler := p.observed(chain)
	// A preflight request carries no credential.
	handler = genericfilters.WithCORS(handler, config.AllowedOrigins, nil, nil, nil, "true")

	// Every path belongs to the cluster. Cleaning one would change which resource it names.
	router := mux.NewRouter().SkipClean(true)
	router.NewRoute().Handler(handler)
	return router
}

type proxy struct {
	Config
	relay  http.Handler
	shares shares
}
