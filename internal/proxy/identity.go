package proxy

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	authenticationv1 "k8s.io/api/authentication/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/authorization/authorizer"
	"k8s.io/apiserver/pkg/endpoints/filters/impersonation"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/transport"

	"github.com/tenantgate/tenantgate/internal/authn"
	"github.com/tenantgate/tenantgate/internal/filters"
	"github.com/tenantgate/tenantgate/internal/serving"
	"github.com/tenantgate/tenantgate/internal/upstream"
)

func (p *proxy) withAuthentication(next step) step {
	return func(w http.ResponseWriter, x *exchange) (err error) {
		if x.login, err = p.Authenticator.Authenticate(x.Request, x.client()); err != nil {
			return err
		}
		if !x.login.Anonymous {
			serving.Authenticated(x.Context())
		}
		for _, group := range slices.Concat(x.login.GetGroups(), x.Header.Values(authenticationv1.ImpersonateGroupHeader)) {
			if strings.HasPrefix(group, upstream.ReservedPrefix) {
				return forbidden(x, fmt.Errorf("the group %q is reserved for tenantgate's own use", group))
			}
		}
		return next(w, x)
	}
}

// withImpersonation settles who the request is for, and how the API server will be told.
func (p *proxy) withImpersonation(next step) step {
	return func(w http.ResponseWriter, x *exchange) error {
		x.user = x.login.Info
		// An anonymous request goes on as it came. The API server knows whether to take it at all.
		if x.login.Anonymous {
			return next(w, x)
		}
		askedGroups := x.Header.Values(authenticationv1.ImpersonateGroupHeader)
		if impersonates(x.Header) {
			if allowed, err := p.impersonate(w, x); !allowed {
				return err
			}
		}
		if err := authn.Impersonable(x.user); err != nil && (x.login.Token == "" || x.impersonations != nil) {
			return forbidden(x, err)
		}
		x.as.Impersonated = transport.ImpersonationConfig{
			UserName: x.user.GetName(), UID: x.user.GetUID(), Groups: p.Groups.apply(x.user.GetGroups()), Extra: x.user.GetExtra(),
		}
		if x.as.Own.Token = x.login.Token; x.login.Token == "" {
			x.as.Own.Impersonate = x.as.Impersonated
		} else if x.impersonations != nil {
			// The token's holder asks for just what they asked us. The API server adds the implied groups.
			x.as.Own.Impersonate = x.as.Impersonated
			x.as.Own.Impersonate.Groups = p.Groups.apply(askedGroups)
		}
		return next(w, x)
	}
}

func impersonates(header http.Header) bool {
	for name := range header {
		if strings.HasPrefix(name, "Impersonate-") {
			return true
		}
	}
	return false
}

// impersonate runs the API server's own filter, which answers a refusal itself.
func (p *proxy) impersonate(w http.ResponseWriter, x *exchange) (allowed bool, err error) {
	snapshot, err := p.snapshot()
	if err != nil {
		return false, err
	}
	requester, gate := p.requester(x, snapshot), &heldWriter{ResponseWriter: w}
	authorize := authorizer.AuthorizerFunc(func(ctx context.Context, a authorizer.Attributes) (authorizer.Decision, string, error) {
		asked := filters.RequestOf(a)
		var may bool
		if may, err = p.Decider.Allowed(ctx, requester, asked); !may {
			// The filter would report our failure to ask as the caller's lack of a right.
			gate.held = err != nil
			return authorizer.DecisionNoOpinion, "", nil
		}
		x.impersonations = append(x.impersonations, asked)
		return authorizer.DecisionAllow, "", nil
	})
	impersonation.WithImpersonation(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		x.user, allowed = request.UserFrom(r.Context())
	}), authorize, scheme.Codecs).ServeHTTP(gate, x.WithContext(request.WithUser(x.Context(), x.login.Info)))
	return allowed, err
}

// heldWriter discards an answer once it is held.
type heldWriter struct {
	http.ResponseWriter
	held bool
}

func (w *heldWriter) WriteHeader(code int) {
	if !w.held {
		w.ResponseWriter.WriteHeader(code)
	}
}

func (w *heldWriter) Write(data []byte) (int, error) {
	if w.held {
		return len(data), nil
	}
	return w.ResponseWriter.Write(data)
}

func (f GroupFilter) apply(groups []string) []string {
	if f.Ignored == nil && f.Keep == nil {
		return groups
	}
	return slices.DeleteFunc(slices.Clone(groups), func(group string) bool {
		// The API server would add this one back, and our reviews must see what it sees.
		return group != user.AllAuthenticated && (slices.Contains(f.Ignored, group) || f.Keep != nil && !f.Keep.MatchString(group))
	})
}

func forbidden(x *exchange, reason error) error {
	return apierrors.NewForbidden(x.attributes().GroupResource(), x.info.Name, reason)
}

var errImpersonationRevoked = errors.New("the right to impersonate this user has been withdrawn")
