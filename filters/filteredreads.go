package filters

import (
	"errors"
	"net/http"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/tenantgate/tenantgate/filters/internal/reads"
	"github.com/tenantgate/tenantgate/internal/access"
	"github.com/tenantgate/tenantgate/internal/policy"
)

// WithFilteredReads answers a get, list or watch with the caller's part of a kind, where that was decided.
func WithFilteredReads(next http.Handler, cluster *Cluster) http.Handler {
	return filter(func(w http.ResponseWriter, r *http.Request) error {
		switch decision := decisionOf(r); decision.Action {
		case policy.Filter:
			return cluster.read(w, r, *decision)
		case policy.Absent:
			return cluster.inAbsent(w, r, next)
		default:
			next.ServeHTTP(w, r)
			return nil
		}
	})
}

func (c *Cluster) read(w http.ResponseWriter, r *http.Request, decision policy.Decision) error {
	_, credential := loginOf(r)
	err := c.reads.Serve(w, r, reads.Read{Decision: decision, Watch: c.decider.Watch(c.store, decision), Reauthenticate: credential.Recheck, Usage: usageOf(r)})
	if event, ok := errors.AsType[reads.ErrorEvent](err); ok {
		entryOf(r).ended(event.StatusError)
		return nil
	}
	return err
}

// inAbsent answers in a namespace that does not exist as a cluster of the caller's own would.
// Tools look before they create a namespace, and give up on a 403.
func (c *Cluster) inAbsent(w http.ResponseWriter, r *http.Request, next http.Handler) error {
	held := &heldWriter{ResponseWriter: w}
	next.ServeHTTP(held, modifyResponse(r, func(response *http.Response) error {
		if held.held = response.StatusCode == http.StatusForbidden; held.held {
			clear(response.Header)
		}
		return nil
	}))
	decision := *decisionOf(r)
	switch {
	case !held.held:
		return nil
	case decision.Verb == "get" || decision.Verb == "delete":
		return apierrors.NewNotFound(decision.GroupResource(), decision.Name)
	case decision.Verb != "list":
		return apierrors.NewNotFound(access.Namespaces.GroupResource(), decision.Namespace)
	}
	decision.Scope = policy.Scope{Resource: decision.GroupVersionResource, AllNamespaces: true}
	return c.read(w, r, decision)
}
