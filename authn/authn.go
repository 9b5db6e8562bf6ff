package authn

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	utilerrors "k8s.io/apimachinery/pkg/util/errors"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apiserver/pkg/authentication/authenticator"
	"k8s.io/apiserver/pkg/authentication/user"

	"github.com/tenantgate/tenantgate/internal/upstream"
)

// Credential is what a user authenticated with.
type Credential struct {
	// Token is set when the cluster itself accepts it, so that it can be forwarded as it is.
	Token string `json:"-"`
	// Recheck fails once the credential has expired or been revoked. An open watch calls it all the time.
	Recheck func(context.Context) error `json:"-"`
}

// String keeps the token out of logs.
func (Credential) String() string { return "a credential" }

// credentialedUser is how an Authenticator's credential passes through the interface of k8s.io/apiserver.
type credentialedUser struct {
	user.Info
	Credential
}

// Authenticate returns a nil user for a request with no credential, and a 401 Status for one that is no good.
// An error of the authenticator that carries a Status is returned as that.
//
// A user from any authenticator but this package's may have no system: name or group, and is put in
// system:authenticated. To recheck that user, the authenticator is given the request's headers again, at most every
// nine seconds.
func Authenticate(a authenticator.Request, r *http.Request) (user.Info, Credential, error) {
	var original *http.Request
	if _, ours := a.(*Authenticator); !ours {
		// Authenticators take their credential out of the request.
		original = r.Clone(context.WithoutCancel(r.Context()))
	}
	u, err := authenticate(a, r)
	if l, ours := u.(*credentialedUser); ours {
		return l.Info, l.Credential, nil
	}
	if u == nil {
		return nil, Credential{}, err
	}
	checked := time.Now()
	return u, Credential{Recheck: func(ctx context.Context) error {
		if time.Since(checked) < acceptedTTL {
			return nil
		}
		again, err := authenticate(a, original.Clone(ctx))
		if again == nil {
			return cmp.Or(err, unauthorized(nil))
		}
		checked = time.Now()
		return sameUser(u, again)
	}}, nil
}

func authenticate(a authenticator.Request, r *http.Request) (user.Info, error) {
	response, ok, err := a.AuthenticateRequest(r)
	if ok {
		if l, ours := response.User.(*credentialedUser); ours {
			return l, nil
		}
		var u user.Info
		u, err = vouch(response.User, false)
		if err == nil {
			return u, nil
		}
	}
	// The token cache reports a request that has ended like a token that is no good.
	if err == nil || r.Context().Err() != nil {
		return nil, r.Context().Err()
	}
	// The library's union hides its parts from errors.As.
	if union, ok := errors.AsType[utilerrors.Aggregate](err); ok {
		err = errors.Join(utilerrors.Flatten(union).Errors()...)
	}
	if status, ok := errors.AsType[*apierrors.StatusError](err); ok {
		return nil, status
	}
	return nil, unauthorized(err)
}

// unauthorized tells the client no more than the API server would, and keeps the cause for the log.
func unauthorized(cause error) error {
	return errors.Join(apierrors.NewUnauthorized("Unauthorized"), cause)
}

func sameUser(a, b user.Info) error {
	if a.GetName() == b.GetName() && a.GetUID() == b.GetUID() &&
		sets.New(a.GetGroups()...).Equal(sets.New(b.GetGroups()...)) {
		return nil
	}
	return apierrors.NewResourceExpired("the token now stands for another user or other groups. List again")
}

// vouch checks an identity that the proxy verified itself, and adds the group of all authenticated users.
// Only the cluster's own authorities may hand out system names.
func vouch(u user.Info, clusterTrusts bool) (user.Info, error) {
	groups := slices.DeleteFunc(slices.Clone(u.GetGroups()), func(group string) bool {
		return group == user.AllAuthenticated
	})
	for _, name := range append([]string{u.GetName()}, groups...) {
		if !clusterTrusts && strings.HasPrefix(name, "system:") {
			return nil, fmt.Errorf("%q is a system name, which only the cluster's own credentials may carry", name)
		}
	}
	vouched := upstream.WithGroups(u, append(groups, user.AllAuthenticated))
	return vouched, upstream.Impersonable(vouched)
}
