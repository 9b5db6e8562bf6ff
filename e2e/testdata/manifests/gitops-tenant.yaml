apiVersion: capsule.clastix.io/v1beta2
kind: Tenant
metadata: {name: shop}
spec:
  owners:
    - {kind: Group, name: shop-readers, clusterRoles: [view]}
    - {kind: Group, name: shop-leads, clusterRoles: []}
    - {kind: Group, name: shop-leads, clusterRoles: [capsule-namespace-deleter]}
  resourceQuotas: {}
---
apiVersion: capsule.clastix.io/v1beta2
kind: TenantOwner
metadata: {name: pager, labels: {projectcapsule.dev/tenant: shop}}
spec: {kind: Group, name: on-call}
---
apiVersion: capsule.clastix.io/v1beta2
kind: CapsuleConfiguration
metadata: {name: default}
spec:
  forceTenantPrefix: true
  administrators:
    - {kind: User, name: root}
    # The prefix of a service account's name has no final s.
    - {kind: ServiceAccount, name: "system:serviceaccounts:delivery:deployer"}
