package guardedwrite

import (
	"cmp"
	"errors"
	"maps"
	"net/http"
	"slices"
	"strings"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	applycorev1 "k8s.io/client-go/applyconfigurations/core/v1"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/yaml"

	"github.com/tenantgate/tenantgate/internal/apis"
	"github.com/tenantgate/tenantgate/internal/codec"
	"github.com/tenantgate/tenantgate/internal/guard"
	"github.com/tenantgate/tenantgate/internal/upstream"
)

// A webhook that is not ours, such as Capsule's, may refuse the dry run for the very keys that we would strip. Then we
// work out the result ourselves, only to learn what to leave out. The rest is tried and validated like any other write.

// maxCopies limits the copy operations of a JSON patch that we apply ourselves, since each can double the node.
const maxCopies = 2

// maxPatchBytes limits a patch that we apply ourselves, since that takes memory by the square of its nesting.
const maxPatchBytes = 16 << 10

func deniedByWebhook(err error) bool {
	status, ok := errors.AsType[*apierrors.StatusError](err)
	return ok && strings.HasPrefix(status.Status().Message, `admission webhook "`)
}

// stripByPrediction replaces the request with one that leaves the protected keys as they are, if that differs.
func (n *nodeWrite) stripByPrediction(patchType types.PatchType) bool {
	next := &unstructured.Unstructured{}
	if data, err := n.predict(patchType); err != nil || next.UnmarshalJSON(data) != nil {
		return false
	}
	var request upstream.Request
	var err error
	dropped := n.guard.Validate(n.decided.Access.Snapshot, n.old, next).Protected
	if patchType == types.ApplyYAMLPatchType {
		request, err = n.strippedApply(guard.Verdict{Protected: dropped})
	} else {
		guard.Strip(n.old, next, dropped)
		request, err = n.requestFor(next)
	}
	if err != nil || len(dropped) == 0 {
		return false
	}
	n.request = request
	n.warnDropped(dropped)
	return true
}

// predict returns the JSON of the node that the request would leave.
func (n *nodeWrite) predict(patchType types.PatchType) ([]byte, error) {
	if err := codec.CheckSize(n.request.Body, codec.MaxTokensInParallel); err != nil {
		return nil, err
	}
	if n.request.Method == http.MethodPatch && len(n.request.Body) > maxPatchBytes {
		return nil, errors.ErrUnsupported
	}
	base := n.old
	if patchType == types.ApplyYAMLPatchType {
		base = n.withoutApplied()
	}
	old, err := base.MarshalJSON()
	if err != nil {
		return nil, err
	}
	switch body := n.request.Body; patchType {
	case types.MergePatchType, types.ApplyYAMLPatchType:
		if body, err = yaml.YAMLToJSON(body); err != nil {
			return nil, err
		}
		return jsonpatch.MergePatch(old, body)
	case types.StrategicMergePatchType:
		return strategicpatch.StrategicMergePatch(old, body, corev1.Node{})
	case types.JSONPatchType:
		patch, err := jsonpatch.DecodePatch(body)
		copies := slices.DeleteFunc(slices.Clone(patch), func(step jsonpatch.Operation) bool {
			return step.Kind() != "copy"
		})
		if err != nil || len(copies) > maxCopies {
			return nil, cmp.Or(err, errors.ErrUnsupported)
		}
		return patch.Apply(old)
	default:
		node := &corev1.Node{}
		if err := runtime.DecodeInto(scheme.Codecs.UniversalDeserializer(), body, node); err != nil {
			return nil, err
		}
		return runtime.Encode(scheme.Codecs.LegacyCodec(corev1.SchemeGroupVersion), node)
	}
}

// withoutApplied returns the node without the keys that the caller's field manager applied before, which go if it omits
// them.
func (n *nodeWrite) withoutApplied() *unstructured.Unstructured {
	node, _ := apis.Decode[corev1.Node](n.old)
	applied, err := applycorev1.ExtractNode(node, n.request.Query.Get("fieldManager"))
	if err != nil {
		return n.old
	}
	maps.DeleteFunc(node.Labels, func(key, _ string) bool { return labels.Set(applied.Labels).Has(key) })
	maps.DeleteFunc(node.Annotations, func(key, _ string) bool { return labels.Set(applied.Annotations).Has(key) })
	base := n.old.DeepCopy()
	base.SetLabels(node.Labels)
	base.SetAnnotations(node.Annotations)
	return base
}
