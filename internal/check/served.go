package check

import (
	"cmp"
	"context"
	_ "embed"
	"errors"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/discovery"

	"github.com/tenantgate/tenantgate/internal/tenancy"
)

// builtIn has a line for each resource of Kubernetes: its group and version, name, kind and scope.
// TestBuiltInKinds in e2e writes it from real API servers.
//
//go:embed builtin.txt
var builtIn string

// resource is one version of a resource or subresource.
type resource struct {
	schema.GroupVersionResource
	// kind may be of another group, for a subresource such as scale.
	kind       schema.GroupKind
	namespaced bool
	// fromFile is true for that of a CRD among the files.
	fromFile bool
}

// Served is what a cluster serves, as far as we know.
type Served struct {
	resources []resource
	// complete holds the groups of which we know every resource. Offline, a CRD's group may have more.
	complete sets.Set[string]
	// unreachable holds the groups whose discovery failed.
	unreachable sets.Set[string]
	offline     bool
}

// BuiltIn returns Kubernetes' own kinds.
func BuiltIn() *Served {
	served := &Served{offline: true, complete: sets.New[string]()}
	for line := range strings.Lines(builtIn) {
		fields := strings.Fields(line)
		version, _ := schema.ParseGroupVersion(fields[0])
		served.add(resource{version.WithResource(fields[1]), schema.ParseGroupKind(fields[2]), fields[3] == "Namespaced", false}, true)
	}
	return served
}

// Discover asks the cluster.
func Discover(ctx context.Context, client discovery.DiscoveryInterface) (*Served, error) {
	served := &Served{complete: sets.New[string](), unreachable: sets.New[string]()}
	_, lists, err := discovery.ToDiscoveryInterfaceWithContext(client).ServerGroupsAndResourcesWithContext(ctx)
	if partial, ok := errors.AsType[*discovery.ErrGroupDiscoveryFailed](err); ok {
		for version := range partial.Groups {
			served.unreachable.Insert(version.Group)
		}
	} else if err != nil {
		return nil, err
	}
	for _, list := range lists {
		version, _ := schema.ParseGroupVersion(list.GroupVersion)
		for _, r := range list.APIResources {
			served.add(resource{version.WithResource(r.Name), KindOf(version, r), r.Namespaced, false}, true)
		}
	}
	return served, nil
}

// KindOf returns the kind of a resource in discovery.
func KindOf(version schema.GroupVersion, r metav1.APIResource) schema.GroupKind {
	return schema.GroupKind{Group: cmp.Or(r.Group, version.Group), Kind: r.Kind}
}

func (s *Served) add(r resource, complete bool) {
	if s.resources = append(s.resources, r); complete {
		s.complete.Insert(r.Group)
	}
}

type definition struct {
	Spec struct {
		Group, Scope string
		Names        struct{ Plural, Kind string }
		Versions     []struct {
			Name         string
			Served       bool
			Subresources struct{ Status, Scale *struct{} }
		}
	}
}

// addDefinitions adds the CRDs among the objects.
func (s *Served) addDefinitions(objects []*unstructured.Unstructured) {
	for _, object := range objects {
		if object.GroupVersionKind().GroupKind() != (schema.GroupKind{Group: "apiextensions.k8s.io", Kind: "CustomResourceDefinition"}) {
			continue
		}
		crd, _ := tenancy.Decode[definition](object)
		for _, version := range crd.Spec.Versions {
			add := func(subresource string, kind schema.GroupKind, present bool) {
				if name := (schema.GroupVersion{Group: crd.Spec.Group, Version: version.Name}).WithResource(crd.Spec.Names.Plural + subresource); present && version.Served {
					s.add(resource{name, kind, crd.Spec.Scope == "Namespaced", true}, !s.offline)
				}
			}
			kind := schema.GroupKind{Group: crd.Spec.Group, Kind: crd.Spec.Names.Kind}
			add("", kind, true)
			add("/status", kind, version.Subresources.Status != nil)
			add("/scale", schema.GroupKind{Group: "autoscaling", Kind: "Scale"}, version.Subresources.Scale != nil)
		}
	}
}

func (s *Served) where(keep func(resource) bool) []resource {
	var kept []resource
	for _, r := range s.resources {
		if keep(r) {
			kept = append(kept, r)
		}
	}
	return kept
}

func (r resource) isSubresource() bool { return strings.Contains(r.Resource, "/") }

// resourceOf returns the resource that an object would be sent to.
func (s *Served) resourceOf(kind schema.GroupVersionKind) (resource, bool) {
	i := slices.IndexFunc(s.resources, func(r resource) bool {
		return r.kind == kind.GroupKind() && r.Version == kind.Version && !r.isSubresource()
	})
	if i < 0 {
		return resource{}, false
	}
	return s.resources[i], true
}
