package filters

import (
	"context"
	"net/http"
	"net/netip"

	"github.com/google/uuid"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	auditv1 "k8s.io/apiserver/pkg/apis/audit/v1"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/streaming/pkg/httpstream"

	"github.com/tenantgate/tenantgate/internal/authz"
	"github.com/tenantgate/tenantgate/internal/peer"
)

// requestInfos classifies a request exactly as the API server will.
var requestInfos = &request.RequestInfoFactory{
	APIPrefixes:          sets.NewString("api", "apis"),
	GrouplessAPIPrefixes: sets.NewString("api"),
}

// WithRequestInfo classifies a request, and gives it an audit ID. It comes before all other filters, which panic
// without it. The trusted proxies are those whose X-Forwarded-For is believed.
func WithRequestInfo(next http.Handler, limits Limits, trustedProxies []netip.Prefix) http.Handler {
	limits = limits.WithDefaults()
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		info := &requestInfo{
			auditID: r.Header.Get(auditv1.HeaderAuditID), forwardedFor: peer.ForwardedFor(r, trustedProxies),
		}
		if info.auditID == "" {
			info.auditID = uuid.NewString()
		}
		w.Header().Set(auditv1.HeaderAuditID, info.auditID)
		classified := r
		if int64(len(r.URL.RawQuery)) > limits.HeaderBytes {
			// It will be refused, and parsing its selectors would make that slow.
			classified = r.Clone(r.Context())
			classified.URL.RawQuery = ""
		}
		// A path that fails is left with no resource, which WithCleanPath refuses.
		info.RequestInfo, _ = requestInfos.NewRequestInfo(classified)
		info.upgrade = httpstream.IsUpgradeRequest(r)
		ctx := request.WithRequestInfo(r.Context(), info.RequestInfo)
		ctx = context.WithValue(ctx, infoKey{}, info)
		next.ServeHTTP(w, r.WithContext(ctx))
	})
}

type infoKey struct{}

type requestInfo struct {
	*request.RequestInfo
	upgrade bool
	auditID string
	// forwardedFor is the peer's address, after those that it reported if it is trusted.
	forwardedFor string
}

func infoOf(r *http.Request) *requestInfo {
	info, ok := r.Context().Value(infoKey{}).(*requestInfo)
	if !ok {
		panic("filters.WithRequestInfo must come before the other filters")
	}
	return info
}

func (i *requestInfo) attributes() authz.Request {
	return authz.Request{
		Verb:                 i.Verb,
		GroupVersionResource: schema.GroupVersionResource{Group: i.APIGroup, Version: i.APIVersion, Resource: i.Resource},
		Subresource:          i.Subresource,
		Namespace:            i.Namespace,
		Name:                 i.Name,
		LabelSelector:        i.LabelSelector,
		FieldSelector:        i.FieldSelector,
	}
}

func (i *requestInfo) isWatch() bool { return i.IsResourceRequest && i.Verb == "watch" }

// isStream reports a request that stays open for as long as the client likes.
func (i *requestInfo) isStream() bool {
	return i.isWatch() || i.Subresource == "log" || i.isProxied() || i.Subresource != "" && i.upgrade
}

// isProxied reports a request that the API server passes on to a pod, a service or a node.
// Its body is no API object, and is relayed without being held.
func (i *requestInfo) isProxied() bool { return i.Subresource == "proxy" }
