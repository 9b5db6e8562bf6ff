package tenancy

import (
	"iter"
	"slices"
	"strings"
	"time"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/lru"

	"github.com/tenantgate/tenantgate/internal/apis"
	"github.com/tenantgate/tenantgate/internal/apis/v1beta2"
	"github.com/tenantgate/tenantgate/internal/cow"
)

// Snapshot is the cluster's tenancy at one moment. Nothing changes it once a Store has published it.
type Snapshot struct {
	options        Options
	config         *Config
	tenants        cow.Map[string, *Tenant]
	tenantOwners   []*v1beta2.TenantOwner
	globalSettings []globalSettings
	namespaces     cow.Map[string, labels.Set]
	// attachedVersions has the resourceVersion at which each namespace was first seen with its present tenant label.
	attachedVersions cow.Map[string, uint64]
	// attachments has what the companion recorded on each namespace, less the owners. It is empty beside Capsule.
	attachments cow.Map[string, *Attachment]
	// listedMembers has the user names in each namespace's MembersAnnotation.
	listedMembers cow.Map[string, []string]
	terminating   cow.Map[string, struct{}]
	// noTenant stands for the tenant of a namespace that has none, if that can have members.
	noTenant *Tenant
	nodes    cow.Map[string, labels.Set]
	volumes  volumes
	// The next three are filled only if the store follows what confines workloads. The first has the tenant of each
	// dedicated node, and the second the dedicated nodes of each tenant.
	dedications    cow.Map[string, string]
	dedicatedNodes cow.Index[string]
	classes        cow.Map[classKey, class]
	// accessObjects holds the RoleBindings and ProxySettings of each namespace.
	accessObjects cow.Map[string, namespaceObjects]
	// tenantWide has the RoleBindings of each namespace that are labelled as tenant-wide.
	tenantWide cow.Map[string, cow.Map[string, *TenantWideBinding]]
	// installation is the UID of one of the chart's ClusterRoles, which each installation creates anew.
	installation types.UID
	// tenantUsage adds up the usage of the namespaces that have each value of the tenant label.
	tenantUsage     cow.Map[string, usage]
	clusterBindings cow.Map[string, accessObject]

	tenantsOf    cow.Index[Subject]
	namespacesOf cow.Index[string]
	// namespacesNaming has, for each subject, the namespaces that name it.
	namespacesNaming cow.Map[Subject, cow.Map[string, objectsNaming]]
	// namespacesBinding counts, for each ClusterRole, the RoleBindings of each namespace that refer to it.
	namespacesBinding cow.Map[string, cow.Map[string, int]]
	pools             pools
	// nodeNames is shared by all snapshots that have the same nodes.
	nodeNames *lru.Cache

	clusterRoles cow.Map[string, []rbacv1.PolicyRule]
	// keptNames has the record of each tenant, and keepers the tenants whose record has each namespace name.
	keptNames cow.Map[string, KeptNames]
	keepers   cow.Index[string]
	// objects holds those of Capsule's kinds, if keepsObjects is set. A ProxySetting that is too large has no spec
	// there.
	keepsObjects bool
	objects      cow.Map[objectKey, *unstructured.Unstructured]

	changes        cow.Map[changeSlot, time.Time]
	bindingChanges cow.Map[string, []bindingChange]
	// editing is the resourceVersion of the object that is being applied.
	editing uint64
}

// NewSnapshot returns the snapshot of a cluster that holds just these objects. It passes over kinds that have no say in
// tenancy.
func NewSnapshot(options Options, objects ...*unstructured.Unstructured) *Snapshot {
	options = options.WithDefaults()
	s := &Snapshot{options: options, config: compileConfig(options, &v1beta2.CapsuleConfiguration{}, nil)}
	s.forgetNodeNames()
	if options.MembersEverywhere {
		s.noTenant = s.compileTenant(&v1beta2.Tenant{}, nil)
	}
	if len(objects) > 0 {
		return s.With(objects...)
	}
	return s
}

// Config returns the configuration, or the defaults where there is none.
func (s *Snapshot) Config() *Config { return s.config }

// Tenant returns nil if there is none of that name.
func (s *Snapshot) Tenant(name string) *Tenant { return s.tenants.Get(name) }

// AllTenants returns all tenants, sorted by name.
func (s *Snapshot) AllTenants() []*Tenant {
	var tenants []*Tenant
	for _, tenant := range s.tenants.All() {
		tenants = append(tenants, tenant)
	}
	slices.SortFunc(tenants, func(a, b *Tenant) int { return strings.Compare(a.Name, b.Name) })
	return tenants
}

// AllNamespaces yields each namespace with its labels.
func (s *Snapshot) AllNamespaces() iter.Seq2[string, labels.Set] { return s.namespaces.All() }

// HasNamespace reports whether the namespace exists.
func (s *Snapshot) HasNamespace(name string) bool {
	_, exists := s.NamespaceLabels(name)
	return exists
}

// NamespaceLabels returns false for a namespace that does not exist.
func (s *Snapshot) NamespaceLabels(name string) (labels.Set, bool) { return s.namespaces.Lookup(name) }

// TenantOf returns the tenant that a namespace is labelled for, or nil. It is also nil while the namespace is
// recorded as that of an earlier Tenant of the same name.
func (s *Snapshot) TenantOf(namespace string) *Tenant {
	tenant := s.tenants.Get(s.namespaces.Get(namespace)[apis.TenantLabel])
	if tenant != nil && s.attachments.Get(namespace).isToPredecessorOf(tenant) {
		return nil
	}
	return tenant
}

// IsTerminating reports whether the namespace is being deleted.
func (s *Snapshot) IsTerminating(name string) bool {
	_, terminating := s.terminating.Lookup(name)
	return terminating
}

// ClusterRoleRules returns none for a role that does not exist.
func (s *Snapshot) ClusterRoleRules(name string) []rbacv1.PolicyRule { return s.clusterRoles.Get(name) }

// AttachedVersion returns the resourceVersion from which a namespace is known to have had its present tenant, or zero
// if the namespace does not exist. It changes whenever the namespace changes tenants.
func (s *Snapshot) AttachedVersion(namespace string) uint64 { return s.attachedVersions.Get(namespace) }

// NamespacesOf returns the sorted names of the namespaces labelled for a tenant.
func (s *Snapshot) NamespacesOf(tenant string) []string { return s.namespacesOf.Get(tenant) }

func matching(objects cow.Map[string, labels.Set], selection Selection) sets.Set[string] {
	names := sets.New[string]()
	if len(selection) == 0 {
		return names
	}
	for name, set := range objects.All() {
		if selection.Matches(name, set) {
			names.Insert(name)
		}
	}
	return names
}
