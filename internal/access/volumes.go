package access

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// volumes knows which claim each PersistentVolume is bound to. That goes by the volume's claimRef, which no tenant
// can write, and by the claim's UID, since a released volume keeps the name of a claim that anyone may make again.
type volumes struct {
	claimRefs   cowMap[string, claimRef]
	byNamespace index[string]
	claims      cowMap[types.NamespacedName, types.UID]
}

type claimRef struct {
	types.NamespacedName
	uid types.UID
	// since is the resourceVersion from which the volume has had it.
	since uint64
}

var volumeSources = []source{
	{PersistentVolumes, "PersistentVolume", false, (*Snapshot).setVolume},
	{Claims, "PersistentVolumeClaim", true, (*Snapshot).setClaim},
}

func (s *Snapshot) setVolume(key types.NamespacedName, object metav1.Object) {
	old, next := s.volumes.claimRefs.get(key.Name), claimRef{}
	if volume, ok := object.(*corev1.PersistentVolume); ok && volume.Spec.ClaimRef != nil {
		ref := volume.Spec.ClaimRef
		next = claimRef{types.NamespacedName{Namespace: ref.Namespace, Name: ref.Name}, ref.UID, s.editing}
	}
	if old.NamespacedName == next.NamespacedName && old.uid == next.uid {
		return
	}
	s.volumes.claimRefs.remove(key.Name)
	s.volumes.byNamespace.put(old.Namespace, key.Name, false)
	if s.touch(topic{about: namespaceVolumes, name: old.Namespace}); next.uid != "" {
		s.volumes.claimRefs.set(key.Name, next)
		s.volumes.byNamespace.put(next.Namespace, key.Name, true)
		s.touch(topic{about: namespaceVolumes, name: next.Namespace})
	}
}

func (s *Snapshot) setClaim(key types.NamespacedName, object metav1.Object) {
	switch {
	case object == nil:
		s.volumes.claims.remove(key)
	case object.GetUID() == s.volumes.claims.get(key):
		return
	default:
		s.volumes.claims.set(key, object.GetUID())
	}
	s.touch(topic{about: namespaceVolumes, name: key.Namespace})
}

// ClaimNamespace returns that of the claim which a volume is bound to, or nothing.
func (s *Snapshot) ClaimNamespace(volume string) string {
	if ref := s.volumes.claimRefs.get(volume); ref.uid == s.volumes.claims.get(ref.NamespacedName) {
		return ref.Namespace
	}
	return ""
}

// ClaimedVolumes returns the names of those that are bound to the claims of a namespace.
func (s *Snapshot) ClaimedVolumes(namespace string) (names []string) {
	for _, name := range s.volumes.byNamespace.get(namespace) {
		if s.ClaimNamespace(name) == namespace {
			names = append(names, name)
		}
	}
	return names
}

// VolumesChanged returns when the volumes that the user sees through the claims of their namespaces may last have changed.
func (w *UserAccess) VolumesChanged(namespaces []string) time.Time {
	at := w.ChangedIn(namespaces...)
	for _, namespace := range namespaces {
		at = w.Snapshot.latest(at, topic{about: namespaceVolumes, name: namespace})
	}
	return at
}

func (w *UserAccess) claimedSince() (since uint64) {
	for _, namespace := range w.Namespaces() {
		for _, name := range w.Snapshot.ClaimedVolumes(namespace) {
			since = max(since, w.Snapshot.Attached(namespace), w.Snapshot.volumes.claimRefs.get(name).since)
		}
	}
	return since
}
