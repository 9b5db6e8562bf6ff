package tenancy

import (
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apiserver/pkg/authentication/user"

	"github.com/tenantgate/tenantgate/internal/access"
)

// TenantLabel attaches a namespace to the tenant that it names.
const TenantLabel = "capsule.clastix.io/tenant"

// Snapshot is a cluster's tenancy at one moment. It is safe for concurrent use. Its methods return sorted names.
type Snapshot struct{ snapshot }

type snapshot = access.Handle[access.Snapshot]

// NewSnapshot returns that of a cluster which holds just these objects. It passes over kinds that have no say in tenancy.
func NewSnapshot(options Options, objects ...*unstructured.Unstructured) *Snapshot {
	return &Snapshot{access.NewHandle(access.Empty(access.Options(options)).With(objects...))}
}

// Tenants returns those that the user owns.
func (s *Snapshot) Tenants(u user.Info) (names []string) {
	for _, tenant := range access.Open(s).UserAccess(u).Owned {
		names = append(names, tenant.Name)
	}
	return names
}

// Namespaces returns those that tenancy shows the user.
func (s *Snapshot) Namespaces(u user.Info) []string { return access.Open(s).UserAccess(u).Namespaces() }

// Nodes returns those that tenancy shows the user.
func (s *Snapshot) Nodes(u user.Info) []string {
	pools, _ := access.Open(s).UserAccess(u).Grant(access.Nodes, access.List)
	return sets.List(access.Open(s).NodeNames(pools))
}
