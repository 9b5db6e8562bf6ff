package webhook

import (
	"context"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/tenantgate/tenantgate/internal/codec"
	"github.com/tenantgate/tenantgate/internal/keyed"
)

// A review takes many times its size in memory once it is decoded, and some hooks read more objects from the API server.
// This file bounds how many reviews are worked on at a time, so that no tenant can exhaust the companion.
// Sizes are in tokens, as codec.CountTokens counts them.

const (
	// parallelReviews is how many of one tenant's reviews are worked on at a time.
	parallelReviews = 16
	// Of the reviews that have an object of over largeTokens, only one is worked on at a time. A large node has half
	// as many.
	largeTokens = 10_000
	// maxTokens is more than an object has that etcd can store. So a tenant cannot make an object too large for an
	// administrator to change or delete.
	maxTokens = 1_000_000
	// maxWait is less than the timeout of the webhooks that fail open, which a tenant could otherwise skip by flooding.
	maxWait = 2 * time.Second
)

// turns has the queues in which reviews wait.
type turns struct {
	ofTenant, largeOfTenant, large *keyed.Semaphore
}

func newTurns() turns {
	return turns{
		ofTenant:      &keyed.Semaphore{Size: parallelReviews},
		largeOfTenant: &keyed.Semaphore{Size: 1},
		large:         &keyed.Semaphore{Size: 1},
	}
}

// limit returns a hook that waits for its turn, and refuses with 429 if that does not come.
func (t turns) limit(next hook) hook {
	return func(ctx context.Context, r *review) error {
		tokens, err := tokensOf(r)
		if err != nil {
			return err
		}
		type queue struct {
			semaphore *keyed.Semaphore
			key       string
		}
		tenant := queueOf(r)
		queues := []queue{{t.ofTenant, tenant}}
		if tokens > largeTokens {
			// Each tenant has at most one review in the queue that all share.
			queues = append(queues, queue{t.largeOfTenant, tenant}, queue{t.large, ""})
		}
		waiting, cancel := context.WithTimeout(ctx, maxWait)
		defer cancel()
		for _, queue := range queues {
			release, err := queue.semaphore.Acquire(waiting, queue.key)
			if err != nil {
				return apierrors.NewTooManyRequests("too many writes are waiting for tenantgate's review. Try again", 1)
			}
			defer release()
		}
		return next(ctx, r)
	}
}

// tokensOf returns the size of the larger of a review's two objects. It fails with 413 if that is over maxTokens.
func tokensOf(r *review) (int, error) {
	larger := r.Object.Raw
	tokens, _ := codec.CountTokens(larger)
	if oldTokens, _ := codec.CountTokens(r.OldObject.Raw); oldTokens > tokens {
		larger = r.OldObject.Raw
		tokens = oldTokens
	}
	if tokens > maxTokens {
		return 0, codec.CheckSize(larger, maxTokens)
	}
	return tokens, nil
}

// queueOf names the tenant that a review counts against. That is the tenant of the object's namespace, whoever writes
// there. Anyone can name a namespace in a create of it, so a write of a Namespace counts against the caller's tenants.
func queueOf(r *review) string {
	if tenant := r.caller.Snapshot.TenantOf(r.Namespace); tenant != nil && r.Resource.Resource != "namespaces" {
		return tenant.Name
	}
	if names := r.caller.TenantNames(); len(names) > 0 {
		return strings.Join(names, ",")
	}
	return "user " + keyed.User(r.UserInfo.Username)
}
