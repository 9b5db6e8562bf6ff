package history

import (
	"context"
	"fmt"
	"math"
	"net/url"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/storage"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/utils/ptr"

	"github.com/tenantgate/tenantgate/internal/apis"
	"github.com/tenantgate/tenantgate/internal/decision"
	"github.com/tenantgate/tenantgate/internal/upstream"
)

// AdmitForwarded keeps a request in one namespace, which the API server is to answer, from reading a version from
// before the namespace had its present tenant. It fails for such a request, or else returns the URL to forward.
func (h *History) AdmitForwarded(ctx context.Context, decided decision.Decision, u *url.URL) (*url.URL, error) {
	// The answer to a deletecollection is a list too.
	if decided.Namespace == "" ||
		decided.Verb != "list" && decided.Verb != "watch" && decided.Verb != "deletecollection" {
		return u, nil
	}
	var options metav1.ListOptions
	if err := scheme.ParameterCodec.DecodeParameters(u.Query(), apis.Namespaces.GroupVersion(), &options); err != nil {
		return nil, apierrors.NewBadRequest(err.Error())
	}
	if pinned := pinnedVersion(decided.Verb, options); pinned != 0 {
		return u, h.admitPinned(ctx, decided, pinned)
	}
	if decided.Access == nil || !takesCachedList(decided.Verb, options) {
		return u, nil
	}
	attached := decided.Access.Snapshot.AttachedVersion(decided.Namespace)
	if uint64(upstream.ParseVersion(options.ResourceVersion)) >= attached {
		return u, nil
	}
	// The API server's cache of a quiet resource may stand at a version from before the namespace. An informer would be
	// refused its watch from there, and get the same version with each new list. The latest version serves its request
	// too.
	query := u.Query()
	query.Del("resourceVersion")
	if decided.Verb != "watch" {
		query.Del("resourceVersionMatch")
	}
	latest := *u
	latest.RawQuery = query.Encode()
	return &latest, nil
}

// pinnedVersion returns the version that a request reads, or watches from. It returns zero if a later one would do.
func pinnedVersion(verb string, options metav1.ListOptions) upstream.Version {
	asked := upstream.ParseVersion(options.ResourceVersion)
	switch {
	case verb == "watch" && ptr.Deref(options.SendInitialEvents, false):
		return 0
	case verb == "watch":
		return asked
	case options.Continue != "":
		// A token that does not decode is an aggregated API's own, or will be refused. A negative version stands for
		// the latest.
		_, version, _ := storage.DecodeContinue(options.Continue, "")
		if version < 0 {
			return 0
		}
		return upstream.Version(version)
	case verb == "deletecollection" || ListsExactly(options.ResourceVersionMatch, options.Limit):
		// The API server gives a deletecollection a limit of its own.
		return asked
	}
	return 0
}

// ListsExactly reports whether a list is of just the resourceVersion that it names, and not of any later one.
func ListsExactly(match metav1.ResourceVersionMatch, limit int64) bool {
	return match == metav1.ResourceVersionMatchExact || match == "" && limit > 0
}

// takesCachedList reports whether a request that is not pinned lets the API server list from its cache, however far
// that is behind.
func takesCachedList(verb string, options metav1.ListOptions) bool {
	if options.ResourceVersion == "" || upstream.IsOpaque(options.ResourceVersion) {
		return false
	}
	if verb == "watch" {
		return ptr.Deref(options.SendInitialEvents, false)
	}
	return options.Continue == "" && options.ResourceVersionMatch != metav1.ResourceVersionMatchExact
}

// admitPinned fails for a resourceVersion from before the namespace had its present tenant.
func (h *History) admitPinned(ctx context.Context, decided decision.Decision, pinned upstream.Version) error {
	who := decided.Access
	if who == nil {
		// Either the replica is not ready, or the caller is anonymous, whom a tenant can name in a RoleBinding too.
		snapshot, err := h.store.Snapshot()
		if err != nil {
			return err
		}
		who = snapshot.UserAccess(&user.DefaultInfo{Name: user.Anonymous, Groups: []string{user.AllUnauthenticated}})
		decided.Access = who
	}
	attached := uint64(math.MaxUint64)
	if who.Snapshot.HasNamespace(decided.Namespace) {
		attached = who.Snapshot.AttachedVersion(decided.Namespace)
	}
	if uint64(pinned) >= attached {
		return nil
	}
	// A cluster-wide right does not come from any tenant.
	everywhere := decided.Request
	everywhere.Namespace = ""
	if allowed, err := h.authorizer.Allowed(ctx, who, everywhere); allowed || err != nil {
		return err
	}
	allowed, err := h.authorizer.Allowed(ctx, who, decided.Request)
	if err != nil {
		return err
	}
	if !allowed {
		return errNoRight(decided)
	}
	line, err := h.timelines.of(ctx, decided.GroupVersionResource)
	if err != nil || !line.main {
		return err
	}
	return errFormerTenant()
}

// errNoRight is RBAC's refusal. The API server is not asked for it, since the right might arrive before the request
// does.
func errNoRight(d decision.Decision) error {
	return apierrors.NewForbidden(d.GroupResource(), d.Name, fmt.Errorf( //nolint:staticcheck // RBAC's words.
		"User %q cannot %s resource %q in API group %q in the namespace %q",
		d.Access.User.GetName(), d.Verb, d.Resource, d.Group, d.Namespace))
}
