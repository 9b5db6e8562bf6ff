package proxy

import (
	"context"
	"net"
	"net/http"
	"net/netip"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	auditv1 "k8s.io/apiserver/pkg/apis/audit/v1"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/streaming/pkg/httpstream"

	"github.com/tenantgate/tenantgate/internal/authn"
	"github.com/tenantgate/tenantgate/internal/fair"
	"github.com/tenantgate/tenantgate/internal/filters"
	"github.com/tenantgate/tenantgate/internal/upstream"
)

// requestInfos classifies a request exactly as the API server will.
var requestInfos = &request.RequestInfoFactory{
	APIPrefixes:          sets.NewString("api", "apis"),
	GrouplessAPIPrefixes: sets.NewString("api"),
}

// classify leaves out a query that is too long to be served, since parsing its selectors would make the refusal slow.
func classify(r *http.Request, limits Limits) (*request.RequestInfo, error) {
	if int64(len(r.URL.RawQuery)) > limits.HeaderBytes {
		r = r.Clone(r.Context())
		r.URL.RawQuery = ""
	}
	return requestInfos.NewRequestInfo(r)
}

// exchange is a request and all that the chain has found out about it so far.
type exchange struct {
	*http.Request
	info    *request.RequestInfo
	auditID string
	// forwardedFor is the client's address, after those that a trusted proxy reported.
	forwardedFor string

	login *authn.Login
	// user is the login, or whom it impersonates by the right to make these requests.
	user           user.Info
	impersonations []filters.Request
	as             upstream.Caller

	// memory is what the request holds until it ends, and spooled what of a list it does.
	memory, spooled *fair.Tab
	turn            *fair.Turn
	// body reads the body, once and within the limits.
	body func() ([]byte, error)

	// caller is nil for a request that was forwarded without tenancy.
	caller   *filters.Caller
	decision filters.Decision

	// amend may change the API server's answer to a forwarded request, or replace it with an error.
	amend    func(*http.Response) error
	relayErr error
	// errorEvent is what the last event of a watch said, if that was an error.
	errorEvent *apierrors.StatusError
}

type exchangeKey struct{}

func exchangeIn(ctx context.Context) *exchange {
	x, _ := ctx.Value(exchangeKey{}).(*exchange)
	return x
}

func (x *exchange) attributes() filters.Request {
	return filters.Request{
		Verb:                 x.info.Verb,
		GroupVersionResource: schema.GroupVersionResource{Group: x.info.APIGroup, Version: x.info.APIVersion, Resource: x.info.Resource},
		Subresource:          x.info.Subresource, Namespace: x.info.Namespace, Name: x.info.Name,
	}
}

func (x *exchange) isWatch() bool { return x.info.IsResourceRequest && x.info.Verb == "watch" }

// isStream reports a request that stays open for as long as the client likes.
func (x *exchange) isStream() bool {
	return x.isWatch() || x.info.Subresource == "log" || x.isProxied() ||
		x.info.Subresource != "" && httpstream.IsUpgradeRequest(x.Request)
}

// isProxied reports a request that the API server passes on to a pod, a service or a node.
// Its body is no API object, and is relayed without being held.
func (x *exchange) isProxied() bool { return x.info.Subresource == "proxy" }

// composedHeader returns the few headers that go on a request which the proxy composes.
func (x *exchange) composedHeader(names ...string) http.Header {
	header := http.Header{"User-Agent": {x.UserAgent()}}
	x.stamp(header)
	for _, name := range names {
		if values, ok := x.Header[name]; ok {
			header[name] = values
		}
	}
	return header
}

// stamp lets the API server's audit log name the client's address, under the ID that ours uses.
func (x *exchange) stamp(header http.Header) {
	header.Set(auditv1.HeaderAuditID, x.auditID)
	header.Set("X-Forwarded-For", x.forwardedFor)
}

func (p *proxy) forwardedFor(r *http.Request) string {
	peer, _, _ := net.SplitHostPort(r.RemoteAddr)
	if earlier := r.Header.Values("X-Forwarded-For"); len(earlier) > 0 && authn.FromTrusted(r, p.TrustedProxies) {
		return strings.Join(earlier, ", ") + ", " + peer
	}
	return peer
}

// client is where the request came from, as far as we can trust: an address, or for IPv6 its network.
func (x *exchange) client() string {
	hops := strings.Split(x.forwardedFor, ",")
	// The last is the peer. A trusted one adds its own peer's address to whatever that claimed.
	client := strings.TrimSpace(hops[max(0, len(hops)-2)])
	if address, _ := netip.ParseAddr(client); address.Unmap().Is6() {
		return netip.PrefixFrom(address, 64).Masked().String()
	}
	return client
}
