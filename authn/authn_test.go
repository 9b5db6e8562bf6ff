package authn

import (
	"cmp"
	"context"
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/authentication/authenticator"
	"k8s.io/apiserver/pkg/authentication/request/bearertoken"
	"k8s.io/apiserver/pkg/authentication/request/union"
	"k8s.io/apiserver/pkg/authentication/user"
)

func TestAnothersAuthenticatorIsAskedAgain(t *testing.T) {
	for want, later := range map[metav1.StatusReason]user.Info{
		"": &user.DefaultInfo{Name: "ann"}, metav1.StatusReasonExpired: &user.DefaultInfo{Name: "ann", Groups: []string{"more"}}, metav1.StatusReasonUnauthorized: nil,
	} {
		synctest.Test(t, func(t *testing.T) {
			var holder user.Info = &user.DefaultInfo{Name: "ann"}
			keys := bearertoken.New(authenticator.TokenFunc(func(_ context.Context, key string) (*authenticator.Response, bool, error) {
				return &authenticator.Response{User: holder}, key == "key" && holder != nil, nil
			}))
			r := httptest.NewRequest(http.MethodGet, "/", nil)
			r.Header.Set("Authorization", "Bearer key")
			_, credential, err := Authenticate(keys, r)
			holder = later
			if err = cmp.Or(err, credential.Recheck(t.Context())); err != nil || credential.Token != "" {
				t.Fatalf("at first: %v, %q", err, credential.Token)
			}
			time.Sleep(acceptedTTL)
			if err := credential.Recheck(t.Context()); apierrors.ReasonForError(err) != want || want == "" && err != nil {
				t.Errorf("have %v, want %s", err, want)
			}
		})
	}
}

func TestOursKeepsItsMeaningInAUnion(t *testing.T) {
	joined := union.New(authenticator.RequestFunc(func(r *http.Request) (*authenticator.Response, bool, error) {
		if r.Header.Get("Authorization") == "Bearer outage" {
			return nil, false, apierrors.NewServiceUnavailable("away")
		}
		return nil, false, nil
	}), reviewedBy(&reviews{}))
	for token, want := range map[string]metav1.StatusReason{"good": "", "junk": metav1.StatusReasonUnauthorized, "outage": metav1.StatusReasonServiceUnavailable} {
		r := httptest.NewRequest(http.MethodGet, "/", nil)
		r.Header.Set("Authorization", "Bearer "+token)
		if _, credential, err := Authenticate(joined, r); apierrors.ReasonForError(err) != want || (credential.Token == "good") != (want == "") {
			t.Errorf("%s: %v, and %q is forwarded", token, err, credential.Token)
		}
	}
}
