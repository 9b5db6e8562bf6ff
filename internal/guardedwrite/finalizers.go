package guardedwrite

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/http"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tenantgate/tenantgate/internal/decision"
	"github.com/tenantgate/tenantgate/internal/guard"
	"github.com/tenantgate/tenantgate/internal/upstream"
)

var errOnlyFinalizers = errors.New(
	"the namespace is being deleted, so all that you can change in it is to remove finalizers")

// removeFinalizers lets an owner remove finalizers in a namespace that has lost its RoleBindings to deletion.
// The caller's request is only ever a dry run. The real write is a patch of the finalizers alone.
func removeFinalizers(ctx context.Context, a *attempt) (*http.Response, error) {
	resource := a.decided.GroupResource()
	name := a.decided.Name
	namespace := a.decided.Namespace
	if !a.decided.NamesObject() {
		return nil, apierrors.NewForbidden(resource, name, errOnlyFinalizers)
	}
	// While a request waits at the API server, the namespace may go, and another tenant may take its name.
	attached := a.decided.Access.Snapshot.AttachedVersion(namespace)
	a.grant = []upstream.Group{upstream.RemoveFinalizers}
	a.isGranted = func(now decision.Decision, _ *unstructured.Unstructured) bool {
		return now.Action == decision.Finalize && now.Access.Snapshot.AttachedVersion(namespace) == attached
	}

	var err error
	a.old, err = a.read(ctx)
	if err != nil {
		return nil, err
	}
	if a.old == nil {
		return nil, cmp.Or[error](a.confirmAccess(ctx, nil), apierrors.NewNotFound(resource, name))
	}
	result, err := a.dryRun(ctx, a.request)
	if err != nil {
		return nil, err
	}
	if err := a.checkUnchanged(result); err != nil {
		return nil, err
	}
	if !guard.OnlyRemovesFinalizers(a.old, result) {
		return nil, apierrors.NewForbidden(resource, name, errOnlyFinalizers)
	}

	var patch unstructured.Unstructured
	patch.SetFinalizers(append([]string{}, result.GetFinalizers()...))
	patch.SetResourceVersion(a.old.GetResourceVersion())
	write := withContentType(a.request, string(types.MergePatchType))
	write.Method = http.MethodPatch
	write.Query = cloneQuery(write.Query)
	write.Query.Del("force")
	write.Body, err = json.Marshal(patch.Object)
	if err != nil {
		return nil, err
	}
	return a.commit(ctx, write)
}
