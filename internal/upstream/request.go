package upstream

import (
	"bytes"
	"context"
	"io"
	"maps"
	"net/http"
	"net/url"
	"path"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/tenantgate/tenantgate/internal/codec"
)

// Request is a request that the proxy composes itself.
type Request struct {
	Method, Path string
	Query        url.Values
	Header       http.Header
	Body         []byte
	// Grant holds the rights that the proxy adds to the caller's own.
	Grant []Group
	Watch bool
}

// Do returns the API server's Status as the error for anything but success.
func (c *Client) Do(ctx context.Context, call Request) (*http.Response, error) {
	r, err := http.NewRequestWithContext(ctx, call.Method, "", bytes.NewReader(call.Body))
	if err != nil {
		return nil, err
	}
	r.URL = &url.URL{Path: call.Path, RawQuery: call.Query.Encode()}
	maps.Copy(r.Header, call.Header)
	response, err := c.send(r, CredentialsFrom(ctx).withGrant(call.Grant), call.Watch)
	if err != nil || response.StatusCode/100 == 2 {
		return response, err
	}
	defer response.Body.Close()
	return nil, ErrorFrom(response)
}

// Object is Do for a response of one object, which it asks for as JSON. It fails with 413 if the object has more than
// maxTokens, as codec.CheckSize counts them.
func (c *Client) Object(
	ctx context.Context, call Request, maxTokens int,
) (*unstructured.Unstructured, http.Header, error) {
	call.Header = http.Header{"Accept": {runtime.ContentTypeJSON}, "Content-Type": call.Header["Content-Type"]}
	response, err := c.Do(ctx, call)
	if err != nil {
		return nil, nil, err
	}
	data, err := ReadBody(response)
	if err != nil {
		return nil, nil, err
	}
	if err := codec.CheckSize(data, maxTokens); err != nil {
		return nil, nil, err
	}
	object := &unstructured.Unstructured{}
	if err := object.UnmarshalJSON(data); err != nil {
		return nil, nil, BadGateway(err)
	}
	return object, response.Header, nil
}

// Path returns the path of a collection, or with a name of an object.
func Path(resource schema.GroupVersionResource, namespace string, name ...string) string {
	parts := []string{"/apis", resource.Group, resource.Version}
	if resource.Group == "" {
		parts[0] = "/api"
	}
	if namespace != "" {
		parts = append(parts, "namespaces", namespace)
	}
	return path.Join(append(append(parts, resource.Resource), name...)...)
}

// maxBodyBytes is several times the largest object that the API server stores.
const maxBodyBytes = 16 << 20

// ReadBody reads and closes an answer that holds one object.
func ReadBody(response *http.Response) ([]byte, error) {
	defer response.Body.Close()
	data, err := io.ReadAll(http.MaxBytesReader(nil, response.Body, maxBodyBytes))
	if err != nil {
		return nil, BadGateway(err)
	}
	return data, nil
}
