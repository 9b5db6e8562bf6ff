package list

import (
	"context"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/tenantgate/tenantgate/internal/codec"
	"github.com/tenantgate/tenantgate/internal/upstream"
)

// aggregatedTTL is how long the server of a group is remembered.
const aggregatedTTL = time.Minute

var apiServices = schema.GroupVersionResource{Group: "apiregistration.k8s.io", Version: "v1", Resource: "apiservices"}

// isAggregated reports whether the API server passes the requests for a group and version on to another server.
func (l *Lister) isAggregated(ctx context.Context, version schema.GroupVersion) (bool, error) {
	if version.Group == "" {
		return false, nil
	}
	name := version.Version + "." + version.Group
	entry, _ := l.aggregated.Get(name)
	if aggregated, known := entry.(bool); known {
		return aggregated, nil
	}
	request := upstream.Request{Path: upstream.Path(apiServices, "", name), Grant: []upstream.Group{upstream.ReadAll}}
	apiService, _, err := l.client.Object(upstream.AsSharedReader(ctx), request, codec.MaxTokens)
	if apierrors.IsNotFound(err) {
		// The APIService of a new CRD follows a moment later.
		return false, nil
	}
	if err != nil {
		return false, upstream.BadGateway(err)
	}
	service, _, _ := unstructured.NestedString(apiService.Object, "spec", "service", "name")
	l.aggregated.Set(name, service != "", aggregatedTTL)
	return service != "", nil
}
