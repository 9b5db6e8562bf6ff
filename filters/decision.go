package filters

import (
	"context"
	"errors"
	"net/http"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/tenantgate/tenantgate/internal/decision"
	"github.com/tenantgate/tenantgate/internal/recheck"
	"github.com/tenantgate/tenantgate/internal/upstream"
	"github.com/tenantgate/tenantgate/tenancy"
)

// WithDecision decides what to do with a request, from a snapshot of tenancy and the caller's own rights.
// It answers a refusal itself. The filters that follow carry out any other decision.
func WithDecision(next http.Handler, store tenancy.Source, decider decision.Decider) http.Handler {
	return filter(func(w http.ResponseWriter, r *http.Request) error {
		decided, err := decideFresh(r, store, decider)
		entryOf(r).decision = decided
		if err != nil {
			return err
		}
		if decided.Action == decision.Deny {
			return forbidden(r, errors.New(decided.Reason))
		}
		next.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), decisionKey{}, &decided)))
		return nil
	})
}

// decideFresh repeats a decision that grants something, if it took so long that the caller may have lost access
// meanwhile. The second attempt is quick, because the access reviews are cached and the body is buffered.
func decideFresh(r *http.Request, store tenancy.Source, decider decision.Decider) (decision.Decision, error) {
	for {
		began := time.Now()
		decided, err := decide(r, store, decider)
		if err != nil {
			return decided, err
		}
		if isGuardedWrite(&decided) {
			if _, err := readBody(r); err != nil {
				return decided, err
			}
		}
		// A read across namespaces needs no second decision: access to each namespace is checked again as it is served.
		_, acrossNamespaces := decided.Scope.(decision.NamespaceScope)
		grantsRead := decided.Action == decision.Filter && !acrossNamespaces
		grants := grantsRead || isGuardedWrite(&decided)
		if !grants || time.Since(began) < recheck.Period {
			return decided, nil
		}
	}
}

func decide(r *http.Request, store tenancy.Source, decider decision.Decider) (decision.Decision, error) {
	credentials := upstream.CredentialsFrom(r.Context())
	if credentials.Header == nil {
		return decision.Decision{}, errors.New("filters.WithImpersonation must come before WithDecision")
	}
	info := infoOf(r)
	asked := info.attributes()
	untouched := decision.Decision{Request: asked, Action: decision.Forward}
	caller, _ := callerOf(r)
	if caller == nil || !info.IsResourceRequest {
		return untouched, nil
	}
	// The old /watch/ paths are watches whatever their method, and for custom resources the API server serves them so.
	if info.isWatch() && r.Method != http.MethodGet {
		return decision.Decision{}, apierrors.NewMethodNotSupported(asked.GroupResource(), r.Method)
	}
	snapshot, err := store.Snapshot()
	if err != nil {
		if decision.NeedsTenancy(asked) || selfReviewOf(asked) != nil || asksWhy(asked) {
			return decision.Decision{}, err
		}
		return untouched, nil
	}
	who := snapshot.UserAccess(caller)
	if credentials.Impersonates() {
		who.Acting = credentials.User
	}
	decided, err := decider.Decide(r.Context(), who, asked)
	if decided.Action != decision.Forward && err == nil {
		// A token's identity is first put into headers here, where the proxy is about to grant a right.
		if err := upstream.Impersonable(caller); err != nil {
			return decision.Decision{Access: who}, forbidden(r, err)
		}
	}
	return decided, err
}

type decisionKey struct{}

// decisionOf returns Deny for a request that has no decision.
func decisionOf(r *http.Request) *decision.Decision {
	if decided, ok := r.Context().Value(decisionKey{}).(*decision.Decision); ok {
		return decided
	}
	return &decision.Decision{}
}

// Decision is what the proxy is about to do with a request.
type Decision struct {
	// Action is the word that the log and the metrics have too: forward, filter, guard, absent or finalize.
	Action string
	// Reason says why, in the words of tenantgate explain.
	Reason string
	// Access is what tenancy says of the caller. It is nil for an anonymous request, for a path such as /version, and
	// for a request that is forwarded while the proxy is not ready.
	Access *tenancy.UserAccess
}

// DecisionFrom returns the decision on a request that has passed WithDecision.
func DecisionFrom(ctx context.Context) (Decision, bool) {
	decided, ok := ctx.Value(decisionKey{}).(*decision.Decision)
	if !ok {
		return Decision{}, false
	}
	return Decision{Action: decided.Action.String(), Reason: decided.Reason, Access: decided.Access}, true
}
