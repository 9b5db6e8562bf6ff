package tenancy

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tenantgate/tenantgate/internal/apis"
	"github.com/tenantgate/tenantgate/internal/cow"
)

// volumes knows which claim each PersistentVolume is bound to. That goes by the volume's claimRef, which no tenant
// can write, and by the claim's UID, since a released volume keeps the name of a claim that anyone may make again.
type volumes struct {
	claimRefs   cow.Map[string, claimRef]
	byNamespace cow.Index[string]
	claims      cow.Map[types.NamespacedName, types.UID]
}

type claimRef struct {
	types.NamespacedName
	uid types.UID
	// since is the resourceVersion from which the volume has had it.
	since uint64
}

var volumeSources = []source{
	{apis.PersistentVolumes, "PersistentVolume", false, (*Snapshot).setVolume},
	{apis.PersistentVolumeClaims, "PersistentVolumeClaim", true, (*Snapshot).setClaim},
}

func (s *Snapshot) setVolume(key types.NamespacedName, object metav1.Object) {
	old := s.volumes.claimRefs.Get(key.Name)
	next := claimRef{}
	if volume, ok := object.(*corev1.PersistentVolume); ok && volume.Spec.ClaimRef != nil {
		ref := volume.Spec.ClaimRef
		next = claimRef{types.NamespacedName{Namespace: ref.Namespace, Name: ref.Name}, ref.UID, s.editing}
	}
	if old.NamespacedName == next.NamespacedName && old.uid == next.uid {
		return
	}
	s.volumes.claimRefs.Remove(key.Name)
	s.volumes.byNamespace.Put(old.Namespace, key.Name, false)
	s.noteChange(changeKey{changeType: namespaceVolumes, name: old.Namespace})
	if next.uid != "" {
		s.volumes.claimRefs.Set(key.Name, next)
		s.volumes.byNamespace.Put(next.Namespace, key.Name, true)
		s.noteChange(changeKey{changeType: namespaceVolumes, name: next.Namespace})
	}
}

func (s *Snapshot) setClaim(key types.NamespacedName, object metav1.Object) {
	switch {
	case object == nil:
		s.volumes.claims.Remove(key)
	case object.GetUID() == s.volumes.claims.Get(key):
		return
	default:
		s.volumes.claims.Set(key, object.GetUID())
	}
	s.noteChange(changeKey{changeType: namespaceVolumes, name: key.Namespace})
}

// ClaimNamespace returns the namespace of the claim that a volume is bound to, or nothing.
func (s *Snapshot) ClaimNamespace(volume string) string {
	if ref := s.volumes.claimRefs.Get(volume); ref.uid == s.volumes.claims.Get(ref.NamespacedName) {
		return ref.Namespace
	}
	return ""
}

// ClaimedVolumes returns the names of the volumes that are bound to the claims of a namespace.
func (s *Snapshot) ClaimedVolumes(namespace string) (names []string) {
	for _, name := range s.volumes.byNamespace.Get(namespace) {
		if s.ClaimNamespace(name) == namespace {
			names = append(names, name)
		}
	}
	return names
}

// VolumesChanged returns when the volumes that the user sees through the claims of their namespaces may last have
// changed.
func (access *UserAccess) VolumesChanged(namespaces []string) time.Time {
	at := access.ChangedIn(namespaces...)
	for _, namespace := range namespaces {
		at = access.Snapshot.latest(at, changeKey{changeType: namespaceVolumes, name: namespace})
	}
	return at
}

func (access *UserAccess) claimedSince() (since uint64) {
	for _, namespace := range access.Namespaces() {
		for _, name := range access.Snapshot.ClaimedVolumes(namespace) {
			since = max(since, access.Snapshot.AttachedVersion(namespace),
				access.Snapshot.volumes.claimRefs.Get(name).since)
		}
	}
	return since
}
