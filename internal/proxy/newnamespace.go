package proxy

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/tenantgate/tenantgate/internal/filters"
	"github.com/tenantgate/tenantgate/internal/tenancy"
	"github.com/tenantgate/tenantgate/internal/upstream"
	"github.com/tenantgate/tenantgate/internal/views"
)

// usableWait bounds how long the answer to a new namespace is held back. Load balancers commonly wait for 30 seconds.
const usableWait = 25 * time.Second

func mayCreateNamespace(x *exchange) bool {
	asked := x.attributes()
	return asked.GroupVersionResource == tenancy.Namespaces && (asked.Verb == "create" || asked.Verb == "patch") &&
		len(x.caller.Owned) > 0 && !x.URL.Query().Has("dryRun")
}

// awaitNamespace holds a 201 until the owner's rights in the namespace work, since tools write into it at once.
// The namespace exists either way, so running out of time only adds a warning.
func (p *proxy) awaitNamespace(x *exchange, response *http.Response) error {
	if response.StatusCode != http.StatusCreated {
		return nil
	}
	body, err := io.ReadAll(response.Body)
	if _ = response.Body.Close(); err != nil {
		return upstream.BadGateway(err)
	}
	response.Body = io.NopCloser(bytes.NewReader(body))
	var namespace corev1.Namespace
	_ = runtime.DecodeInto(scheme.Codecs.UniversalDeserializer(), body, &namespace)
	tenant := x.caller.Snapshot.Tenant(namespace.Labels[tenancy.TenantLabel])
	if tenant == nil {
		return nil
	}
	ctx, cancel := context.WithDeadline(x.Context(), usableDeadline(x))
	defer cancel()
	defer context.AfterFunc(p.Draining, cancel)()
	var roles []string
	for _, owner := range x.caller.Entries(tenant) {
		roles = append(roles, owner.ClusterRoles...)
	}
	_, _ = p.Store.Await(ctx, func(snapshot *tenancy.Snapshot) bool {
		who := x.caller.At(snapshot)
		return snapshot.HasNamespace(namespace.Name) && !slices.ContainsFunc(roles, func(role string) bool { return !who.BoundTo(namespace.Name, role) })
	})
	// The API server's authorizer has a cache of its own, which may be behind ours.
	for _, role := range roles {
		if right, ok := p.firstRight(ctx, x, role); ok {
			right.Namespace = namespace.Name
			_ = wait.PollUntilContextCancel(ctx, 10*time.Millisecond, true, func(ctx context.Context) (bool, error) {
				return p.Decider.Ask(ctx, x.caller.Acting, right)
			})
		}
	}
	if ctx.Err() != nil {
		warning, _ := utilnet.NewWarningHeader(299, "", fmt.Sprintf(
			"namespace %q was created, but your RoleBindings are not there yet. If a request in it is forbidden, try again in a moment", namespace.Name))
		response.Header.Add("Warning", warning)
	}
	return nil
}

// usableDeadline leaves time to answer before the client's timeout, and before ours.
func usableDeadline(x *exchange) time.Time {
	limit := usableWait
	if timeout, err := time.ParseDuration(x.URL.Query().Get("timeout")); err == nil && timeout > 0 {
		limit = min(limit, timeout/4*3)
	}
	if deadline, ok := x.Context().Deadline(); ok {
		limit = min(limit, time.Until(deadline)/4*3)
	}
	return time.Now().Add(limit)
}

// firstRight returns one thing that a ClusterRole allows.
func (p *proxy) firstRight(ctx context.Context, x *exchange, name string) (filters.Request, bool) {
	if !(filters.Request{Name: name}).NamesObject() {
		return filters.Request{}, false
	}
	response, err := p.Client.Do(ctx, upstream.Request{
		Path: views.Path(rbacv1.SchemeGroupVersion.WithResource("clusterroles"), "", name), Header: x.composedHeader(), As: upstream.SharedReader(),
	})
	if err != nil {
		return filters.Request{}, false
	}
	defer response.Body.Close()
	var role rbacv1.ClusterRole
	_ = json.NewDecoder(response.Body).Decode(&role)
	for _, rule := range role.Rules {
		if len(rule.Verbs) > 0 && len(rule.APIGroups) > 0 && len(rule.Resources) > 0 && len(rule.ResourceNames) == 0 {
			return filters.Request{
				Verb: rule.Verbs[0], GroupVersionResource: schema.GroupVersionResource{Group: rule.APIGroups[0], Resource: rule.Resources[0]},
			}, true
		}
	}
	return filters.Request{}, false
}
