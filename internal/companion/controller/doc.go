// Package controller holds what the companion's leader does in the background.
//
// The Auditor and TenantAccounts run in every mode. The Controllers run only with --standalone, where they do what
// Capsule's controller otherwise would. There are five of them, on controller-runtime:
//
//   - The namespaceReconciler gives a namespace its labels and annotations, and then the objects that its Tenant asks
//     for. It also admits a namespace to its tenant's quota, hands it over to another tenant, copies tenant-wide
//     RoleBindings into it, and takes removed owners out of its RoleBindings.
//   - The proxyCAReconciler gives the proxy's CA to the namespaces whose pods use the proxy.
//   - The tenantReconciler writes a Tenant's status, and the record of the names that its namespaces had.
//   - The volumeReconciler notes on each PersistentVolume which tenant has had it.
//   - The clusterReconciler writes what all tenants share: the rights to create and edit namespaces, and the Roles from
//     which the chart's admission policies learn who owns what.
//
// Each reconciler computes the objects that should exist from a tenancy.Snapshot, compares them with its cache, and
// applies those that differ server-side. A namespace, a volume and a record of names are computed from their own last
// state, so they are written on the condition that they have not changed.
//
// A reconciler runs when an object that it writes changes, or when a tenancy.Diff says that its input has. Neither
// happens for an ordinary RoleBinding that a tenant writes, so such a write costs the same in a cluster of any size.
package controller
