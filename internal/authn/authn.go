// Package authn finds out who sent a request.
package authn

import (
	"context"
	"errors"
	"net/http"
	"net/netip"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apiserver/pkg/authentication/authenticator"
	"k8s.io/apiserver/pkg/authentication/request/bearertoken"
	"k8s.io/apiserver/pkg/authentication/request/websocket"
	x509request "k8s.io/apiserver/pkg/authentication/request/x509"
	"k8s.io/apiserver/pkg/authentication/user"
	authenticationv1 "k8s.io/client-go/kubernetes/typed/authentication/v1"
)

// Login is an authenticated user, and how they proved it.
type Login struct {
	user.Info
	// Token is set when the cluster itself accepts it, so that it can be forwarded as it is.
	Token string
	// Anonymous is true for a request with no credential. Whether that is allowed is for the cluster to say.
	Anonymous bool
	// Recheck fails once the credential has expired or been revoked.
	Recheck func(context.Context) error
}

// Config says which credentials to accept.
type Config struct {
	TokenReviews authenticationv1.TokenReviewInterface
	// Issuers verify tokens that the cluster does not accept.
	Issuers []Issuer
	// ClusterCA is what the API server trusts for client certificates, and ClientCA what we trust.
	ClusterCA *ClusterCA
	ClientCA  x509request.VerifyOptionFunc
	// TrustedProxies may pass on a client's certificate in the header CertificateHeader.
	TrustedProxies    []netip.Prefix
	CertificateHeader string
	NewTokens         NewTokenLimits
}

// Authenticator tries each kind of credential in the API server's order.
type Authenticator struct {
	tokens       *tokens
	strangers    *strangers
	certificates *certificates
}

// New does no I/O.
func New(config Config) *Authenticator {
	return &Authenticator{newTokens(config), newStrangers(config.NewTokens), newCertificates(config)}
}

// Authenticate fails with 401 for a credential that is no good, with 429 when the client's address sends
// too many new tokens, and with a 5xx when it could not tell.
func (a *Authenticator) Authenticate(r *http.Request, address string) (*Login, error) {
	var failures error
	tokens := a.strangers.guard(address, a.tokens.authenticate)
	for _, method := range []authenticator.Request{
		authenticator.RequestFunc(a.certificates.forwarded),
		authenticator.RequestFunc(a.certificates.presented),
		bearertoken.New(tokens),
		websocket.NewProtocolAuthenticator(tokens),
	} {
		response, ok, err := method.AuthenticateRequest(r)
		if ok {
			if login, isLogin := response.User.(*Login); isLogin {
				return login, nil
			}
		}
		failures = errors.Join(failures, err)
	}
	if failures == nil {
		return &Login{Info: &user.DefaultInfo{Name: user.Anonymous, Groups: []string{user.AllUnauthenticated}}, Anonymous: true}, nil
	}
	// The token cache reports a request that has ended like a token that is no good.
	if err := r.Context().Err(); err != nil {
		return nil, err
	}
	if status, ok := errors.AsType[*apierrors.StatusError](failures); ok {
		return nil, status
	}
	return nil, unauthorized(failures)
}

// unauthorized tells the client no more than the API server would, and keeps the cause for the log.
func unauthorized(cause error) error {
	return errors.Join(apierrors.NewUnauthorized("Unauthorized"), cause)
}
