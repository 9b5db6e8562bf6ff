package guard

import (
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// maxMetadataBytes is many times what clients and the API server write for a namespace or a ProxySetting.
const maxMetadataBytes = 64 << 10

// MetadataSizeRefusal says why a write makes an object's managedFields, finalizers and ownerReferences too large, and
// returns "" if it does not. The API server has no limit on these, and our servers read namespaces and ProxySettings
// whole.
func MetadataSizeRefusal(old, next metav1.Object) string {
	bytesOf := func(object metav1.Object) int {
		counted := metav1.ObjectMeta{
			ManagedFields:   object.GetManagedFields(),
			Finalizers:      object.GetFinalizers(),
			OwnerReferences: object.GetOwnerReferences(),
		}
		return counted.Size()
	}
	if bytesOf(next) <= max(maxMetadataBytes, bytesOf(old)) {
		return ""
	}
	return fmt.Sprintf(
		"it may have %d bytes of managedFields, finalizers and ownerReferences. To clear managedFields, set them to [{}]",
		maxMetadataBytes)
}
