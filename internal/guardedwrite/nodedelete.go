package guardedwrite

import (
	"context"
	"encoding/json"
	"net/http"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metascheme "k8s.io/apimachinery/pkg/apis/meta/internalversion/scheme"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/tenantgate/tenantgate/internal/codec"
	"github.com/tenantgate/tenantgate/internal/guard"
	"github.com/tenantgate/tenantgate/internal/upstream"
)

// delete deletes the node, if it is the caller's alone and runs no pods of others.
func (n *nodeWrite) delete(ctx context.Context) (*http.Response, error) {
	if err := codec.CheckSize(n.request.Body, codec.MaxTokensInParallel); err != nil {
		return nil, err
	}
	options, err := n.deleteOptions()
	if err != nil {
		return nil, apierrors.NewBadRequest(err.Error())
	}
	tried := options
	tried.DryRun = []string{metav1.DryRunAll}
	if _, err := n.dryRunSkippingWebhook(ctx, n.deleteWith(tried)); err != nil {
		return nil, err
	}
	if n.old == nil {
		return nil, errChanged
	}
	if err := n.validateDelete(ctx); err != nil {
		return nil, err
	}
	// The caller's own preconditions held in the dry run, so these say the same or more.
	options.Preconditions = &metav1.Preconditions{
		UID: new(n.old.GetUID()), ResourceVersion: new(n.old.GetResourceVersion()),
	}
	return n.commit(ctx, n.deleteWith(options))
}

func (n *nodeWrite) validateDelete(ctx context.Context) error {
	if err := guard.ValidateNodeAccess(n.decided.Access, n.old); err != nil {
		return err
	}
	verdict := n.guard.Validate(n.decided.Access.Snapshot, n.old, nil)
	if err := verdict.Err(n.decided.GroupResource(), n.decided.Name); err != nil {
		return err
	}
	if err := guard.ValidateNodePods(ctx, n.decided.Access, n.old, n.listPods); err != nil {
		return err
	}
	// The caller may have lost the node while its pods were being listed.
	return n.confirmAccess(ctx, nil)
}

// listPods returns the metadata of pods in all namespaces. The caller is sent none of it.
func (n *nodeWrite) listPods(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
	query, err := metav1.ParameterCodec.EncodeParameters(&options, metav1.SchemeGroupVersion)
	if err != nil {
		return nil, err
	}
	response, err := n.client.Do(ctx, upstream.Request{ //nolint:bodyclose // ReadBody does.
		Path:   "/api/v1/pods",
		Query:  query,
		Header: http.Header{"Accept": {"application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"}},
		Grant:  []upstream.Group{upstream.ReadAll},
	})
	if err != nil {
		return nil, err
	}
	body, err := upstream.ReadBody(response)
	if err != nil {
		return nil, err
	}
	if err := codec.CheckSize(body, codec.MaxTokens); err != nil {
		return nil, err
	}
	pods := &metav1.PartialObjectMetadataList{}
	if err := json.Unmarshal(body, pods); err != nil {
		return nil, upstream.BadGateway(err)
	}
	return pods, nil
}

// deleteOptions reads the request's options as the API server does: from the body, or from the query if there is none.
func (n *nodeWrite) deleteOptions() (options metav1.DeleteOptions, err error) {
	if len(n.request.Body) == 0 {
		err = metascheme.ParameterCodec.DecodeParameters(n.request.Query, metav1.SchemeGroupVersion, &options)
	} else {
		err = runtime.DecodeInto(metascheme.Codecs.UniversalDeserializer(), n.request.Body, &options)
	}
	options.TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "DeleteOptions"}
	return options, err
}

func (n *nodeWrite) deleteWith(options metav1.DeleteOptions) upstream.Request {
	request := withContentType(n.request, runtime.ContentTypeJSON)
	request.Query = nil
	request.Body, _ = json.Marshal(options)
	return request
}
