package filters

import (
	"context"
	"errors"
	"net/http"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/tenantgate/tenantgate/internal/policy"
	"github.com/tenantgate/tenantgate/internal/upstream"
)

// WithDecision decides what to do with a request, from a snapshot of tenancy and the caller's own rights.
// It answers a refusal itself. Any other decision is only kept by the filters that follow, and by Cluster.RoundTrip.
func WithDecision(next http.Handler, cluster *Cluster) http.Handler {
	return filter(func(w http.ResponseWriter, r *http.Request) error {
		decision, err := cluster.recentDecision(r)
		if entryOf(r).decision = decision; err != nil {
			return err
		}
		if decision.Action == policy.Deny {
			return forbidden(r, errors.New(decision.Reason))
		}
		next.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), decisionKey{}, &decision)))
		return nil
	})
}

// recentDecision lends a right only by a recent snapshot. The reviews or the body that took too long are at hand the next time.
func (c *Cluster) recentDecision(r *http.Request) (policy.Decision, error) {
	for {
		began := time.Now()
		decision, err := c.decide(r)
		writes := decision.Action == policy.GuardNode || decision.Action == policy.Finalize
		if writes && err == nil {
			_, err = readBody(r)
		}
		lends := writes || decision.Action == policy.Filter && !decision.Scope.AllNamespaces
		if err != nil || !lends || time.Since(began) < policy.RecheckPeriod {
			return decision, err
		}
	}
}

func (c *Cluster) decide(r *http.Request) (policy.Decision, error) {
	info, sent := infoOf(r), upstream.CredentialsFrom(r.Context())
	if sent.Header == nil {
		return policy.Decision{}, errors.New("filters.WithImpersonation must come before WithDecision")
	}
	u, _ := loginOf(r)
	asked := info.attributes()
	untouched := policy.Decision{Request: asked, Action: policy.Forward}
	if u == nil || !info.IsResourceRequest {
		return untouched, nil
	}
	// The old /watch/ paths are watches whatever their method, and for custom resources the API server serves them so.
	if info.isWatch() && r.Method != http.MethodGet {
		return policy.Decision{}, apierrors.NewMethodNotSupported(asked.GroupResource(), r.Method)
	}
	snapshot, err := c.store.Snapshot()
	if err != nil {
		if asked.NeedsTenancy() || selfReviewOf(asked) != nil || asksWhy(asked) {
			return policy.Decision{}, err
		}
		return untouched, nil
	}
	who := snapshot.UserAccess(u)
	if sent.Impersonates() {
		who.Acting = sent.User
	}
	decision, err := c.decider.Decide(r.Context(), who, asked)
	if decision.Action != policy.Forward && err == nil {
		// A token's identity is first put into headers here, where the proxy is about to lend a right.
		if err := upstream.Impersonable(u); err != nil {
			return policy.Decision{Access: who}, forbidden(r, err)
		}
	}
	return decision, err
}

type decisionKey struct{}

// decisionOf returns Deny where there is none.
func decisionOf(r *http.Request) *policy.Decision {
	if decision, ok := r.Context().Value(decisionKey{}).(*policy.Decision); ok {
		return decision
	}
	return &policy.Decision{}
}
