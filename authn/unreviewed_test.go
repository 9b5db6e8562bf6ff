package authn

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// reviews accepts the token "good", and notes how many reviews it had at a time.
type reviews struct {
	mu         sync.Mutex
	takes      time.Duration
	open, most int
}

func (r *reviews) count(change int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.open += change
	r.most = max(r.most, r.open)
}

func (r *reviews) Create(_ context.Context, review *authenticationv1.TokenReview, _ metav1.CreateOptions) (*authenticationv1.TokenReview, error) {
	r.count(1)
	defer r.count(-1)
	time.Sleep(r.takes)
	review.Status.Authenticated, review.Status.User.Username = review.Spec.Token == "good", "ann"
	return review, nil
}

func reviewedBy(cluster *reviews) *Authenticator {
	return &Authenticator{tokens: newTokens(cluster, nil), unreviewed: newUnreviewedTokens(1000, 16), certificates: &certificates{}}
}

func logIn(ctx context.Context, a *Authenticator, address, token string, patience time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	request := httptest.NewRequestWithContext(ctx, http.MethodGet, "/", nil)
	request.Header.Set("Authorization", "Bearer "+token)
	request.RemoteAddr = address + ":1"
	_, _, err := Authenticate(a, request)
	return err
}

func TestJunkCostsFewReviewsAtATime(t *testing.T) {
	for name, c := range map[string]struct {
		addresses int
		patience  time.Duration
		most      int
	}{
		"from one address":       {1, time.Minute, 4},
		"from clients who leave": {1, 200 * time.Microsecond, 4},
		"from many addresses":    {100, time.Minute, 16},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				cluster := &reviews{takes: 5 * time.Millisecond}
				a := reviewedBy(cluster)
				var junk sync.WaitGroup
				for i := range 200 {
					junk.Go(func() { _ = logIn(t.Context(), a, fmt.Sprint(i%c.addresses), fmt.Sprint("junk-", i), c.patience) })
					time.Sleep(100 * time.Microsecond)
				}
				started := time.Now()
				if err := logIn(t.Context(), a, "elsewhere", "good", time.Minute); err != nil || c.addresses == 1 && time.Since(started) != cluster.takes {
					t.Errorf("a good token took %s: %v", time.Since(started), err)
				}
				if junk.Wait(); cluster.most > c.most+1 || cluster.most < c.most {
					t.Errorf("%d reviews ran at a time", cluster.most)
				}
			})
		})
	}
}

func TestASlowClusterIsNever401(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := reviewedBy(&reviews{takes: time.Second})
		if err := logIn(t.Context(), a, "", "good", time.Minute); err != nil {
			t.Fatal(err)
		}
		time.Sleep(time.Minute)
		if err := logIn(t.Context(), a, "", "good", time.Millisecond); err == nil || apierrors.IsUnauthorized(err) {
			t.Errorf("got %v", err)
		}
		if err := logIn(t.Context(), a, "", "junk", time.Minute); !apierrors.IsUnauthorized(err) {
			t.Errorf("junk got %v", err)
		}
	})
}
