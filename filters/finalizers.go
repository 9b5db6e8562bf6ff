package filters

import (
	"encoding/json"
	"errors"
	"net/http"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/retry"

	"github.com/tenantgate/tenantgate/internal/policy"
	"github.com/tenantgate/tenantgate/internal/upstream"
)

var (
	errOnlyFinalizers = errors.New("the namespace is being deleted, so all that you can change in it is to remove finalizers")
	errObjectChanged  = errors.New("the object kept changing while the write was being validated; please try again")
)

// WithFinalizerRemoval lets an owner remove finalizers in a namespace that has lost its RoleBindings to deletion, where that was decided.
func WithFinalizerRemoval(next http.Handler, cluster *Cluster) http.Handler {
	return filter(func(w http.ResponseWriter, r *http.Request) error {
		d := decisionOf(r)
		if d.Action != policy.Finalize {
			next.ServeHTTP(w, r)
			return nil
		}
		changed := func(err error) bool { return errors.Is(err, errObjectChanged) }
		err := retry.OnError(retry.DefaultRetry, changed, func() error { return cluster.removeFinalizers(w, r) })
		if changed(err) {
			return apierrors.NewConflict(d.GroupResource(), d.Name, err)
		}
		return err
	})
}

// removeFinalizers makes the caller's write only as a dry run. The real one is a patch of the finalizers alone.
func (c *Cluster) removeFinalizers(w http.ResponseWriter, r *http.Request) error {
	ctx, d := r.Context(), decisionOf(r)
	body, err := readBody(r)
	if err != nil {
		return err
	}
	if !d.NamesObject() {
		return forbidden(r, errOnlyFinalizers)
	}
	path, lent := upstream.Path(d.GroupVersionResource, d.Namespace, d.Name), []upstream.Group{upstream.RemoveFinalizers}
	old, _, err := c.client.Object(ctx, upstream.Request{Path: path, Lend: upstream.ReaderOf(d.GroupResource())})
	if err != nil {
		return err
	}
	query := r.URL.Query()
	query.Set("dryRun", metav1.DryRunAll)
	result, _, err := c.client.Object(ctx, upstream.Request{Method: r.Method, Path: path, Query: query, Header: r.Header, Body: body, Lend: lent})
	// While those two waited at the API server, another tenant may have taken the namespace's name. Even an error can quote the object.
	if now, _ := c.decide(r); now.Action != policy.Finalize || now.Access.Snapshot.Attached(d.Namespace) != d.Access.Snapshot.Attached(d.Namespace) {
		return apierrors.NewConflict(d.GroupResource(), d.Name, errors.New("your access to the namespace has changed. Try again"))
	}
	if err != nil {
		return err
	}
	// A dry run leaves the version that it started from.
	if result.GetResourceVersion() != old.GetResourceVersion() {
		return errObjectChanged
	}
	if !policy.OnlyRemovesFinalizers(old, result) {
		return forbidden(r, errOnlyFinalizers)
	}

	patch := unstructured.Unstructured{}
	patch.SetFinalizers(append([]string{}, result.GetFinalizers()...))
	patch.SetResourceVersion(old.GetResourceVersion())
	write := upstream.Request{Method: http.MethodPatch, Path: path, Query: r.URL.Query(), Header: only(r.Header, "Accept"), Lend: lent}
	write.Query.Del("force")
	write.Header.Set("Content-Type", string(types.MergePatchType))
	write.Body, _ = json.Marshal(patch.Object)
	response, err := c.client.Do(ctx, write)
	if apierrors.IsConflict(err) {
		// If the conflict is with the caller's own precondition, the next dry run reports it.
		return errObjectChanged
	}
	if err != nil {
		return err
	}
	return relay(w, response)
}
