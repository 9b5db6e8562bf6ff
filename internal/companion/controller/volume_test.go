package controller

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/tenantgate/tenantgate/internal/fake"
	"github.com/tenantgate/tenantgate/internal/guard"
	"github.com/tenantgate/tenantgate/tenancy"
)

func TestAVolumeOfATenantWithNoOwnersIsNotItsSuccessors(t *testing.T) {
	withTenant := func(uid, owners string) *tenancy.Snapshot {
		const tenant = `{apiVersion: capsule.clastix.io/v1beta2, kind: Tenant, metadata: {name: a, uid: %s}, spec: {owners: [%s]}}`
		return fake.Snapshot().With(fake.Decode[unstructured.Unstructured](fmt.Sprintf(tenant, uid, owners)))
	}
	first := withTenant("first", "")
	volume := desiredVolume(first, fake.Decode[corev1.PersistentVolume](
		`{spec: {claimRef: {namespace: a-1, name: data}}, status: {phase: Bound}}`))
	volume.Status.Phase = corev1.VolumeReleased
	if err := guard.ValidateBinding(first, volume, "a-2"); err != nil {
		t.Errorf("its own tenant cannot bind it: %v", err)
	}

	second := withTenant("second", "{kind: User, name: stranger}")
	if guard.ValidateBinding(second, desiredVolume(second, volume), "a-1") == nil {
		t.Error("a new Tenant of that name can bind it")
	}
}
