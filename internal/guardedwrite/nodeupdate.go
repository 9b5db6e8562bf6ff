package guardedwrite

import (
	"context"
	"mime"
	"net/http"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apiserver/pkg/endpoints/handlers/negotiation"
	"sigs.k8s.io/yaml"

	"github.com/tenantgate/tenantgate/internal/codec"
	"github.com/tenantgate/tenantgate/internal/guard"
	"github.com/tenantgate/tenantgate/internal/upstream"
)

// update makes an update or a patch. A create comes here too, and the guard refuses it once the dry run has shown that
// RBAC does not.
func (n *nodeWrite) update(ctx context.Context) (*http.Response, error) {
	contentType, _, _ := mime.ParseMediaType(n.request.Header.Get("Content-Type"))
	patchType := types.PatchType(contentType)
	if patchType == types.ApplyCBORPatchType {
		return nil, negotiation.NewUnsupportedMediaTypeError([]string{string(types.ApplyYAMLPatchType)})
	}
	next, err := n.dryRunSkippingWebhook(ctx, n.request)
	if n.strip && n.old != nil && deniedByWebhook(err) && n.stripByPrediction(patchType) {
		next, err = n.dryRunSkippingWebhook(ctx, n.request)
		if apierrors.IsConflict(err) {
			return nil, errChanged
		}
	}
	if err != nil {
		return nil, err
	}
	verdict, err := n.validate(next)
	if err != nil {
		return nil, err
	}
	if err := n.refusal(verdict, next.GetName()); err != nil {
		return nil, err
	}
	n.warnDropped(verdict.Protected)
	if patchType == types.ApplyYAMLPatchType {
		return n.apply(ctx, verdict)
	}
	// What is written is the validated node itself, so no trick in the text of a patch can come between the two.
	guard.Strip(n.old, next, verdict.Protected)
	// The API server works out who owns what. A forged entry could make a controller's next apply drop a protected key.
	next.SetManagedFields(n.old.GetManagedFields())
	request, err := n.requestFor(next)
	if err != nil {
		return nil, err
	}
	return n.commit(ctx, request)
}

// refusal returns the 403 for a verdict, or nil if the write may go on. In strip mode, protected changes alone are no
// reason to refuse. Neither is verdict.Reassigned: an apply that merely repeats a protected label becomes one of its
// field managers, so the write is made with the old field managers instead.
func (n *nodeWrite) refusal(verdict guard.Verdict, name string) error {
	if n.strip && len(verdict.Refusals) == 0 {
		return nil
	}
	verdict.Reassigned = nil
	return verdict.Err(n.decided.GroupResource(), name)
}

func (n *nodeWrite) warnDropped(dropped []guard.ProtectedChange) {
	for _, change := range dropped {
		n.warn(change.String() + ", so that change was dropped")
	}
}

// validate returns the guard's verdict on the outcome of a dry run. It fails if the node is not the caller's to change.
func (n *nodeWrite) validate(next *unstructured.Unstructured) (guard.Verdict, error) {
	if err := n.checkUnchanged(next); err != nil {
		return guard.Verdict{}, err
	}
	if n.old != nil {
		if err := guard.ValidateNodeAccess(n.decided.Access, n.old); err != nil {
			return guard.Verdict{}, err
		}
	}
	return n.guard.Validate(n.decided.Access.Snapshot, n.old, next), nil
}

// requestFor returns the request that stores a validated node: a PUT for an update, and a merge patch for a patch.
// It keeps the caller's verb, because their RBAC may allow only that verb.
func (n *nodeWrite) requestFor(next *unstructured.Unstructured) (upstream.Request, error) {
	request := withContentType(n.request, runtime.ContentTypeJSON)
	var err error
	request.Body, err = next.MarshalJSON()
	if err != nil || request.Method != http.MethodPatch {
		return request, err
	}
	// With no resourceVersion in the base, the patch contains it. The API server then applies the patch only if the
	// node is still at that version.
	base := n.old.DeepCopy()
	base.SetResourceVersion("")
	old, err := base.MarshalJSON()
	if err != nil {
		return request, err
	}
	request.Header.Set("Content-Type", string(types.MergePatchType))
	request.Body, err = jsonpatch.CreateMergePatch(old, request.Body)
	return request, err
}

// apply stays an apply, so that the caller's field manager owns what it sets. The configuration is tried again
// without what the first verdict found, and the one that is sent is the very one that was tried.
func (n *nodeWrite) apply(ctx context.Context, first guard.Verdict) (*http.Response, error) {
	request, err := n.strippedApply(first)
	if err != nil {
		return nil, err
	}
	next, err := n.dryRunSkippingWebhook(ctx, request)
	if apierrors.IsConflict(err) {
		return nil, errChanged
	}
	if err != nil {
		return nil, err
	}
	verdict, err := n.validate(next)
	if err != nil {
		return nil, err
	}
	if err := verdict.Err(n.decided.GroupResource(), n.decided.Name); err != nil {
		return nil, err
	}
	for _, field := range first.Reassigned {
		n.warn(field.String() + " is protected, so it keeps the field managers that it had")
	}
	return n.commit(ctx, request)
}

// strippedApply returns the caller's apply without what a verdict found, tied to the node that was read.
func (n *nodeWrite) strippedApply(verdict guard.Verdict) (upstream.Request, error) {
	configuration := &unstructured.Unstructured{}
	request := n.request
	if err := codec.CheckSize(request.Body, codec.MaxTokensInParallel); err != nil {
		return request, err
	}
	data, err := yaml.YAMLToJSON(request.Body)
	if err != nil || configuration.UnmarshalJSON(data) != nil {
		return request, apierrors.NewBadRequest("the configuration to apply is not a Node")
	}
	guard.StripApply(n.old, configuration, request.Query.Get("fieldManager"), n.decided.Subresource, verdict)
	configuration.SetResourceVersion(n.old.GetResourceVersion())
	request.Body, err = configuration.MarshalJSON()
	return request, err
}
