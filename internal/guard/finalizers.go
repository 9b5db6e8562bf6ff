package guard

import (
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/sets"
)

// OnlyRemovesFinalizers compares an object with what a write would make of it.
func OnlyRemovesFinalizers(old, next *unstructured.Unstructured) bool {
	if !sets.New(old.GetFinalizers()...).HasAll(next.GetFinalizers()...) {
		return false
	}
	old = old.DeepCopy()
	next = next.DeepCopy()
	for _, field := range []string{"finalizers", "managedFields", "resourceVersion"} {
		unstructured.RemoveNestedField(old.Object, "metadata", field)
		unstructured.RemoveNestedField(next.Object, "metadata", field)
	}
	return equality.Semantic.DeepEqual(old, next)
}
