package filters

import (
	"cmp"
	"errors"
	"net/http"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/tenantgate/tenantgate/internal/decision"
	"github.com/tenantgate/tenantgate/internal/guardedwrite"
	"github.com/tenantgate/tenantgate/internal/keyed"
	"github.com/tenantgate/tenantgate/internal/upstream"
	"github.com/tenantgate/tenantgate/tenancy"
)

// parallelGuardedWrites is how many of one tenant's guarded writes are worked on at a time. Each holds a few decoded
// objects, which a tenant can make large.
const parallelGuardedWrites = 8

// WithGuardedWrites makes a write whose outcome a guard must accept first. That is a tenant's write to a node, or an
// owner's removal of a finalizer in a namespace that is being deleted.
func WithGuardedWrites(
	next http.Handler, writer *guardedwrite.Writer, store tenancy.Source, decider decision.Decider,
	labelsOf decision.LabelReader,
) http.Handler {
	writing := &keyed.Semaphore{Size: parallelGuardedWrites}
	return filter(func(w http.ResponseWriter, r *http.Request) error {
		decided := decisionOf(r)
		if !isGuardedWrite(decided) {
			next.ServeHTTP(w, r)
			return nil
		}
		body, err := readBody(r)
		if err != nil {
			return err
		}
		// The path is composed anew, from a resource, a name and a subresource. Anything after those names nothing.
		if len(infoOf(r).Parts) > 3 {
			return apierrors.NewNotFound(decided.GroupResource(), decided.Name)
		}
		release, err := writing.Acquire(r.Context(), queueOf(decided.Access))
		if err != nil {
			return err
		}
		release = sync.OnceFunc(release)
		defer release()
		response, err := writer.Do(r.Context(), guardedwrite.Write{
			Decision:    *decided,
			DecideAgain: func() (decision.Decision, error) { return decideAgain(r, store, decider) },
			Request: upstream.Request{
				Method: r.Method,
				Path:   upstream.Path(decided.GroupVersionResource, decided.Namespace, decided.Name, decided.Subresource),
				Query:  r.URL.Query(),
				Header: only(r.Header, "Accept", "Content-Type"),
				Body:   body,
			},
		})
		// A client that reads slowly does not hold up the next write.
		release()
		if err == nil {
			return relay(w, response)
		}
		if apierrors.IsForbidden(err) && deletesHidden(r, decider, labelsOf) {
			return apierrors.NewNotFound(decided.GroupResource(), decided.Name)
		}
		if refusal, ok := errors.AsType[*apierrors.StatusError](err); ok {
			addRemedy(r, decider, refusal)
		}
		return err
	})
}

// queueOf names the queue in which a caller's costly requests wait. All who act for the same tenants share a queue.
func queueOf(who *tenancy.UserAccess) string {
	return cmp.Or(tenantsOf(who), "user "+keyed.User(who.User.GetName()))
}

// decideAgain decides a request that has waited, during which its credential may have been revoked.
func decideAgain(r *http.Request, store tenancy.Source, decider decision.Decider) (decision.Decision, error) {
	_, credential := callerOf(r)
	if err := credential.Recheck(r.Context()); err != nil {
		return decision.Decision{}, err
	}
	return decideFresh(r, store, decider)
}

func isGuardedWrite(decided *decision.Decision) bool {
	return decided.Action == decision.GuardNode || decided.Action == decision.Finalize
}
