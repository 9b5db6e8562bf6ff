package tenancy

import (
	"context"
	"time"

	"k8s.io/client-go/rest"

	"github.com/tenantgate/tenantgate/internal/access"
)

// Options are the settings that do not come from the cluster. The zero value is for running beside Capsule.
type Options struct {
	// Standalone is true where no Capsule operator runs.
	Standalone bool
	// MembersEverywhere lets a RoleBinding in any namespace make a member, and not only one in a tenant's.
	MembersEverywhere bool
	// Catalog shows owners and members the classes that their tenant may use, all CRDs, and some ClusterRoles.
	Catalog bool
	// ConfigurationName names the CapsuleConfiguration to read. It defaults to "default".
	ConfigurationName string
	// IgnoredUsers and IgnoredGroups are treated as administrators.
	IgnoredUsers, IgnoredGroups []string
	// MaxStaleness is how long a Store keeps answering while it is cut off from the cluster. It defaults to 15 seconds.
	MaxStaleness time.Duration
}

// Store follows a cluster.
type Store struct{ store }

type store = access.Handle[access.Store]

// NewStore does not contact the cluster yet. The login must be allowed to list and watch Capsule's kinds,
// namespaces, nodes, and RBAC's four kinds.
func NewStore(config *rest.Config, options Options) (*Store, error) {
	clients, err := access.NewClients(config)
	if err != nil {
		return nil, err
	}
	return &Store{access.NewHandle(access.NewStore(clients, access.Options(options)))}, nil
}

// Run follows the cluster until the context ends.
func (s *Store) Run(ctx context.Context) { access.Open(s).Run(ctx) }

// Snapshot returns the latest. It fails until Run has read the cluster, and past MaxStaleness.
func (s *Store) Snapshot() (*Snapshot, error) {
	latest, err := access.Open(s).Snapshot()
	if err != nil {
		return nil, err
	}
	return &Snapshot{access.NewHandle(latest)}, nil
}
