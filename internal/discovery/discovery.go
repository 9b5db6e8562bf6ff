// Package discovery is the one reader of discovery. Unlike client-go's RESTMapper, it knows each resource's verbs,
// and reads again for a resource that it does not know, so that a new CRD works at once.
package discovery

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/metadata/metadatainformer"
	toolscache "k8s.io/client-go/tools/cache"

	"github.com/tenantgate/tenantgate/internal/apis"
)

const (
	ttl = 30 * time.Second
	// pause spaces out the reads that requests for unknown resources cause.
	pause = 200 * time.Millisecond
	// discoveryLag is how far discovery may be behind a CRD.
	discoveryLag = time.Second
)

// Resource is one version of a resource or subresource.
type Resource struct {
	schema.GroupVersionResource
	// Kind may be of another group, for a subresource such as scale.
	Kind       schema.GroupKind
	Namespaced bool
	Verbs      []string
	aliases    []string
}

// IsSubresource reports whether the resource's name has a slash.
func (r Resource) IsSubresource() bool { return strings.Contains(r.Resource, "/") }

// Document is the cluster's discovery information as it was read at one time. It must not be changed.
type Document struct {
	// Resources are in the API server's order, so the preferred version of each comes first.
	Resources []Resource
	// Failed holds the groups that did not answer. Their resources are those of the reading before, if any.
	Failed sets.Set[string]

	read time.Time
	// byName also holds each resource under the empty version, for its preferred one.
	byName map[schema.GroupVersionResource]Resource
}

// Cache knows what the cluster serves.
type Cache struct {
	client  discovery.DiscoveryInterfaceWithContext
	reading chan struct{}
	current atomic.Pointer[Document]
	// redefined has when each CRD last changed, by its name.
	redefined *cache.Expiring
}

// NewCache returns a Cache that reads discovery when it is first asked.
func NewCache(client discovery.DiscoveryInterface) *Cache {
	c := &Cache{
		client:    discovery.ToDiscoveryInterfaceWithContext(client),
		reading:   make(chan struct{}, 1),
		redefined: cache.NewExpiring(),
	}
	c.current.Store(&Document{})
	return c
}

// Lookup takes an empty version, or "*", for any.
func (c *Cache) Lookup(ctx context.Context, name schema.GroupVersionResource) (Resource, bool, error) {
	if name.Version == "*" {
		name.Version = ""
	}
	known := c.current.Load()
	if resource, ok := known.byName[name]; ok && time.Since(known.read) < ttl && !c.outdated(known, name) {
		return resource, true, nil
	}
	known, err := c.readSince(ctx, time.Now())
	if err != nil {
		return Resource{}, false, err
	}
	resource, ok := known.byName[name]
	return resource, ok, nil
}

// Lacks reports a resource that is surely not served. Those of a group that does not answer may be.
func (c *Cache) Lacks(ctx context.Context, name schema.GroupVersionResource) bool {
	_, served, err := c.Lookup(ctx, name)
	return !served && err == nil && !c.IsDown(name.Group)
}

// IsDown reports whether a group failed to answer the latest reading.
func (c *Cache) IsDown(group string) bool { return c.current.Load().Failed.Has(group) }

func (c *Cache) outdated(known *Document, name schema.GroupVersionResource) bool {
	entry, _ := c.redefined.Get(name.GroupResource().String())
	changed, ok := entry.(time.Time)
	return ok && known.read.Before(changed.Add(discoveryLag))
}

// Follow notes changes to CRDs until the context ends, since one can be made again with another scope.
func (c *Cache) Follow(ctx context.Context, client metadata.Interface) {
	informer := metadatainformer.NewFilteredMetadataInformer(client, apis.CRDs, "", 0, nil, nil).Informer()
	note := func(object any) {
		if name, err := toolscache.DeletionHandlingObjectToName(object); err == nil {
			c.redefined.Set(name.Name, time.Now(), ttl+discoveryLag)
		}
	}
	// These fail only on an informer that has started.
	_, _ = informer.AddEventHandler(toolscache.ResourceEventHandlerFuncs{
		AddFunc: note, DeleteFunc: note, UpdateFunc: func(_, object any) { note(object) },
	})
	_ = informer.SetTransform(func(object any) (any, error) {
		if crd, ok := object.(*metav1.PartialObjectMetadata); ok {
			crd.Annotations, crd.ManagedFields = nil, nil
		}
		return object, nil
	})
	informer.RunWithContext(ctx)
}

// Discover returns a reading that is at most a moment old.
func (c *Cache) Discover(ctx context.Context) (*Document, error) {
	return c.readSince(ctx, time.Now().Add(-discoveryLag))
}

func (c *Cache) readSince(ctx context.Context, since time.Time) (*Document, error) {
	select {
	case c.reading <- struct{}{}:
		defer func() { <-c.reading }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	previous := c.current.Load()
	if previous.read.After(since) {
		return previous, nil
	}
	time.Sleep(time.Until(previous.read.Add(pause)))
	known := &Document{read: time.Now(), Failed: sets.New[string](), byName: map[schema.GroupVersionResource]Resource{}}
	_, lists, err := c.client.ServerGroupsAndResourcesWithContext(ctx)
	// One broken aggregated API must not hide the others.
	if partial, ok := errors.AsType[*discovery.ErrGroupDiscoveryFailed](err); ok {
		for version := range partial.Groups {
			known.Failed.Insert(version.Group)
		}
		// Its resources stay known, so that callers get its error and not a 403.
		for _, resource := range previous.Resources {
			if _, failed := partial.Groups[resource.GroupVersion()]; failed {
				known.add(resource)
			}
		}
	} else if err != nil {
		return nil, apierrors.NewServiceUnavailable(fmt.Sprintf("tenantgate cannot read discovery: %v", err))
	}
	for _, list := range lists {
		version, _ := schema.ParseGroupVersion(list.GroupVersion)
		for _, r := range list.APIResources {
			known.add(Resource{version.WithResource(r.Name), KindOf(version, r), r.Namespaced, r.Verbs,
				append([]string{r.SingularName, strings.ToLower(r.Kind)}, r.ShortNames...)})
		}
	}
	c.current.Store(known)
	return known, nil
}

// KindOf returns the kind of a resource in discovery.
func KindOf(version schema.GroupVersion, r metav1.APIResource) schema.GroupKind {
	return schema.GroupKind{Group: cmp.Or(r.Group, version.Group), Kind: r.Kind}
}

func (d *Document) add(r Resource) {
	d.Resources = append(d.Resources, r)
	if r.IsSubresource() {
		return
	}
	d.byName[r.GroupVersionResource] = r
	if anyVersion := r.GroupResource().WithVersion(""); d.byName[anyVersion].Resource == "" {
		d.byName[anyVersion] = r
	}
}

// Preferred returns one version of each resource, without subresources.
func (d *Document) Preferred() []Resource {
	return slices.DeleteFunc(slices.Clone(d.Resources), func(r Resource) bool {
		return d.byName[r.GroupResource().WithVersion("")].GroupVersionResource != r.GroupVersionResource
	})
}

// Resolve reads a resource as people type it to kubectl: its plural, singular or short name, and perhaps the start of
// its group.
func (d *Document) Resolve(typed string) (Resource, bool) {
	name := schema.ParseGroupResource(strings.ToLower(typed))
	if resource, ok := d.byName[name.WithVersion("")]; ok {
		return resource, true
	}
	for _, r := range d.Preferred() {
		if name.Resource != "" && (r.Resource == name.Resource || slices.Contains(r.aliases, name.Resource)) &&
			strings.HasPrefix(r.Group, name.Group) {
			return r, true
		}
	}
	return Resource{}, false
}
