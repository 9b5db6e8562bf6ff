package authn

import (
	"cmp"
	"context"
	"crypto/sha256"

	"golang.org/x/sync/semaphore"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apiserver/pkg/authentication/authenticator"
	"k8s.io/utils/lru"

	"github.com/tenantgate/tenantgate/internal/fair"
)

const knownTokens = 20_000

// NewTokenLimits are for tokens that we have never seen work.
type NewTokenLimits struct {
	// PerAddress is how many requests may wait with one, and Reviews how many are reviewed at a time for all addresses together.
	PerAddress, Reviews int64
	// These are the Share and Rate of the fair.Pacer in which each address has a line.
	Share, Rate int
}

// strangers makes tokens that we have never seen work line up by address. So an address's junk costs the API server
// about one review at a time, and holds up neither known tokens nor new ones from elsewhere.
type strangers struct {
	known   *lru.Cache
	waiting *fair.Ledger
	pacer   *fair.Pacer
	reviews *semaphore.Weighted
}

func newStrangers(limits NewTokenLimits) *strangers {
	return &strangers{
		known:   lru.New(knownTokens),
		waiting: fair.NewLedger(limits.PerAddress, 1, "new tokens waiting to be verified"),
		pacer:   &fair.Pacer{Share: limits.Share, Abreast: 1, Rate: limits.Rate, Strict: true},
		reviews: semaphore.NewWeighted(limits.Reviews),
	}
}

func (s *strangers) guard(address string, verify authenticator.TokenFunc) authenticator.TokenFunc {
	return func(ctx context.Context, token string) (response *authenticator.Response, ok bool, err error) {
		digest := sha256.Sum256([]byte(token))
		if _, known := s.known.Get(digest); known {
			if response, ok, err = verify(ctx, token); !ok && ctx.Err() == nil && !apierrors.IsServiceUnavailable(err) {
				s.known.Remove(digest)
			}
			return response, ok, err
		}
		refusal := s.inLine(ctx, "the address "+address, func() {
			// The cache goes on with a review when its caller leaves, so leaving must not free the place.
			if response, ok, err = verify(context.WithoutCancel(ctx), token); ok {
				s.known.Add(digest, nil)
			}
		})
		return response, ok, cmp.Or(refusal, err)
	}
}

func (s *strangers) inLine(ctx context.Context, party string, review func()) error {
	place := s.waiting.Open(fair.Account{Name: party})
	if err := place.Take(1); err != nil {
		return err
	}
	defer place.Close()
	turn, err := s.pacer.Await(ctx, fair.Line{Party: party})
	if err != nil {
		return err
	}
	defer turn.End()
	if err := s.reviews.Acquire(ctx, 1); err != nil {
		return err
	}
	defer s.reviews.Release(1)
	review()
	return nil
}
