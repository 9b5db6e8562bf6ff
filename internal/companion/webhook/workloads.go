package webhook

import (
	"context"
	"encoding/json"
	"fmt"

	"gomodules.xyz/jsonpatch/v2"
	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/tenantgate/tenantgate/internal/guard"
)

// defaults gives an object its tenant's default class, additional metadata and toleration.
func (s *server) defaults(_ context.Context, r *review) error {
	object, err := objectToMutate[unstructured.Unstructured](r)
	tenant := r.caller.Snapshot.TenantOf(r.Namespace)
	if err != nil || object == nil || tenant == nil {
		return err
	}
	// A client can nest anything in managedFields, and a diff takes memory by the square of the nesting.
	object.SetManagedFields(nil)
	original, err := object.MarshalJSON()
	if err != nil {
		return err
	}
	guard.SetDefaults(r.caller.Snapshot, tenant, object)
	mutated, err := object.MarshalJSON()
	if err != nil {
		return err
	}
	patch, err := jsonpatch.CreatePatch(original, mutated)
	if len(patch) > 0 {
		r.patch, err = json.Marshal(patch)
	}
	return err
}

// budget refuses the API server's charge of a quota if the tenant's budget has no room for it.
func (s *server) budget(ctx context.Context, r *review) error {
	old, next, err := objects[corev1.ResourceQuota](r)
	if err != nil || r.Operation != admissionv1.Update || r.dryRun() {
		return err
	}
	return s.Budgets.Admit(ctx, r.caller.Snapshot, old, next)
}

// ingress refuses a host that is taken.
func (s *server) ingress(_ context.Context, r *review) error {
	old, next, err := objects[networkingv1.Ingress](r)
	if err != nil || next == nil {
		return err
	}
	return s.Hosts.Validate(r.caller.Snapshot, old, next)
}

// volume refuses to bind a volume to a claim of another tenant than it had. The cluster binds a claim by writing it
// into the volume, whether the claim names the volume, selects it or merely fits it.
func (s *server) volume(_ context.Context, r *review) error {
	_, volume, err := objects[corev1.PersistentVolume](r)
	if err != nil || volume == nil || volume.Spec.ClaimRef == nil {
		return err
	}
	return guard.ValidateBinding(r.caller.Snapshot, volume, volume.Spec.ClaimRef.Namespace)
}

// claim refuses a claim that names a volume which it could never be bound to, so that its author learns why.
func (s *server) claim(ctx context.Context, r *review) error {
	_, claim, err := objects[corev1.PersistentVolumeClaim](r)
	if err != nil || claim == nil || claim.Spec.VolumeName == "" {
		return err
	}
	volume, err := s.Client.CoreV1().PersistentVolumes().Get(ctx, claim.Spec.VolumeName, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil
	}
	if err != nil {
		return fmt.Errorf("cannot read the volume: %s", err.Error())
	}
	return guard.ValidateBinding(r.caller.Snapshot, volume, r.Namespace)
}
