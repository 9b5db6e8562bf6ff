package controller

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/tenantgate/tenantgate/internal/apis"
	"github.com/tenantgate/tenantgate/internal/guard"
	"github.com/tenantgate/tenantgate/tenancy"
)

// The names of the indexes of the cache's PersistentVolumes.
const (
	byClaimNamespace = "byClaimNamespace"
	byTenant         = "byTenant"
)

// volumeReconciler labels each PersistentVolume with the tenant of its claim, and writes that Tenant's UID and
// owners into the annotation tenantgate.io/attached-to. The label and the annotation outlast the claim.
type volumeReconciler struct {
	client client.Client
	store  *tenancy.Store
}

func (r *volumeReconciler) addTo(ctx context.Context, mgr manager.Manager) error {
	indexes := map[string]func(*corev1.PersistentVolume) string{
		byTenant: guard.TenantOfVolume,
		byClaimNamespace: func(volume *corev1.PersistentVolume) string {
			return ptr.Deref(volume.Spec.ClaimRef, corev1.ObjectReference{}).Namespace
		},
	}
	for name, keyOf := range indexes {
		err := mgr.GetFieldIndexer().IndexField(ctx, &corev1.PersistentVolume{}, name, func(object client.Object) []string {
			volume, _ := object.(*corev1.PersistentVolume)
			return []string{keyOf(volume)}
		})
		if err != nil {
			return err
		}
	}
	return builder.ControllerManagedBy(mgr).
		For(&corev1.PersistentVolume{}).
		WatchesRawSource(onSnapshots(r.store, r.affectedBy)).
		WithOptions(controllerOptions()).
		Complete(logFailures("volume", r))
}

// affectedBy returns the volumes of the namespaces that may have changed their tenant, and those of edited Tenants.
func (r *volumeReconciler) affectedBy(ctx context.Context, _ *tenancy.Snapshot, diff tenancy.Diff) (names []string) {
	for index, keys := range map[string]sets.Set[string]{byClaimNamespace: diff.Namespaces, byTenant: diff.EditedTenants} {
		for key := range keys {
			var volumes corev1.PersistentVolumeList
			// This fails only before the cache has started, and then every volume is still to be reconciled.
			_ = r.client.List(ctx, &volumes, client.MatchingFields{index: key})
			for _, volume := range volumes.Items {
				names = append(names, volume.Name)
			}
		}
	}
	return names
}

// Reconcile brings one volume's label and record up to date.
func (r *volumeReconciler) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	snapshot, err := r.store.Snapshot()
	if err != nil {
		return resultOf(0, err)
	}
	volume := &corev1.PersistentVolume{}
	if err := r.client.Get(ctx, request.NamespacedName, volume); err != nil {
		return resultOf(0, client.IgnoreNotFound(err))
	}
	desired := desiredVolume(snapshot, volume)
	if equality.Semantic.DeepEqual(volume, desired) {
		return resultOf(0, nil)
	}
	patch := client.MergeFromWithOptions(volume, client.MergeFromWithOptimisticLock{})
	return resultOf(0, client.IgnoreNotFound(r.client.Patch(ctx, desired, patch)))
}

// desiredVolume returns a volume with the label and the annotation that it should have. The annotation follows edits of
// the Tenant's owners. A new Tenant of that name with other owners replaces it only by having the volume's claim.
func desiredVolume(snapshot *tenancy.Snapshot, volume *corev1.PersistentVolume) *corev1.PersistentVolume {
	desired := volume.DeepCopy()
	// A released volume keeps the namespace of its claim, which may have gone to another tenant since.
	var claimant *tenancy.Tenant
	if claim := volume.Spec.ClaimRef; claim != nil &&
		(volume.Status.Phase == corev1.VolumeBound || guard.TenantOfVolume(volume) == "") {
		claimant = snapshot.TenantOf(claim.Namespace)
		if name := snapshot.LastTenantOf(claim.Namespace); name != "" {
			metav1.SetMetaDataLabel(&desired.ObjectMeta, apis.LastTenantLabel, name)
		}
	}
	name := guard.TenantOfVolume(desired)
	tenant := snapshot.Tenant(name)
	record := tenancy.AttachmentOf(volume)
	isRecorded := record != nil && record.Tenant == name
	switch {
	case name == "":
		delete(desired.Annotations, tenancy.AttachmentAnnotation)
	case tenant == nil || isRecorded && len(ownersOf(tenant)) == 0:
		// The Tenant or its TenantOwners may be about to be restored.
	case !isRecorded || tenant == claimant || record.Continues(tenant):
		tenancy.NewAttachment(tenant).WriteTo(&desired.ObjectMeta)
	}
	return desired
}
