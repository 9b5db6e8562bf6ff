package proxy

import (
	"context"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"path"
	"slices"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apiserver/pkg/endpoints/request"

	"github.com/tenantgate/tenantgate/internal/fair"
	"github.com/tenantgate/tenantgate/internal/views"
)

func TestTheLastHopRefusesARequestWithNoDecision(t *testing.T) {
	x := &exchange{Request: httptest.NewRequest(http.MethodGet, "/api/v1/nodes", nil), info: &request.RequestInfo{}}
	if err := (&proxy{}).carryOut(httptest.NewRecorder(), x); !apierrors.IsForbidden(err) {
		t.Errorf("got %v", err)
	}
}

func TestAQueryPastTheLimitIsNotParsed(t *testing.T) {
	const query = "labelSelector=a"
	for limit, want := range map[int]string{len(query): "a", len(query) - 1: ""} {
		r := httptest.NewRequest(http.MethodGet, "/api/v1/nodes?"+query, nil)
		if info, err := classify(r, Limits{HeaderBytes: int64(limit)}); err != nil || info.LabelSelector != want || r.URL.RawQuery != query {
			t.Errorf("with a limit of %d, %s is %+v: %v", limit, r.URL, info, err)
		}
	}
}

func TestAnAnswerThatBreaksIsLoggedAsItsError(t *testing.T) {
	for code, end := range map[string]func() error{
		"200": func() error { return nil },
		"429": func() error { return apierrors.NewTooManyRequests("", 1) },
		"502": func() error { panic(http.ErrAbortHandler) },
	} {
		var log strings.Builder
		p := &proxy{Config: Config{Log: slog.New(slog.NewTextHandler(&log, nil)), Metrics: NewMetrics(nil, nil)}}
		func() {
			defer func() {
				if broke := recover() != nil; broke != (code != "200") || !strings.Contains(log.String(), "code="+code) {
					t.Errorf("for %s, the connection broke: %t, and the log says %s", code, broke, &log)
				}
			}()
			p.observed(func(w http.ResponseWriter, _ *exchange) error {
				w.WriteHeader(http.StatusOK)
				return end()
			}).ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/", nil))
		}()
	}
}

// The API server refuses to proxy to loopback, so no end-to-end test can show this.
func TestTheHeadersOfAProxiedAnswerAreCharged(t *testing.T) {
	relay, _ := (&proxy{Config: Config{Log: slog.Default()}}).newRelay().(*httputil.ReverseProxy)
	for lines, refused := range map[int]bool{10: false, 1000: true} {
		x := &exchange{info: &request.RequestInfo{Subresource: "proxy"}, memory: fair.NewLedger(100_000, 1, "bytes").Open(fair.Account{})}
		err := relay.ModifyResponse(&http.Response{
			Header:  http.Header{"A": slices.Repeat([]string{"b"}, lines)},
			Request: httptest.NewRequestWithContext(context.WithValue(t.Context(), exchangeKey{}, x), http.MethodGet, "/", nil),
		})
		if apierrors.IsRequestEntityTooLargeError(err) != refused || !refused && err != nil {
			t.Errorf("%d lines: %v", lines, err)
		}
	}
}

func TestOnlyAProxiedPathMayHaveAnEmptySegment(t *testing.T) {
	for target, refused := range map[string]bool{
		"/api/v1/namespaces/proxy/services/proxy/proxy//x//": false, "/api/v1/nodes/n/proxy//": false,
		"/api/v1/namespaces/proxy/services//proxy": true, "/apis/proxy/v1/nodes//proxy/x": true, "//api/v1/nodes/n/proxy": true,
	} {
		x := &exchange{Request: &http.Request{Method: http.MethodGet, URL: &url.URL{Path: target}}}
		x.info, _ = requestInfos.NewRequestInfo(x.Request)
		if err := withCleanPath(func(http.ResponseWriter, *exchange) error { return nil })(nil, x); apierrors.IsBadRequest(err) != refused || !refused && err != nil {
			t.Errorf("%s: %v", target, err)
		}
	}
}

// A path that is let in means the same once cleaned, and the path that we compose from it names the same object.
func FuzzPath(f *testing.F) {
	for _, target := range []string{
		"/api/v1/nodes/", "/api/v1//nodes", "/api/v1/namespaces/a/../../nodes", "/api/v1/nodes/a%2F..%2Fb", "/api/v1/watch/nodes/a",
		"/api/v1/namespaces/proxy/services/s/proxy//x", "/api/v1/namespaces/proxy/services//proxy", "/apis/a/v1/b?fieldSelector=metadata.name%3D..",
	} {
		f.Add(target)
	}
	exchangeFor := func(u *url.URL) (*exchange, error) {
		x := &exchange{Request: &http.Request{Method: http.MethodGet, URL: u}}
		var err error
		x.info, err = requestInfos.NewRequestInfo(x.Request)
		return x, err
	}
	f.Fuzz(func(t *testing.T, target string) {
		u, err := url.ParseRequestURI(target)
		if err != nil {
			return
		}
		x, err := exchangeFor(u)
		if err != nil || withCleanPath(func(http.ResponseWriter, *exchange) error { return nil })(nil, x) != nil || !x.info.IsResourceRequest {
			return
		}
		asked := x.attributes()
		if cleaned, _ := exchangeFor(&url.URL{Path: path.Clean(u.Path), RawQuery: u.RawQuery}); cleaned.attributes() != asked {
			t.Fatalf("%q is %+v, but cleaned it is %+v", target, asked, cleaned.attributes())
		}
		if asked.Filterable() && asked.Verb == "get" {
			if composed := views.Path(asked.GroupVersionResource, "", asked.Name); !strings.HasSuffix(composed, "/"+asked.Resource+"/"+asked.Name) {
				t.Fatalf("%q became %q", target, composed)
			}
		}
	})
}
