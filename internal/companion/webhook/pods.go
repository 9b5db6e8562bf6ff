package webhook

import (
	"context"
	"encoding/json"
	"fmt"

	"gomodules.xyz/jsonpatch/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/tenantgate/tenantgate/internal/guard"
)

// workload is a Pod or a DaemonSet.
type workload struct {
	Spec struct {
		corev1.PodSpec `json:",inline"`

		Template corev1.PodTemplateSpec `json:"template"`
	} `json:"spec"`
}

// pods adds its namespace's pool to a new pod, and points the pod at the proxy if its ServiceAccount says so. A DaemonSet
// gets the pool too, since it would otherwise leave a pod pending for every other node. A value that contradicts the
// pool stays, for the chart's policy to refuse.
func (s *server) pods(ctx context.Context, r *review) error {
	object, err := objectToMutate[workload](r)
	if err != nil || object == nil {
		return err
	}
	pool, err := s.poolOf(ctx, r)
	if err != nil {
		return err
	}
	var patch []jsonpatch.Operation
	path := "/spec/nodeSelector"
	selector := object.Spec.NodeSelector
	if r.Resource.Resource == "daemonsets" {
		path = "/spec/template/spec/nodeSelector"
		selector = object.Spec.Template.Spec.NodeSelector
	} else if s.usesProxy(r.Namespace, object.Spec.ServiceAccountName) {
		patch = s.Proxy.patchFor(&object.Spec.PodSpec)
	}
	if merged := labels.Merge(pool, selector); len(merged) > len(selector) {
		patch = append(patch, jsonpatch.NewOperation("add", path, merged))
	}
	if len(patch) > 0 {
		r.patch, err = json.Marshal(patch)
	}
	return err
}

// poolOf spares the API server a read where the Tenant has a pool. Otherwise an administrator may have given the
// namespace one, or the namespace may be too new for any cache.
func (s *server) poolOf(ctx context.Context, r *review) (labels.Set, error) {
	if tenant := r.caller.Snapshot.TenantOf(r.Namespace); tenant != nil && len(tenant.Spec.NodeSelector) > 0 {
		return tenant.Spec.NodeSelector, nil
	}
	namespace, err := s.Live.Get(ctx, r.Namespace)
	if err != nil {
		return nil, fmt.Errorf("cannot read the namespace: %s", err.Error())
	}
	return guard.PoolOf(namespace)
}
