package proxy

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"net/http/httputil"
	"slices"
	"strings"
	"sync"

	auditv1 "k8s.io/apiserver/pkg/apis/audit/v1"
	"k8s.io/streaming/pkg/httpstream"

	"github.com/tenantgate/tenantgate/internal/upstream"
	"github.com/tenantgate/tenantgate/internal/wire"
)

// forward relays a request with the caller's own rights, streams and upgrades included.
func (p *proxy) forward(w http.ResponseWriter, x *exchange) error {
	p.relay.ServeHTTP(w, x.Request)
	return x.relayErr
}

func (p *proxy) newRelay() http.Handler {
	return &httputil.ReverseProxy{
		// Rewrite runs after hop-by-hop headers are dropped, so a Connection header cannot remove ours.
		Rewrite: func(r *httputil.ProxyRequest) {
			x := exchangeIn(r.In.Context())
			p.Client.Aim(r.Out.URL)
			r.Out.Host = ""
			for name := range r.Out.Header {
				// With no credential of ours beside them, an anonymous caller's own headers can claim nothing.
				if name == "Authorization" || name == "X-Real-Ip" || strings.HasPrefix(name, "X-Remote-") ||
					strings.HasPrefix(name, "Impersonate-") && !x.login.Anonymous {
					delete(r.Out.Header, name)
				}
			}
			x.stamp(r.Out.Header)
		},
		Transport: roundTripper(func(r *http.Request) (*http.Response, error) {
			x := exchangeIn(r.Context())
			return p.Client.RoundTrip(r, x.as.Own, x.isWatch() && !httpstream.IsUpgradeRequest(r))
		}),
		ModifyResponse: func(response *http.Response) error {
			x := exchangeIn(response.Request.Context())
			response.Header.Del(auditv1.HeaderAuditID)
			// Which origins may call us is ours to say.
			for name := range response.Header {
				if strings.HasPrefix(name, "Access-Control-") && !x.isProxied() {
					delete(response.Header, name)
				}
			}
			if x.isProxied() {
				// These headers are a tenant's own.
				if err := x.memory.Take(headerCost(response.Header)); err != nil {
					return err
				}
			}
			if x.amend != nil {
				if err := x.amend(response); err != nil {
					return err
				}
			}
			if x.isWatch() && response.StatusCode == http.StatusOK {
				response.Body = &forwardedWatch{ReadCloser: response.Body, x: x}
			}
			return nil
		},
		ErrorHandler: func(_ http.ResponseWriter, r *http.Request, err error) { exchangeIn(r.Context()).relayErr = err },
		ErrorLog:     slog.NewLogLogger(p.Log.Handler(), slog.LevelDebug),
		BufferPool:   &bufferPool{},
	}
}

// tailBytes holds any error event of the API server's.
const tailBytes = 2 << 10

// forwardedWatch notes the error event that a watch ends with, and closes one that is cut short.
// Client-go resumes after a close, but lists again after a reset.
type forwardedWatch struct {
	io.ReadCloser
	x    *exchange
	tail []byte
}

func (f *forwardedWatch) Read(buffer []byte) (int, error) {
	n, err := f.ReadCloser.Read(buffer)
	latest := buffer[max(0, n-tailBytes):n]
	f.tail = append(slices.Delete(f.tail, 0, max(0, len(f.tail)+len(latest)-tailBytes)), latest...)
	if err == nil {
		return n, nil
	}
	if failure, ok := wire.LastError(f.tail); ok {
		f.x.errorEvent, _ = upstream.DecodeStatus(failure.Status)
	}
	if errors.Is(context.Cause(f.x.Context()), errNoLongerWhole) {
		return n, err
	}
	return n, io.EOF
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

type copyBuffer = [32 << 10]byte

type bufferPool struct{ pool sync.Pool }

func (p *bufferPool) Get() []byte {
	if buffer, ok := p.pool.Get().(*copyBuffer); ok {
		return buffer[:]
	}
	return new(copyBuffer)[:]
}

func (p *bufferPool) Put(buffer []byte) { p.pool.Put((*copyBuffer)(buffer)) }
