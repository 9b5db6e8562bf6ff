package nodewrite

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

	"github.com/tenantgate/tenantgate/internal/policy"
	"github.com/tenantgate/tenantgate/internal/upstream"
)

// change makes a create, an update or a patch.
func (a *attempt) change(ctx context.Context) (*http.Response, error) {
	contentType, _, _ := mime.ParseMediaType(a.Original.Header.Get("Content-Type"))
	if types.PatchType(contentType) == types.ApplyCBORPatchType {
		return nil, negotiation.NewUnsupportedMediaTypeError([]string{string(types.ApplyYAMLPatchType)})
	}
	next, err := a.dryRun(ctx, a.Original)
	if a.Strip && a.old != nil && deniedByWebhook(err) && a.stripFirst(types.PatchType(contentType)) {
		if next, err = a.dryRun(ctx, a.Original); apierrors.IsConflict(err) {
			return nil, upstream.ErrChanged
		}
	}
	if err != nil {
		return nil, err
	}
	dropped, err := a.validate(next, a.Strip)
	if err != nil {
		return nil, err
	}
	a.warnDropped(dropped)
	if types.PatchType(contentType) == types.ApplyYAMLPatchType && a.old != nil {
		return a.apply(ctx, dropped)
	}
	// What is written is the validated node itself, so no trick in the text of a patch can come between the two.
	policy.Strip(a.old, next, dropped)
	if a.old != nil {
		// The API server works out who owns what. A forged entry could make a controller's next apply drop a protected key.
		next.SetManagedFields(a.old.GetManagedFields())
	}
	request, err := a.requestFor(next)
	if err != nil {
		return nil, err
	}
	return a.commit(ctx, request)
}

func (a *attempt) warnDropped(dropped []policy.ProtectedChange) {
	for _, change := range dropped {
		a.warn(change.String() + ", so that change was dropped")
	}
}

// validate returns the changes to drop, or why the write is refused.
func (a *attempt) validate(next *unstructured.Unstructured, strip bool) (dropped []policy.ProtectedChange, err error) {
	// A dry run leaves the version of the node that it started from, and none if it would create one.
	if a.old == nil && next.GetResourceVersion() != "" || a.old != nil && next.GetResourceVersion() != a.old.GetResourceVersion() {
		return nil, upstream.ErrChanged
	}
	verdict := a.Guard.Validate(a.Access.Snapshot, a.old, next)
	if strip && len(verdict.Refusals) == 0 {
		return verdict.Protected, nil
	}
	return nil, verdict.Err(a.GroupResource(), next.GetName())
}

// requestFor writes a validated node with the caller's verb, which their own rights may be limited to.
func (a *attempt) requestFor(next *unstructured.Unstructured) (request upstream.Request, err error) {
	request, contentType := a.Original, runtime.ContentTypeJSON
	if a.old == nil {
		// Only a create fails if the node appears meanwhile. An apply would merge into it unjudged.
		request.Method, request.Path, request.Query = http.MethodPost, "/api/v1/nodes", withQuery(request.Query)
		request.Query.Del("force")
	}
	if request.Body, err = next.MarshalJSON(); err == nil && request.Method == http.MethodPatch {
		contentType = string(types.MergePatchType)
		// Left out of one side, the version ends up in the patch, as its precondition.
		base := a.old.DeepCopy()
		base.SetResourceVersion("")
		var old []byte
		if old, err = base.MarshalJSON(); err == nil {
			request.Body, err = jsonpatch.CreateMergePatch(old, request.Body)
		}
	}
	request.Header = withHeader(request.Header, "Content-Type", contentType)
	return request, err
}

// apply stays an apply, so that the caller's field manager owns what it sets. The configuration
// that is sent is the very one that was tried.
func (a *attempt) apply(ctx context.Context, dropped []policy.ProtectedChange) (*http.Response, error) {
	request, err := a.strippedApply(dropped)
	if err != nil {
		return nil, err
	}
	next, err := a.dryRun(ctx, request)
	if apierrors.IsConflict(err) {
		return nil, upstream.ErrChanged
	}
	if err != nil {
		return nil, err
	}
	if _, err := a.validate(next, false); err != nil {
		return nil, err
	}
	return a.commit(ctx, request)
}

func (a *attempt) strippedApply(dropped []policy.ProtectedChange) (upstream.Request, error) {
	configuration, request := &unstructured.Unstructured{}, a.Original
	data, err := yaml.YAMLToJSON(request.Body)
	if err != nil || configuration.UnmarshalJSON(data) != nil {
		return request, apierrors.NewBadRequest("the configuration to apply is not a Node")
	}
	policy.Strip(a.old, configuration, dropped)
	configuration.SetResourceVersion(a.old.GetResourceVersion())
	request.Body, err = configuration.MarshalJSON()
	return request, err
}
