package filters

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/tenantgate/tenantgate/internal/apis"
	"github.com/tenantgate/tenantgate/internal/authz"
	"github.com/tenantgate/tenantgate/internal/codec"
	"github.com/tenantgate/tenantgate/internal/guard"
	"github.com/tenantgate/tenantgate/internal/keyed"
	"github.com/tenantgate/tenantgate/internal/upstream"
	"github.com/tenantgate/tenantgate/tenancy"
)

// usableWait bounds how long the answer to a new namespace is held back. Load balancers commonly wait for 30 seconds.
const usableWait = 25 * time.Second

// WithNamespaceWait holds back the 201 for an owner's new namespace until their rights in it work, since tools write
// into it at once. It also lets an owner create one by server-side apply, for which RBAC asks a right that only comes
// with the namespace. The wait ends early once the draining context does.
func WithNamespaceWait(
	next http.Handler, client *upstream.Client, store *tenancy.Store, authorizer *authz.Authorizer,
	draining context.Context,
) http.Handler {
	namespaces := newNamespaces{
		client: client, store: store, authorizer: authorizer, draining: draining, decoding: &keyed.Semaphore{Size: 1},
	}
	return filter(func(w http.ResponseWriter, r *http.Request) error {
		decided := decisionOf(r)
		mayCreate := decided.GroupVersionResource == apis.Namespaces &&
			(decided.Verb == "create" || decided.Verb == "patch")
		if !mayCreate || decided.Access == nil || len(decided.Access.Owned) == 0 {
			next.ServeHTTP(w, r)
			return nil
		}
		if appliesNewNamespace(r) {
			return namespaces.apply(w, r, next)
		}
		if !r.URL.Query().Has("dryRun") {
			r.Header.Del("Accept-Encoding")
			r = modifyResponse(r, func(response *http.Response) error {
				_, _, err := namespaces.await(r, response)
				return err
			})
		}
		next.ServeHTTP(w, r)
		return nil
	})
}

// newNamespaces sees a new namespace through to the point where its owner can use it.
type newNamespaces struct {
	client     *upstream.Client
	store      *tenancy.Store
	authorizer *authz.Authorizer
	draining   context.Context //nolint:containedctx // A lifetime, not a request's.
	// decoding lets each tenant have one configuration to apply decoded at a time, since that takes much memory.
	decoding *keyed.Semaphore
}

// await waits until the caller's rights work in the namespace that a response has created, and returns that namespace.
// If they do not, it only adds a warning, since the namespace exists either way.
func (n newNamespaces) await(
	r *http.Request, response *http.Response,
) (namespace *corev1.Namespace, usable bool, err error) {
	caller := decisionOf(r).Access
	if response.StatusCode != http.StatusCreated {
		return nil, false, nil
	}
	body, err := upstream.ReadBody(response)
	if err != nil {
		return nil, false, err
	}
	response.Body = io.NopCloser(bytes.NewReader(body))
	namespace = &corev1.Namespace{}
	if codec.CheckSize(body, codec.MaxTokensInParallel) == nil {
		_ = runtime.DecodeInto(scheme.Codecs.UniversalDeserializer(), body, namespace)
	}
	tenant := caller.Snapshot.Tenant(namespace.Labels[apis.TenantLabel])
	if tenant == nil {
		return namespace, false, nil
	}
	ctx, cancel := context.WithDeadline(r.Context(), usableDeadline(r))
	defer cancel()
	defer context.AfterFunc(n.draining, cancel)()
	var roles []string
	for _, owner := range caller.OwnerEntries(tenant) {
		roles = append(roles, owner.ClusterRoles...)
	}
	_, _ = n.store.Await(ctx, func(snapshot *tenancy.Snapshot) bool {
		who := caller.At(snapshot)
		return snapshot.HasNamespace(namespace.Name) && !slices.ContainsFunc(roles, func(role string) bool {
			return !who.BoundTo(namespace.Name, role)
		})
	})
	// The API server's authorizer has a cache of its own, which may be behind ours.
	for _, role := range roles {
		if right, ok := firstRight(caller.Snapshot.ClusterRoleRules(role)); ok {
			right.Namespace = namespace.Name
			_ = wait.PollUntilContextCancel(ctx, 10*time.Millisecond, true, func(ctx context.Context) (bool, error) {
				return n.authorizer.Ask(ctx, caller.Acting, right)
			})
		}
	}
	if ctx.Err() != nil {
		text := fmt.Sprintf(
			"namespace %q was created, but your RoleBindings are not there yet. If a request in it is forbidden, try again in a moment", namespace.Name)
		if metav1.HasAnnotation(namespace.ObjectMeta, guard.AwaitingQuota) {
			text += ". If it stays so, others took the last of the quota: kubectl describe tenant " + tenant.Name
		}
		warning, _ := utilnet.NewWarningHeader(299, "", text)
		response.Header.Add("Warning", warning)
	}
	return namespace, ctx.Err() == nil, nil
}

// usableDeadline leaves time to answer before the client's timeout, and before ours.
func usableDeadline(r *http.Request) time.Time {
	limit := usableWait
	if timeout, err := time.ParseDuration(r.URL.Query().Get("timeout")); err == nil && timeout > 0 {
		limit = min(limit, timeout/4*3)
	}
	if deadline, ok := r.Context().Deadline(); ok {
		limit = min(limit, time.Until(deadline)/4*3)
	}
	return time.Now().Add(limit)
}

// firstRight returns one thing that some rules allow.
func firstRight(rules []rbacv1.PolicyRule) (authz.Request, bool) {
	for _, rule := range rules {
		if len(rule.Verbs) > 0 && len(rule.APIGroups) > 0 && len(rule.Resources) > 0 && len(rule.ResourceNames) == 0 {
			return authz.Request{
				Verb:                 rule.Verbs[0],
				GroupVersionResource: schema.GroupVersionResource{Group: rule.APIGroups[0], Resource: rule.Resources[0]},
			}, true
		}
	}
	return authz.Request{}, false
}
