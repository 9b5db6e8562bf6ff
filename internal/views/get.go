package views

import (
	"context"
	"net/http"
	"net/url"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/tenantgate/tenantgate/internal/fair"
	"github.com/tenantgate/tenantgate/internal/filters"
	"github.com/tenantgate/tenantgate/internal/upstream"
	"github.com/tenantgate/tenantgate/internal/wire"
)

// get judges the object that comes back, since the API server ignores selectors on a request by name.
func (rd *read) get(ctx context.Context, w http.ResponseWriter, resourceVersion string) error {
	request := upstream.Request{Path: Path(rd.View.Resource, rd.View.Namespace, rd.Name), Query: url.Values{}, Header: rd.Header, As: rd.lent()}
	if resourceVersion != "" {
		request.Query.Set("resourceVersion", resourceVersion)
	}
	if rd.Subresource != "" {
		// No grant covers a subresource. The view only narrows what the caller's own rights show.
		request.Path, request.As = request.Path+"/"+rd.Subresource, rd.As.Own
	}
	shape, item, header, err := rd.object(ctx, request, rd.format, rd.Memory)
	if apierrors.IsNotFound(err) || err == nil && !rd.View.Admits(item.Namespace, item.Name, item.Labels) {
		return apierrors.NewNotFound(rd.GroupResource(), rd.Name)
	}
	if err != nil {
		return err
	}
	if err := rd.Memory.Take(rd.format.Cost(shape, item)); err != nil {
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

func (s *Server) object(ctx context.Context, request upstream.Request, format wire.Format, memory *fair.Tab) (wire.Shape, wire.Item, http.Header, error) {
	answer, err := fetch(ctx, s.client, request, format.Ask(false, request.Query))
	if err != nil {
		return wire.Shape{}, wire.Item{}, nil, err
	}
	defer answer.close()
	reading := memory.Another()
	defer reading.Close()
	data, err := upstream.ReadBody(&fair.Meter{From: answer.Body, Tab: reading, PerByte: wire.ReadCost, Free: fair.Unjudged})
	if err != nil {
		return wire.Shape{}, wire.Item{}, nil, err
	}
	shape, item, err := wire.ReadObject(data, answer.encoding)
	if err != nil {
		err = upstream.BadGateway(err)
	}
	return shape, item, answer.Header, err
}

// Labels returns a reader of objects' labels that acts for a caller.
func (s *Server) Labels(as upstream.Caller, header http.Header, memory *fair.Tab) filters.LabelReader {
	return func(ctx context.Context, r filters.Request) (labels.Set, bool, error) {
		request := upstream.Request{Path: Path(r.GroupVersionResource, r.ObjectNamespace(), r.Name), Header: header, As: as.With(ReaderOf(r.GroupResource()))}
		_, item, _, err := s.object(ctx, request, wire.MetadataOnly(), memory)
		if apierrors.IsNotFound(err) {
			return nil, false, nil
		}
		return item.Labels, err == nil, err
	}
}
