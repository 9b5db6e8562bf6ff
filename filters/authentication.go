package filters

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"

	authenticationv1 "k8s.io/api/authentication/v1"
	"k8s.io/apiserver/pkg/authentication/authenticator"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/endpoints/request"

	"github.com/tenantgate/tenantgate/authn"
	"github.com/tenantgate/tenantgate/internal/serving"
	"github.com/tenantgate/tenantgate/internal/upstream"
)

// WithAuthentication finds out who sent a request, by authn.Authenticate. One with no credential goes on as
// system:anonymous, since the API server knows whether to take it.
func WithAuthentication(next http.Handler, a authenticator.Request) http.Handler {
	return filter(func(w http.ResponseWriter, r *http.Request) error {
		u, credential, err := authn.Authenticate(a, r)
		if err != nil {
			return err
		}
		ctx := r.Context()
		if u == nil {
			u = &user.DefaultInfo{Name: user.Anonymous, Groups: []string{user.AllUnauthenticated}}
		} else {
			serving.Authenticated(ctx)
			ctx = withCredential(ctx, credential)
		}
		entryOf(r).user = u.GetName()
		for _, group := range slices.Concat(u.GetGroups(), r.Header.Values(authenticationv1.ImpersonateGroupHeader)) {
			if strings.HasPrefix(group, upstream.ReservedPrefix) {
				return forbidden(r, fmt.Errorf("the group %q is reserved for tenantgate's own use", group))
			}
		}
		next.ServeHTTP(w, r.WithContext(request.WithUser(ctx, u)))
		return nil
	})
}

type credentialKey struct{}

func withCredential(ctx context.Context, credential authn.Credential) context.Context {
	return context.WithValue(ctx, credentialKey{}, credential)
}

// callerOf returns who sent a request, and with which credential. The user of an anonymous request is nil.
func callerOf(r *http.Request) (user.Info, authn.Credential) {
	credential, ok := r.Context().Value(credentialKey{}).(authn.Credential)
	if !ok {
		return nil, credential
	}
	u, _ := request.UserFrom(r.Context())
	return u, credential
}
