package tenancy

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/tools/pager"

	"github.com/tenantgate/tenantgate/internal/apis"
	"github.com/tenantgate/tenantgate/internal/clients"
)

// This file is for check and explain, which look at a cluster or at files once.

type objectKey struct {
	kind string
	types.NamespacedName
}

// Load reads the cluster once.
func Load(ctx context.Context, client clients.Set, options Options) (*Snapshot, error) {
	s := NewSnapshot(options)
	s.keepsObjects = true
	for _, source := range slices.Concat(sources, volumeSources, classSources()) {
		err := s.load(ctx, source.withTaints(), client)
		// Someone who checks rules need not be allowed to read volumes or classes.
		spared := apierrors.IsForbidden(err) &&
			(source.resource == apis.PersistentVolumes || source.resource == apis.PersistentVolumeClaims ||
				source.isClass())
		if err != nil && !source.optional(err) && !spared {
			return nil, fmt.Errorf("cannot list %s: %w", source.resource.GroupResource(), err)
		}
	}
	return s, nil
}

// settingsPerPage is small, since a page is decoded whole, which takes many times a ProxySetting's size.
const settingsPerPage = 10

// load reads one resource, a page at a time.
func (s *Snapshot) load(ctx context.Context, source source, client clients.Set) error {
	pages := pager.New((&informer{source: source, clients: client}).listWatch().ListWithContext)
	pages.PageBufferSize = 0
	if source.resource == apis.ProxySettings {
		pages.PageSize = settingsPerPage
	}
	return pages.EachListItemWithAlloc(ctx, metav1.ListOptions{}, func(item runtime.Object) error {
		// A RoleBinding is not slimmed, so that Holders has the subjects of one that is too large.
		binding, isBinding := item.(*rbacv1.RoleBinding)
		if isBinding {
			source.put(s, types.NamespacedName{Namespace: binding.Namespace, Name: binding.Name}, binding)
			return nil
		}
		object, key, err := metaOf(item)
		if err == nil {
			source.put(s, key, object)
		}
		return err
	})
}

func sourceOf(kind schema.GroupKind) (source, bool) {
	i := slices.IndexFunc(sources, func(s source) bool { return s.resource.Group == kind.Group && s.kind == kind.Kind })
	if i < 0 {
		return source{}, false
	}
	return sources[i], true
}

// With returns the snapshot as it would be once the objects were applied.
func (s *Snapshot) With(objects ...*unstructured.Unstructured) *Snapshot {
	next := *s
	next.keepsObjects = true
	for _, object := range objects {
		source, ok := sourceOf(object.GroupVersionKind().GroupKind())
		if !ok {
			continue
		}
		var converted metav1.Object = object
		if typed, err := scheme.Scheme.New(object.GroupVersionKind()); err == nil &&
			runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, typed) == nil {
			converted, _ = typed.(metav1.Object)
		}
		if namespace, ok := converted.(*corev1.Namespace); ok {
			// The API server sets this label, by which members' namespaces are selected.
			metav1.SetMetaDataLabel(&namespace.ObjectMeta, corev1.LabelMetadataName, namespace.Name)
		}
		if source.resource == apis.ProxySettings {
			converted = slimCopy(object)
		}
		source.put(&next, types.NamespacedName{Namespace: object.GetNamespace(), Name: object.GetName()}, converted)
	}
	return &next
}

// Options returns the options that the snapshot was made with.
func (s *Snapshot) Options() Options { return s.options }

// Objects returns the objects of Capsule's kinds, sorted. A Store keeps them only after KeepObjects. They must not be
// changed.
func (s *Snapshot) Objects() []*unstructured.Unstructured {
	var objects []*unstructured.Unstructured
	for _, object := range s.objects.All() {
		objects = append(objects, object)
	}
	slices.SortFunc(objects, func(a, b *unstructured.Unstructured) int {
		return cmp.Or(cmp.Compare(a.GetKind(), b.GetKind()), cmp.Compare(a.GetNamespace(), b.GetNamespace()),
			cmp.Compare(a.GetName(), b.GetName()))
	})
	return objects
}

// HasClusterRole reports whether the ClusterRole exists.
func (s *Snapshot) HasClusterRole(name string) bool {
	_, ok := s.clusterRoles.Lookup(name)
	return ok
}

// HasNode reports whether any node matches.
func (s *Snapshot) HasNode(selector labels.Selector) bool {
	for _, set := range s.nodes.All() {
		if selector.Matches(set) {
			return true
		}
	}
	return false
}

// NodeLabels returns nil for a node that does not exist.
func (s *Snapshot) NodeLabels(name string) labels.Set { return s.nodes.Get(name) }
