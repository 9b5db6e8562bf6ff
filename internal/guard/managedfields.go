package guard

import (
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// maxManagedFieldsBytes is many times what the API server itself writes for a namespace or a ProxySetting.
const maxManagedFieldsBytes = 64 << 10

// ManagedFieldsRefusal says why a write makes an object's managedFields too large, and returns "" if it does not.
// The API server keeps whatever a client puts there, and our servers read namespaces and ProxySettings whole.
func ManagedFieldsRefusal(old, next metav1.Object) string {
	bytesOf := func(object metav1.Object) int {
		return (&metav1.ObjectMeta{ManagedFields: object.GetManagedFields()}).Size()
	}
	if bytesOf(next) <= max(maxManagedFieldsBytes, bytesOf(old)) {
		return ""
	}
	return fmt.Sprintf("it may have %d bytes of managedFields. Set them to [{}] to clear them", maxManagedFieldsBytes)
}
