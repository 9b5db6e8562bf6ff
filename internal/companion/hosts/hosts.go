// Package hosts keeps a tenant's Ingress from taking a host that is in use elsewhere.
package hosts

import (
	"fmt"
	"slices"
	"strings"

	networkingv1 "k8s.io/api/networking/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	networkinginformers "k8s.io/client-go/informers/networking/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/ptr"

	"github.com/tenantgate/tenantgate/internal/apis/v1beta2"
	"github.com/tenantgate/tenantgate/internal/companion/informer"
	"github.com/tenantgate/tenantgate/internal/cow"
	"github.com/tenantgate/tenantgate/tenancy"
)

// The cache's indexes. For an Ingress with the host a.example.com, the second has *.example.com.
const (
	byHost     = "host"
	byWildcard = "wildcard"
)

// Hosts knows the hosts of all Ingresses. Every replica has one.
type Hosts struct {
	// Ingresses must be run.
	Ingresses *informer.Cache
}

// routes is what the cache keeps of an Ingress: each host, with a hash of each of its paths.
type routes struct {
	metav1.ObjectMeta
	pathsByHost map[string]sets.Set[uint64]
}

// maxRoutes limits the pairs of a host and a path in all of a tenant's Ingresses, since every replica keeps them.
const maxRoutes = 5000

// count is at least one, for the Ingress itself.
func (r *routes) count() (pairs int) {
	for _, paths := range r.pathsByHost {
		pairs += max(1, len(paths))
	}
	return max(1, pairs)
}

func routesOf(ingress *networkingv1.Ingress) *routes {
	found := &routes{pathsByHost: map[string]sets.Set[uint64]{}}
	if ingress == nil {
		return found
	}
	found.Namespace = ingress.Namespace
	found.Name = ingress.Name
	found.ResourceVersion = ingress.ResourceVersion
	for _, rule := range ingress.Spec.Rules {
		if found.pathsByHost[rule.Host] == nil {
			found.pathsByHost[rule.Host] = sets.New[uint64]()
		}
		for _, path := range ptr.Deref(rule.HTTP, networkingv1.HTTPIngressRuleValue{}).Paths {
			found.pathsByHost[rule.Host].Insert(cow.Hash(path.Path))
		}
	}
	for _, tls := range ingress.Spec.TLS {
		for _, host := range tls.Hosts {
			// Several tenants may have a certificate for the same wildcard.
			if found.pathsByHost[host] == nil && !strings.HasPrefix(host, "*") {
				found.pathsByHost[host] = sets.New[uint64]()
			}
		}
	}
	return found
}

// wildcardFor returns the wildcard that covers a host. A wildcard stands for exactly one label.
func wildcardFor(host string) string {
	_, domain, _ := strings.Cut(host, ".")
	return "*." + domain
}

func indexers() cache.Indexers {
	indexBy := func(key func(host string) string) cache.IndexFunc {
		return func(object any) (keys []string, _ error) {
			if ingress, ok := object.(*routes); ok {
				for host := range ingress.pathsByHost {
					keys = append(keys, key(host))
				}
			}
			return keys, nil
		}
	}
	return cache.Indexers{
		byHost: indexBy(strings.Clone), byWildcard: indexBy(wildcardFor), cache.NamespaceIndex: cache.MetaNamespaceIndexFunc,
	}
}

// New returns Hosts whose cache of Ingresses is not running yet.
func New(client kubernetes.Interface) *Hosts {
	newInformer := func() cache.SharedIndexInformer {
		ingresses := networkinginformers.NewIngressInformer(client, metav1.NamespaceAll, 0, indexers())
		// This fails only on an informer that has been started.
		_ = ingresses.SetTransform(func(object any) (any, error) {
			if ingress, ok := object.(*networkingv1.Ingress); ok {
				return routesOf(ingress), nil
			}
			return object, nil
		})
		return ingresses
	}
	return &Hosts{Ingresses: &informer.Cache{Resource: "ingresses", New: newInformer}}
}

// Validate refuses an Ingress of a tenant that takes a host or a path which it did not have, and which is in use within
// the tenant's scope. For a create, old is nil. The refusal does not say who has the host.
func (h *Hosts) Validate(snapshot *tenancy.Snapshot, old, next *networkingv1.Ingress) error {
	ingresses, err := h.Ingresses.Objects()
	if err != nil {
		return err
	}
	return validate(ingresses, snapshot, old, next)
}

// ValidateAll returns what Validate would say of each of a cluster's Ingresses, if it were created beside the others.
func ValidateAll(snapshot *tenancy.Snapshot, ingresses []*networkingv1.Ingress) (refusals []error) {
	all := cache.NewIndexer(cache.MetaNamespaceKeyFunc, indexers())
	for _, ingress := range ingresses {
		// This fails only for an object with no metadata.
		_ = all.Add(routesOf(ingress))
	}
	for _, ingress := range ingresses {
		refusals = append(refusals, validate(all, snapshot, nil, ingress))
	}
	return refusals
}

func validate(ingresses cache.Indexer, snapshot *tenancy.Snapshot, old, next *networkingv1.Ingress) error {
	tenant := snapshot.TenantOf(next.Namespace)
	if tenant == nil {
		return nil
	}
	s := search{ingresses: ingresses, snapshot: snapshot, tenant: tenant, own: routesOf(next)}
	if total := s.routesOfTenant(); total > maxRoutes && (old == nil || s.own.count() > routesOf(old).count()) {
		return apierrors.NewForbidden(networkingv1.Resource("ingresses"), next.Name, fmt.Errorf(
			"the Ingresses of %s would have %d pairs of a host and a path, and the limit is %d. Delete some", tenant, total,
			maxRoutes))
	}
	had := routesOf(old).pathsByHost
	scope := tenant.Spec.IngressOptions.HostnameCollisionScope
	for host, paths := range s.own.pathsByHost {
		// A rule with no host gets only what no other rule takes.
		if host != "" && had[host] == nil && s.isHostTaken(host) {
			return refuse(next, "the host %q is in use outside your tenant", host)
		}
		if scope != "" && s.isPathTaken(host, paths.Difference(had[host]), scope) {
			return refuse(next, "another Ingress has one of these paths on the host %q", host)
		}
	}
	return nil
}

func refuse(ingress *networkingv1.Ingress, format, host string) error {
	const remedy = ". Choose another, or ask an administrator about the Tenant's spec.ingressOptions"
	return apierrors.NewForbidden(networkingv1.Resource("ingresses"), ingress.Name, fmt.Errorf(format+remedy, host))
}

// search looks for the rivals of one Ingress.
type search struct {
	ingresses cache.Indexer
	snapshot  *tenancy.Snapshot
	tenant    *tenancy.Tenant
	own       *routes
}

// finds reports whether an index has another Ingress under a key that meets a condition.
func (s search) finds(index, key string, condition func(*routes) bool) bool {
	objects, _ := s.ingresses.ByIndex(index, key)
	for _, object := range objects {
		other, ok := object.(*routes)
		if ok && (other.Namespace != s.own.Namespace || other.Name != s.own.Name) && condition(other) {
			return true
		}
	}
	return false
}

// routesOfTenant counts the routes of the tenant's Ingresses, with this one as it would be.
func (s search) routesOfTenant() int {
	total := s.own.count()
	for _, namespace := range s.snapshot.NamespacesOf(s.tenant.Name) {
		s.finds(cache.NamespaceIndex, namespace, func(other *routes) bool {
			total += other.count()
			return false
		})
	}
	return total
}

// isHostTaken reports whether a host is in use outside the tenant, or overlaps with another tenant's. A wildcard of the
// platform's is commonly a fallback for the tenants' hosts, so it takes none of them.
func (s search) isHostTaken(host string) bool {
	if options := s.tenant.Spec.IngressOptions; options.HostnameCollisionScope != "" {
		// A scope lets tenants share hosts. For a host of the platform's, such as the proxy's own, the Tenant must name it.
		isPlatforms := func(other *routes) bool { return s.snapshot.LastTenantOf(other.Namespace) == "" }
		return options.HostnameCollisionScope != v1beta2.CollisionScopeDisabled &&
			!slices.Contains(options.AllowedHostnames.Allowed, host) && s.finds(byHost, host, isPlatforms)
	}
	isOutside := func(other *routes) bool { return s.snapshot.TenantOf(other.Namespace) != s.tenant }
	isAnotherTenants := func(other *routes) bool {
		return isOutside(other) && s.snapshot.LastTenantOf(other.Namespace) != ""
	}
	return s.finds(byHost, host, isOutside) || s.finds(byHost, wildcardFor(host), isAnotherTenants) ||
		s.finds(byWildcard, host, isAnotherTenants)
}

// isPathTaken is Capsule's rule, which compares a host and a path as they are written. Unlike Capsule's, the scope
// Cluster also covers the namespaces of no tenant.
func (s search) isPathTaken(host string, paths sets.Set[uint64], scope v1beta2.CollisionScope) bool {
	return s.finds(byHost, host, func(other *routes) bool {
		tenant := s.snapshot.TenantOf(other.Namespace)
		inScope := scope == v1beta2.CollisionScopeCluster ||
			scope == v1beta2.CollisionScopeTenant && tenant == s.tenant ||
			scope == v1beta2.CollisionScopeNamespace && other.Namespace == s.own.Namespace
		return inScope && other.pathsByHost[host].Intersection(paths).Len() > 0
	})
}
