package filters

import (
	"bytes"
	"io"
	"net/http"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/tenantgate/tenantgate/internal/authz"
	"github.com/tenantgate/tenantgate/internal/codec"
	"github.com/tenantgate/tenantgate/internal/decision"
	"github.com/tenantgate/tenantgate/internal/keyed"
	"github.com/tenantgate/tenantgate/internal/upstream"
	"github.com/tenantgate/tenantgate/tenancy"
)

// WithNoOpWrites lets an installer carry on when its namespace or CRD is there already. Installers create or apply
// those every time, and give up on a 403. If the caller can read the object, a refused create gets AlreadyExists
// instead, and a refused apply that would change nothing gets the object. The filter writes nothing.
func WithNoOpWrites(
	next http.Handler, client *upstream.Client, store tenancy.Source, decider decision.Decider,
) http.Handler {
	writes := noOpWrites{client: client, store: store, decider: decider, decoding: &keyed.Semaphore{Size: 1}}
	return filter(func(w http.ResponseWriter, r *http.Request) error {
		decided := decisionOf(r)
		mayBeNoOp := decided.Action == decision.Forward && decision.MayBeNoOp(decided.Request)
		if !mayBeNoOp || decided.Access == nil || !decided.Access.IsOwnerOrMember() {
			next.ServeHTTP(w, r)
			return nil
		}
		body, err := readBody(r)
		if err != nil {
			return err
		}
		next.ServeHTTP(w, modifyResponse(r, func(response *http.Response) error {
			if response.StatusCode != http.StatusForbidden || !lacksOnlyARight(r, decider) {
				return nil
			}
			return writes.answer(r, body, response)
		}))
		return nil
	})
}

type noOpWrites struct {
	client  *upstream.Client
	store   tenancy.Source
	decider decision.Decider
	// decoding lets each tenant have one write compared at a time, since a decoded CRD takes much memory.
	decoding *keyed.Semaphore
}

// objectIn returns the object in a request's body. Of a typed client's protobuf it returns only the name. The object is
// empty if the body is malformed or too large.
func objectIn(body []byte) *unstructured.Unstructured {
	sent := &unstructured.Unstructured{}
	if _, item, err := codec.ReadObject(body, codec.Protobuf); err == nil {
		sent.SetName(item.Name)
	} else if codec.CheckSize(body, codec.MaxTokens) == nil {
		_ = yaml.Unmarshal(body, &sent.Object)
	}
	return sent
}

// answer replaces the refusal of a write that would have changed nothing. It leaves any other refusal as it is.
func (n noOpWrites) answer(r *http.Request, body []byte, response *http.Response) error {
	decided := decisionOf(r)
	release, err := n.decoding.Acquire(r.Context(), queueOf(decided.Access))
	if err != nil {
		return err
	}
	defer release()
	sent := objectIn(body)
	live := n.readable(r, sent.GetName())
	if live == nil || live.GetDeletionTimestamp() != nil {
		return nil
	}
	if decided.Verb == "create" {
		return apierrors.NewAlreadyExists(decided.GroupResource(), live.GetName())
	}
	isApply := strings.HasPrefix(r.Header.Get("Content-Type"), string(types.ApplyYAMLPatchType))
	if !isApply || decided.Name != live.GetName() || !decision.Unchanged(sent, live) {
		return nil
	}
	encoded, err := live.MarshalJSON()
	if err != nil {
		return err
	}
	_ = response.Body.Close()
	response.StatusCode = http.StatusOK
	response.Header = http.Header{"Content-Type": {runtime.ContentTypeJSON}}
	response.ContentLength = int64(len(encoded))
	response.Body = io.NopCloser(bytes.NewReader(encoded))
	return nil
}

// readable returns the object of the request's resource that a get would give the caller, or nil.
func (n noOpWrites) readable(r *http.Request, name string) *unstructured.Unstructured {
	ctx := r.Context()
	write := decisionOf(r)
	get := authz.Request{Verb: "get", GroupVersionResource: write.GroupVersionResource, Name: name}
	get, served, _ := n.decider.Normalize(ctx, get)
	// The caller may have taken long to send the body, so the snapshot of their write may be old.
	snapshot, err := n.store.Snapshot()
	if !served || err != nil || !get.NamesObject() || upstream.Impersonable(write.Access.User) != nil {
		return nil
	}
	decided, _ := n.decider.Decide(ctx, write.Access.At(snapshot), get)
	request := upstream.Request{Path: upstream.Path(get.GroupVersionResource, "", name)}
	if decided.Action == decision.Filter {
		request.Grant = upstream.ReaderOf(get.GroupResource())
	}
	live, _, err := n.client.Object(ctx, request, codec.MaxTokens)
	if err != nil || decided.Action != decision.Forward && !decided.Scope.Admits("", name, labels.Set(live.GetLabels())) {
		return nil
	}
	return live
}
