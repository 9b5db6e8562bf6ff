package webhook

import (
	"context"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/tenantgate/tenantgate/internal/codec"
	"github.com/tenantgate/tenantgate/internal/fake"
	"github.com/tenantgate/tenantgate/internal/keyed"
)

// objectOf returns an object that has a number of tokens.
func objectOf(tokens int) runtime.RawExtension {
	const empty = 8
	return runtime.RawExtension{Raw: []byte(`{"kind":"Service","x":[0` + strings.Repeat(",0", tokens-empty) + "]}")}
}

func TestLargeReviewsHoldUpOnlyTheirTenantsLargeReviews(t *testing.T) {
	reviewOf := func(user, namespace string, tokens int) *review {
		request := &admissionv1.AdmissionRequest{Namespace: namespace, Object: objectOf(tokens)}
		request.UserInfo.Username = user
		return &review{AdmissionRequest: request, caller: fake.Snapshot().UserAccess(fake.User(user))}
	}
	const (
		small, large = largeTokens, largeTokens + 1
		replicaSets  = "system:serviceaccount:kube-system:replicaset-controller"
		jobs         = "system:serviceaccount:kube-system:job-controller"
	)
	owner, controller := reviewOf("ann", "a-1", large), reviewOf(replicaSets, "a-1", large)
	for _, row := range []struct {
		name         string
		first, other *review
		isRefused    bool
	}{
		{"her own", owner, reviewOf("ann", "a-2", large), true},
		{"her service account's", owner, reviewOf(fake.Robot, "a-1", large), true},
		{"her small object", owner, reviewOf("ann", "a-1", small), false},
		{"a neighbour's", owner, reviewOf("ben", "b-1", large), false},
		{"an administrator's in her namespace", owner, reviewOf("root", "a-1", large), false},
		{"a controller's in her namespace", owner, controller, false},
		{"two controllers' for one tenant", controller, reviewOf(jobs, "a-2", large), true},
		{"one controller's for two tenants", controller, reviewOf(replicaSets, "b-1", large), false},
	} {
		synctest.Test(t, func(t *testing.T) {
			const slow = 2 * maxWait
			inTurn := withLargeReviewsInTurn(func(context.Context, *review) error {
				time.Sleep(slow)
				return nil
			}, &keyed.Semaphore{Size: 1})
			go func() { _ = inTurn(t.Context(), row.first) }()
			synctest.Wait()
			err := inTurn(t.Context(), row.other)
			if apierrors.IsTooManyRequests(err) != row.isRefused || err != nil && !row.isRefused {
				t.Errorf("%s: %v", row.name, err)
			}
			time.Sleep(slow)
		})
	}
}

func TestAnObjectPastTheLimitIsNotDecoded(t *testing.T) {
	for _, row := range []struct {
		name, path string
		operation  admissionv1.Operation
		tokens     int
		want       string
	}{
		{"a new object gets its defaults", "/defaults", admissionv1.Create, codec.MaxTokens, "allow"},
		{"or is refused", "/defaults", admissionv1.Create, codec.MaxTokens + 1, "413"},
		{"a stored object can still be changed", "/defaults", admissionv1.Update, codec.MaxTokens + 1, "allow"},
		{"a hook that validates takes more", "/claims", admissionv1.Update, codec.MaxTokens + 1, "allow"},
		{"but has a limit too", "/claims", admissionv1.Update, maxTokens + 1, "413"},
	} {
		object := objectOf(row.tokens)
		request := admissionv1.AdmissionRequest{Operation: row.operation, Namespace: "a-1", Object: object, OldObject: object}
		if response := answer(cluster{}, row.path, request); !strings.HasPrefix(response, row.want) {
			t.Errorf("%s: %.200s", row.name, response)
		}
	}
}
