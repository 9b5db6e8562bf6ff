// Package tenancy says who has which part of a shared cluster.
//
// It reads Capsule's Tenant API, RBAC's bindings, and the labels of namespaces and nodes. A namespace is a tenant's
// by its label [TenantLabel], and a node by the tenant's nodeSelector. A user sees the namespaces and nodes of the
// tenants that they own, and the namespaces in which a RoleBinding makes them a member.
//
// A [Store] follows a cluster and publishes a [Snapshot] for each change. A snapshot never changes, so all that is
// asked of one agrees. [NewSnapshot] makes one from manifests, with no cluster.
//
// A snapshot says what tenancy grants. RBAC may allow a user more, and an administrator sees everything.
package tenancy
