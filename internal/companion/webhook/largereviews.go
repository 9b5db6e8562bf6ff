package webhook

import (
	"context"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/tenantgate/tenantgate/internal/apis"
	"github.com/tenantgate/tenantgate/internal/codec"
	"github.com/tenantgate/tenantgate/internal/keyed"
	"github.com/tenantgate/tenantgate/tenancy"
)

const (
	// largeTokens is the size of an object, as codec.CountTokens counts it, past which its review is large. That
	// takes about 2,000 labels.
	largeTokens = 10_000
	// maxWait is well below the timeout of the webhooks that fail open, so that waiting does not skip them.
	maxWait = time.Second
)

// withLargeReviewsInTurn returns a hook that works on one of a tenant's large reviews at a time, since those take much
// memory once they are decoded. Any other review never waits. The listener bounds the bytes of all reviews together.
func withLargeReviewsInTurn(next hook, turns *keyed.Semaphore) hook {
	return func(ctx context.Context, r *review) error {
		oldTokens, _ := codec.CountTokens(r.OldObject.Raw)
		nextTokens, _ := codec.CountTokens(r.Object.Raw)
		if max(oldTokens, nextTokens) <= largeTokens {
			return next(ctx, r)
		}
		waiting, cancel := context.WithTimeout(ctx, maxWait)
		defer cancel()
		release, err := turns.Acquire(waiting, queueOf(r))
		if err != nil {
			// With a Retry-After, a controller's worker, which all tenants share, would wait and try ten more times.
			return apierrors.NewTooManyRequests("other large objects are being reviewed. Send them one at a time", 0)
		}
		defer release()
		return next(ctx, r)
	}
}

// queueOf names the queue in which a review waits. A tenant's writes never share a queue with an outsider's, and
// Kubernetes' controllers have a queue for each tenant that they write for.
func queueOf(r *review) string {
	if names := r.caller.TenantNames(); len(names) > 0 {
		return strings.Join(names, ",")
	}
	if tenancy.IsSystem(r.caller.User) {
		labels, _ := r.caller.Snapshot.NamespaceLabels(r.Namespace)
		return "controllers for " + labels[apis.TenantLabel]
	}
	return "user " + keyed.User(r.UserInfo.Username)
}
