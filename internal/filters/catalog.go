package filters

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/metadata/metadatainformer"
	toolscache "k8s.io/client-go/tools/cache"
)

const (
	catalogTTL = 30 * time.Second
	// catalogPause spaces out the reads that requests for unknown kinds cause.
	catalogPause = 200 * time.Millisecond
)

// Kind is a served resource.
type Kind struct {
	schema.GroupVersionResource
	// Name is the kind of its objects.
	Name       string
	Namespaced bool
	Verbs      []string
}

// Catalog knows the cluster's kinds. It reads discovery again for one that it does not know,
// so a new CRD works at once.
type Catalog struct {
	client  discovery.DiscoveryInterfaceWithContext
	reading chan struct{}
	current atomic.Pointer[kinds]
	// redefined has when each CRD last changed, by its name.
	redefined *cache.Expiring
}

type kinds struct {
	read time.Time
	// byName also holds each resource under the empty version, for its first version that discovery lists.
	byName map[schema.GroupVersionResource]Kind
}

// NewCatalog does no I/O.
func NewCatalog(client discovery.DiscoveryInterfaceWithContext) *Catalog {
	c := &Catalog{client: client, reading: make(chan struct{}, 1), redefined: cache.NewExpiring()}
	c.current.Store(&kinds{})
	return c
}

// Lookup takes an empty version, or "*", for any.
func (c *Catalog) Lookup(ctx context.Context, resource schema.GroupVersionResource) (Kind, bool, error) {
	if resource.Version == "*" {
		resource.Version = ""
	}
	known := c.current.Load()
	if kind, ok := known.byName[resource]; ok && time.Since(known.read) < catalogTTL && !c.outdated(known, resource) {
		return kind, true, nil
	}
	known, err := c.readSince(ctx, time.Now())
	if err != nil {
		return Kind{}, false, err
	}
	kind, ok := known.byName[resource]
	return kind, ok, nil
}

// outdated allows for discovery being a moment behind a CRD.
func (c *Catalog) outdated(known *kinds, resource schema.GroupVersionResource) bool {
	entry, _ := c.redefined.Get(resource.GroupResource().String())
	changed, ok := entry.(time.Time)
	return ok && known.read.Before(changed.Add(settleTime))
}

// Follow notes changes to CRDs until the context ends, since one can be made again with another scope.
func (c *Catalog) Follow(ctx context.Context, client metadata.Interface) {
	crds := schema.GroupVersionResource{Group: "apiextensions.k8s.io", Version: "v1", Resource: "customresourcedefinitions"}
	informer := metadatainformer.NewFilteredMetadataInformer(client, crds, "", 0, nil, nil).Informer()
	note := func(object any) {
		if name, err := toolscache.DeletionHandlingObjectToName(object); err == nil {
			c.redefined.Set(name.Name, time.Now(), catalogTTL+settleTime)
		}
	}
	// These fail only on an informer that has started.
	_, _ = informer.AddEventHandler(toolscache.ResourceEventHandlerFuncs{AddFunc: note, DeleteFunc: note, UpdateFunc: func(_, object any) { note(object) }})
	_ = informer.SetTransform(func(object any) (any, error) {
		if crd, ok := object.(*metav1.PartialObjectMetadata); ok {
			crd.Annotations, crd.ManagedFields = nil, nil
		}
		return object, nil
	})
	informer.RunWithContext(ctx)
}

// All returns one version of each kind.
func (c *Catalog) All(ctx context.Context) ([]Kind, error) {
	known, err := c.readSince(ctx, time.Now().Add(-settleTime))
	if err != nil {
		return nil, err
	}
	var all []Kind
	for name, kind := range known.byName {
		if name.Version == "" {
			all = append(all, kind)
		}
	}
	return all, nil
}

func (c *Catalog) readSince(ctx context.Context, since time.Time) (*kinds, error) {
	select {
	case c.reading <- struct{}{}:
		defer func() { <-c.reading }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	known := c.current.Load()
	if known.read.After(since) {
		return known, nil
	}
	time.Sleep(time.Until(known.read.Add(catalogPause)))
	previous := known
	known = &kinds{read: time.Now(), byName: map[schema.GroupVersionResource]Kind{}}
	// One broken aggregated API must not hide the others.
	_, lists, err := c.client.ServerGroupsAndResourcesWithContext(ctx)
	if partial, ok := errors.AsType[*discovery.ErrGroupDiscoveryFailed](err); ok {
		// Its kinds stay known, so that callers get its error and not a 403.
		for name, kind := range previous.byName {
			if _, failed := partial.Groups[kind.GroupVersion()]; failed {
				known.byName[name] = kind
			}
		}
	} else if err != nil {
		return nil, apierrors.NewServiceUnavailable(fmt.Sprintf("tenantgate cannot read discovery: %v", err))
	}
	for _, list := range lists {
		version, _ := schema.ParseGroupVersion(list.GroupVersion)
		for _, resource := range list.APIResources {
			if strings.Contains(resource.Name, "/") {
				continue
			}
			kind := Kind{version.WithResource(resource.Name), resource.Kind, resource.Namespaced, resource.Verbs}
			known.byName[kind.GroupVersionResource] = kind
			if anyVersion := kind.GroupResource().WithVersion(""); known.byName[anyVersion].Resource == "" {
				known.byName[anyVersion] = kind
			}
		}
	}
	c.current.Store(known)
	return known, nil
}
