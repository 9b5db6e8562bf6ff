package filters

import (
	"context"
	"encoding/json"
	"mime"
	"net/http"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/util/csaupgrade"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/yaml"

	"github.com/tenantgate/tenantgate/internal/apis"
	"github.com/tenantgate/tenantgate/internal/codec"
	"github.com/tenantgate/tenantgate/internal/decision"
	"github.com/tenantgate/tenantgate/internal/upstream"
)

// appliesNewNamespace reports whether a request applies a namespace that does not exist, as Helm 4 does.
// Beside Capsule, owners may patch every namespace, so the apply needs no help there.
func appliesNewNamespace(r *http.Request) bool {
	decided := decisionOf(r)
	contentType, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type"))
	isApply := decided.Verb == "patch" && decided.Subresource == "" &&
		types.PatchType(contentType) == types.ApplyYAMLPatchType
	snapshot := decided.Access.Snapshot
	return decided.Action == decision.Forward && isApply && snapshot.Options().Standalone &&
		!snapshot.HasNamespace(decided.Name)
}

// apply creates the namespace, waits for the caller's rights in it, and then lets the apply go on.
// Every request is made with the caller's own rights.
func (n newNamespaces) apply(w http.ResponseWriter, r *http.Request, next http.Handler) error {
	create, err := n.createInPlaceOf(r)
	if err != nil {
		return err
	}
	created, err := n.client.Do(r.Context(), create)
	if apierrors.IsAlreadyExists(err) {
		// The snapshot was a moment behind, so this is an ordinary apply.
		next.ServeHTTP(w, r)
		return nil
	}
	if err != nil {
		return err
	}
	defer created.Body.Close()
	if create.Query.Has("dryRun") {
		return relay(w, created)
	}
	namespace, usable, err := n.await(r, created)
	if err != nil {
		return err
	}
	if !usable {
		// The namespace has all that the apply asks for, which is as much as the caller can do yet.
		return relay(w, created)
	}
	if err := n.markAsApplied(r.Context(), namespace.Name, create.Query.Get("fieldManager")); err != nil {
		return err
	}
	next.ServeHTTP(w, modifyResponse(r, func(response *http.Response) error {
		if response.StatusCode == http.StatusOK {
			response.StatusCode = http.StatusCreated
		}
		return nil
	}))
	return nil
}

// createInPlaceOf returns a create of the configuration that a request applies. It has all of that
// configuration, so that admission accepts or refuses the namespace as a whole.
func (n newNamespaces) createInPlaceOf(r *http.Request) (upstream.Request, error) {
	body, err := readBody(r)
	if err != nil {
		return upstream.Request{}, err
	}
	if err := codec.CheckSize(body, codec.MaxTokensInParallel); err != nil {
		return upstream.Request{}, err
	}
	release, err := n.decoding.Acquire(r.Context(), queueOf(decisionOf(r).Access))
	if err != nil {
		return upstream.Request{}, err
	}
	defer release()
	create := upstream.Request{
		Method: http.MethodPost,
		Path:   upstream.Path(apis.Namespaces, ""),
		Query:  r.URL.Query(),
		Header: only(r.Header, "Accept"),
	}
	create.Query.Del("force")
	create.Header.Set("Content-Type", runtime.ContentTypeJSON)
	var applied metav1.PartialObjectMetadata
	create.Body, err = yaml.YAMLToJSON(body)
	if err == nil {
		err = json.Unmarshal(create.Body, &applied)
	}
	switch {
	case err != nil:
		return create, apierrors.NewBadRequest("the configuration to apply is not a Namespace: " + err.Error())
	case applied.Name != decisionOf(r).Name:
		return create, apierrors.NewBadRequest("the name of the object does not match the name in the URL")
	case create.Query.Get("fieldManager") == "":
		return create, apierrors.NewBadRequest("an apply needs a fieldManager")
	}
	return create, nil
}

// markAsApplied gives the fields that a manager set by a create to that manager's applies.
// Otherwise its next apply could neither change nor remove them.
func (n newNamespaces) markAsApplied(ctx context.Context, name, manager string) error {
	path := upstream.Path(apis.Namespaces, "", name)
	return retry.RetryOnConflict(retry.DefaultRetry, func() error {
		// An empty patch is a read that needs no other right than the apply does.
		patch := upstream.Request{
			Method: http.MethodPatch,
			Path:   path,
			Header: http.Header{"Content-Type": {string(types.JSONPatchType)}},
			Body:   []byte("[]"),
		}
		live, _, err := n.client.Object(ctx, patch, codec.MaxTokensInParallel)
		if err != nil {
			return err
		}
		namespace, err := apis.Decode[corev1.Namespace](live)
		if err != nil {
			return err
		}
		patch.Body, err = csaupgrade.UpgradeManagedFieldsPatch(namespace, sets.New(manager), manager)
		if patch.Body == nil {
			return err
		}
		_, _, err = n.client.Object(ctx, patch, codec.MaxTokensInParallel)
		return err
	})
}
