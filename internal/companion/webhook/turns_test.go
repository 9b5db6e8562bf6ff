package webhook

import (
	"context"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/tenantgate/tenantgate/internal/fake"
)

// reviewOf returns a user's write of an object that has a number of tokens.
func reviewOf(user, resource, namespace string, tokens int) *review {
	request := &admissionv1.AdmissionRequest{Namespace: namespace}
	request.UserInfo.Username = user
	request.Resource.Resource = resource
	request.Object.Raw = []byte("[0" + strings.Repeat(",0", tokens-3) + "]")
	return &review{AdmissionRequest: request, caller: fake.Snapshot().UserAccess(fake.User(user))}
}

func TestATenantsReviewsHoldUpOnlyItsOwn(t *testing.T) {
	const small, large = 10, largeTokens + 1
	for _, row := range []struct {
		name         string
		flood, other *review
		isRefused    bool
	}{
		{"its own", reviewOf("ann", "pods", "a-1", small), reviewOf("max", "pods", "a-2", small), true},
		{"its controllers'", reviewOf("ann", "pods", "a-1", small), reviewOf("olga", "pods", "a-1", small), true},
		{"a neighbour's", reviewOf("ann", "pods", "a-1", small), reviewOf("ben", "pods", "b-1", small), false},
		{"a neighbour's large one", reviewOf("ann", "pods", "a-1", small), reviewOf("ben", "pods", "b-1", large), false},
		{"by a neighbour's name", reviewOf("ann", "namespaces", "b-1", small), reviewOf("ben", "pods", "b-1", small), false},
		{"a small one beside large ones", reviewOf("ann", "pods", "a-1", large), reviewOf("ben", "pods", "b-1", small), false},
		{"a large one beside large ones", reviewOf("ann", "pods", "a-1", large), reviewOf("ben", "pods", "b-1", large), false},
	} {
		synctest.Test(t, func(t *testing.T) {
			limited := newTurns().limit(func(context.Context, *review) error {
				time.Sleep(maxWait * 3 / 4)
				return nil
			})
			for range 3 * parallelReviews {
				go func() { _ = limited(t.Context(), row.flood) }()
			}
			synctest.Wait()
			err := limited(t.Context(), row.other)
			if apierrors.IsTooManyRequests(err) != row.isRefused || err != nil && !row.isRefused {
				t.Errorf("%s: %v", row.name, err)
			}
			time.Sleep(2 * maxWait)
		})
	}
}

func TestAReviewThatEtcdCouldNotStoreIsRefused(t *testing.T) {
	limited := newTurns().limit(func(context.Context, *review) error { return nil })
	if err := limited(t.Context(), reviewOf("ann", "pods", "a-1", maxTokens)); err != nil {
		t.Errorf("at the limit: %v", err)
	}
	forged := reviewOf("ann", "pods", "a-1", maxTokens+1)
	forged.Object, forged.OldObject = forged.OldObject, forged.Object
	if err := limited(t.Context(), forged); !apierrors.IsRequestEntityTooLargeError(err) {
		t.Errorf("with an old object past the limit: %v", err)
	}
}
