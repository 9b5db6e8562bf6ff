package reads

import (
	"context"
	"net/http"
	"net/url"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/tenantgate/tenantgate/internal/codec"
	"github.com/tenantgate/tenantgate/internal/policy"
	"github.com/tenantgate/tenantgate/internal/upstream"
)

// get tests the object that comes back, since the API server ignores selectors on a request by name.
func (rd *read) get(ctx context.Context, w http.ResponseWriter, resourceVersion string) error {
	request := upstream.Request{Path: upstream.Path(rd.Scope.Resource, rd.Scope.Namespace, rd.Name), Query: url.Values{}, Lend: rd.reader()}
	if resourceVersion != "" {
		request.Query.Set("resourceVersion", resourceVersion)
	}
	if rd.Subresource != "" {
		// No grant covers a subresource. The scope only narrows what the caller's own rights show.
		request.Path, request.Lend = request.Path+"/"+rd.Subresource, nil
	}
	shape, item, header, err := rd.object(ctx, request, rd.format)
	if apierrors.IsNotFound(err) || err == nil && !rd.Scope.Admits(item.Namespace, item.Name, item.Labels) {
		return apierrors.NewNotFound(rd.GroupResource(), rd.Name)
	}
	if err != nil {
		return err
	}
	body, err := rd.format.Object(shape, item)
	if err != nil {
		return err
	}
	w.Header()["Warning"] = header["Warning"]
	setContent(w.Header(), rd.format.Encoding(shape), len(body))
	_, _ = w.Write(body)
	return nil
}

func (s *Server) object(ctx context.Context, request upstream.Request, format codec.Format) (codec.Shape, codec.Item, http.Header, error) {
	answer, err := fetch(ctx, s.client, request, format.Ask(false, request.Query))
	if err != nil {
		return codec.Shape{}, codec.Item{}, nil, err
	}
	data, err := upstream.ReadBody(answer.Response)
	if err != nil {
		return codec.Shape{}, codec.Item{}, nil, err
	}
	shape, item, err := codec.ReadObject(data, answer.encoding)
	if err != nil {
		err = upstream.BadGateway(err)
	}
	return shape, item, answer.Header, err
}

// Labels is a policy.LabelReader that acts for the caller.
func (s *Server) Labels(ctx context.Context, r policy.Request) (labels.Set, bool, error) {
	request := upstream.Request{Path: upstream.Path(r.GroupVersionResource, r.ObjectNamespace(), r.Name), Lend: upstream.ReaderOf(r.GroupResource())}
	_, item, _, err := s.object(ctx, request, codec.MetadataOnly())
	if apierrors.IsNotFound(err) {
		return nil, false, nil
	}
	return item.Labels, err == nil, err
}
