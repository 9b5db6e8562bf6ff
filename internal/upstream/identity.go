package upstream

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"unicode"

	authenticationv1 "k8s.io/api/authentication/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"
	"k8s.io/apiserver/pkg/authentication/user"
)

// ReservedPrefix starts the groups that only the proxy may add to an identity.
const ReservedPrefix = "system:tenantgate:"

// Group is a reserved group. The chart binds each to one right, which the proxy grants for one request.
type Group string

// The reserved groups.
const (
	// ReadTenancy may read namespaces, nodes and tenants.
	ReadTenancy Group = ReservedPrefix + "read-tenancy"
	// ReadAll may read everything. Requests that carry it never name a subresource.
	ReadAll Group = ReservedPrefix + "read-all"
	// UpdateNodes may update and patch nodes.
	UpdateNodes Group = ReservedPrefix + "update-nodes"
	// DeleteNodes may delete nodes.
	DeleteNodes Group = ReservedPrefix + "delete-nodes"
	// RemoveFinalizers may update and patch everything. Requests that carry it are dry runs, or patches of the proxy's
	// own making.
	RemoveFinalizers Group = ReservedPrefix + "remove-finalizers"
	// DryRun has no right. It tells the admission webhook for nodes that a dry run is the node guard's own.
	DryRun Group = ReservedPrefix + "trial"
)

// ReaderOf returns the least of the reserved groups that can read a resource.
func ReaderOf(resource schema.GroupResource) []Group {
	if slices.Contains([]string{"namespaces", "nodes", "tenants.capsule.clastix.io"}, resource.String()) {
		return []Group{ReadTenancy}
	}
	return []Group{ReadAll}
}

// Credentials tell the API server whom a request is for. The zero value is anonymous.
type Credentials struct {
	// Token is the caller's own, if the cluster accepts it, and As is whom its holder asked to impersonate.
	Token string
	As    user.Info
	// User is whom the proxy's own credential impersonates: where there is no token, and to grant a right.
	User user.Info
	// Header goes on every request, for the API server's audit log.
	Header http.Header
}

// Impersonates reports whether the caller's own requests name them in headers.
func (c Credentials) Impersonates() bool { return c.User != nil && (c.Token == "" || c.As != nil) }

type credentialsKey struct{}

// WithCredentials returns a context in which a Client acts for a caller.
func WithCredentials(ctx context.Context, credentials Credentials) context.Context {
	return context.WithValue(ctx, credentialsKey{}, credentials)
}

// CredentialsFrom returns the credentials that WithCredentials put into a context.
func CredentialsFrom(ctx context.Context) Credentials {
	credentials, _ := ctx.Value(credentialsKey{}).(Credentials)
	return credentials
}

// AsSharedReader returns a context for reads that are no one caller's. Its user has only the rights that a request
// grants.
func AsSharedReader(ctx context.Context) context.Context {
	return WithCredentials(ctx, Credentials{User: &user.DefaultInfo{Name: ReservedPrefix + "shared-watch"}})
}

// withGrant returns the credentials of the caller plus reserved groups.
func (c Credentials) withGrant(granted []Group) Credentials {
	if len(granted) == 0 || c.User == nil {
		return c
	}
	groups := slices.DeleteFunc(slices.Clone(c.User.GetGroups()), func(group string) bool {
		return group == user.AllAuthenticated
	})
	// The API server authorizes the impersonation of each group, and only admission needs them all. A read keeps
	// the groups of a service account, by which priority and fairness gives it a level.
	if granted[0] == ReadTenancy || granted[0] == ReadAll {
		groups = slices.DeleteFunc(groups, func(group string) bool { return !isAccountGroup(c.User, group) })
	}
	for _, group := range granted {
		groups = append(groups, string(group))
	}
	return Credentials{User: WithGroups(c.User, groups), Header: c.Header}
}

// isAccountGroup reports whether a user is in a group by being a service account.
func isAccountGroup(u user.Info, group string) bool {
	namespace, _, err := serviceaccount.SplitUsername(u.GetName())
	return err == nil && slices.Contains(serviceaccount.MakeGroupNames(namespace), group)
}

// WithGroups returns the same user in other groups.
func WithGroups(u user.Info, groups []string) user.Info {
	return &user.DefaultInfo{Name: u.GetName(), UID: u.GetUID(), Groups: groups, Extra: u.GetExtra()}
}

// Impersonable fails for an identity that would not reach the API server unchanged in headers.
// HTTP trims the space from " system:masters", for one.
func Impersonable(u user.Info) error {
	if u.GetName() == "" {
		return errors.New("the user has no name")
	}
	extras := slices.Concat(slices.Collect(maps.Values(u.GetExtra()))...)
	for _, text := range slices.Concat([]string{u.GetName(), u.GetUID()}, u.GetGroups(), extras) {
		if text != strings.TrimSpace(text) || strings.ContainsFunc(text, unicode.IsControl) {
			return fmt.Errorf("%q has a control character or outer space, and cannot be sent in a header", text)
		}
	}
	return nil
}

// UserFrom converts the user of a review.
func UserFrom(info authenticationv1.UserInfo) user.Info {
	u := &user.DefaultInfo{Name: info.Username, UID: info.UID, Groups: info.Groups, Extra: map[string][]string{}}
	for key, values := range info.Extra {
		u.Extra[key] = values
	}
	return u
}
