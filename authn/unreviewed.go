package authn

import (
	"context"
	"crypto/sha256"
	"fmt"
	"sync"

	"golang.org/x/sync/semaphore"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apiserver/pkg/authentication/authenticator"
	"k8s.io/utils/lru"
)

const knownTokens = 20_000

// unreviewedTokens limits the reviews of tokens that we have never seen work. So an address's junk holds up
// neither known tokens nor new ones from elsewhere.
type unreviewedTokens struct {
	known *lru.Cache
	// One address may have maxWaiting requests waiting, and a quarter of the reviews.
	maxWaiting, maxReviews int
	reviews                *semaphore.Weighted

	mu        sync.Mutex
	addresses map[string]*address
}

type address struct {
	waiting int
	reviews *semaphore.Weighted
}

func newUnreviewedTokens(maxWaiting, maxReviews int) *unreviewedTokens {
	return &unreviewedTokens{
		known: lru.New(knownTokens), maxWaiting: maxWaiting, maxReviews: maxReviews,
		reviews: semaphore.NewWeighted(int64(maxReviews)), addresses: map[string]*address{},
	}
}

func (u *unreviewedTokens) guard(from string, verify authenticator.TokenFunc) authenticator.TokenFunc {
	return func(ctx context.Context, token string) (response *authenticator.Response, ok bool, err error) {
		digest := sha256.Sum256([]byte(token))
		if _, known := u.known.Get(digest); known {
			if response, ok, err = verify(ctx, token); !ok && ctx.Err() == nil && !apierrors.IsServiceUnavailable(err) {
				u.known.Remove(digest)
			}
			return response, ok, err
		}
		a, waiting := u.count(from, 1)
		defer u.count(from, -1)
		if waiting > u.maxWaiting {
			return nil, false, apierrors.NewTooManyRequests(
				fmt.Sprintf("the address %s is at the limit of %d new tokens waiting to be verified", from, u.maxWaiting), 1)
		}
		for _, reviews := range []*semaphore.Weighted{a.reviews, u.reviews} {
			if err := reviews.Acquire(ctx, 1); err != nil {
				return nil, false, err
			}
			defer reviews.Release(1)
		}
		// The cache goes on with a review when its caller leaves, so leaving must not free the place.
		if response, ok, err = verify(context.WithoutCancel(ctx), token); ok {
			u.known.Add(digest, nil)
		}
		return response, ok, err
	}
}

func (u *unreviewedTokens) count(from string, change int) (_ *address, waiting int) {
	u.mu.Lock()
	defer u.mu.Unlock()
	a := u.addresses[from]
	if a == nil {
		a = &address{reviews: semaphore.NewWeighted(int64(max(1, u.maxReviews/4)))}
		u.addresses[from] = a
	}
	if a.waiting += change; a.waiting == 0 {
		delete(u.addresses, from)
	}
	return a, a.waiting
}
