package filters

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"

	authenticationv1 "k8s.io/api/authentication/v1"
	auditv1 "k8s.io/apiserver/pkg/apis/audit/v1"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/authorization/authorizer"
	"k8s.io/apiserver/pkg/endpoints/filters/impersonation"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/tenantgate/tenantgate/authn"
	"github.com/tenantgate/tenantgate/internal/policy"
	"github.com/tenantgate/tenantgate/internal/upstream"
)

// WithImpersonation settles whom a request is for, as for kubectl's --as, and how the API server will be told.
func WithImpersonation(next http.Handler, cluster *Cluster) http.Handler {
	return filter(func(w http.ResponseWriter, r *http.Request) error {
		ctx, info := r.Context(), infoOf(r)
		if _, ok := request.UserFrom(ctx); !ok {
			return errors.New("filters.WithAuthentication must come before WithImpersonation")
		}
		u, credential := loginOf(r)
		// With these, the API server's audit log names the client, under the ID that ours uses.
		sent := upstream.Credentials{Token: credential.Token, Header: http.Header{
			http.CanonicalHeaderKey(auditv1.HeaderAuditID): {info.auditID}, "X-Forwarded-For": {info.forwardedFor}, "User-Agent": {r.UserAgent()},
		}}
		if u != nil && impersonates(r.Header) {
			askedGroups, i := r.Header.Values(authenticationv1.ImpersonateGroupHeader), &impersonator{cluster: cluster, user: u, credential: credential}
			var err error
			if u, err = i.impersonate(w, r); u == nil {
				return err
			}
			// A token's holder asks for just what they asked us. The API server adds the implied groups.
			if len(i.rights) > 0 {
				sent.As = cluster.acting(upstream.WithGroups(u, askedGroups))
				entryOf(r).user, entryOf(r).impersonator = u.GetName(), i.user.GetName()
			}
			ctx = withCredential(request.WithUser(ctx, u), authn.Credential{Token: credential.Token, Recheck: func(ctx context.Context) error {
				return cmp.Or(credential.Recheck(ctx), i.recheck(r.WithContext(ctx)))
			}})
		}
		// An anonymous request goes on as it came.
		if u != nil {
			if sent.User = cluster.acting(u); sent.Impersonates() {
				if err := upstream.Impersonable(u); err != nil {
					return forbidden(r, err)
				}
			}
		}
		next.ServeHTTP(w, r.WithContext(upstream.WithCredentials(ctx, sent)))
		return nil
	})
}

func impersonates(header http.Header) bool {
	for name := range header {
		if strings.HasPrefix(name, "Impersonate-") {
			return true
		}
	}
	return false
}

// acting leaves out the groups that are not to be impersonated.
func (c *Cluster) acting(u user.Info) user.Info {
	ignored, keep := c.options.IgnoredImpersonationGroups, c.options.ImpersonationGroupPattern
	if ignored == nil && keep == nil {
		return u
	}
	return upstream.WithGroups(u, slices.DeleteFunc(slices.Clone(u.GetGroups()), func(group string) bool {
		// The API server would add this one back, and our reviews must see what it sees.
		return group != user.AllAuthenticated && (slices.Contains(ignored, group) || keep != nil && !keep.MatchString(group))
	}))
}

// impersonator is a login that acts as someone else, by some rights.
type impersonator struct {
	cluster    *Cluster
	user       user.Info
	credential authn.Credential
	rights     []policy.Request
}

func (i *impersonator) allowed(ctx context.Context, right policy.Request) (bool, error) {
	snapshot, err := i.cluster.store.Snapshot()
	if err != nil {
		return false, err
	}
	who := snapshot.UserAccess(i.user)
	if i.credential.Token == "" {
		who.Acting = i.cluster.acting(i.user)
	}
	return i.cluster.decider.Allowed(ctx, who, right)
}

// impersonate runs the API server's own filter. With no user and no error, that has answered.
func (i *impersonator) impersonate(w http.ResponseWriter, r *http.Request) (u user.Info, err error) {
	held := &heldWriter{ResponseWriter: w}
	authorize := authorizer.AuthorizerFunc(func(ctx context.Context, a authorizer.Attributes) (authorizer.Decision, string, error) {
		var allowed bool
		if allowed, err = i.allowed(ctx, policy.RequestOf(a)); !allowed {
			// The filter would report our failure to ask as the caller's lack of a right.
			held.held = err != nil
			return authorizer.DecisionNoOpinion, "", nil
		}
		i.rights = append(i.rights, policy.RequestOf(a))
		return authorizer.DecisionAllow, "", nil
	})
	impersonation.WithImpersonation(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		u, _ = request.UserFrom(r.Context())
	}), authorize, scheme.Codecs).ServeHTTP(held, r)
	return u, err
}

func (i *impersonator) recheck(r *http.Request) error {
	for _, right := range i.rights {
		if allowed, err := i.allowed(r.Context(), right); !allowed {
			return cmp.Or(err, forbidden(r, errors.New("the right to impersonate this user has been withdrawn")))
		}
	}
	return nil
}
