# docs/configuration.md describes every value.

# true where no Capsule operator runs: installs the CRDs, and has the companion look after namespaces.
standalone: false

# Where a RoleBinding makes a member: in the namespaces of `tenants`, or in `all`.
membership: tenants

catalog:
  # Shows owners and members the classes that they may use, all CRDs, and the ClusterRoles that concern them.
  enabled: true

image:
  repository: tenantgate
  # Defaults to the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

crds:
  # With standalone: false leaves the CRDs to someone else, such as a former Capsule.
  install: true
  # Beside Capsule: true adds ProxySetting and GlobalProxySettings.
  settings: false

configuration:
  name: default
  # With standalone: whether the chart makes the CapsuleConfiguration, from the two values below.
  create: true
  annotations: {}
  spec: {}

# Administrators, to the proxy and to the webhook.
ignoredUsers: []
ignoredGroups: []

nodes:
  # reject or strip
  metadataAction: reject
  protectKubernetesKeys: true
  allowSharedChanges: false

namespaces:
  protectSecurity: true
  deleteWithTenant:
    # Groups that may delete a protected namespace directly.
    exemptGroups: []
    # Beside Capsule: its controller, which deletes a Tenant's namespaces itself.
    capsuleController: system:serviceaccount:capsule-system:capsule

guards:
  webhookSelectors:
    enabled: false
    # Deny, Warn or Audit
    action: Deny
    exemptNames: []
    exemptUsers: []
    exemptGroups: []
  priorityClasses:
    enabled: false
    action: Deny
    min: 0
    max: 1000000
    exemptNames: []
    exemptUsers: []
    exemptGroups: []

certificates:
  # generated, certManager or existing
  source: generated
  # More DNS names and IP addresses at which tenants reach the proxy.
  extraNames: []
  # The groups that may read the published URL and CA, as `proxy kubeconfig` does.
  readers: ["system:authenticated"]
  certManager:
    # An issuer for the proxy's certificate, which then holds extraNames alone. Empty: a CA of the chart's own.
    issuerRef: {}
  existing:
    proxySecret: ""
    webhookSecret: ""
    # The PEM of the CAs behind the two.
    caBundle: ""

proxy:
  replicas: 2
  # The URL that `proxy kubeconfig` writes. Defaults to the Ingress's, or else the Service's.
  externalURL: ""
  # What clients trust at that URL: the PEM of some CAs, or "system" for their own. Defaults to our CA,
  # or to "system" where something else ends TLS.
  externalCA: ""
  # false serves plain HTTP, behind an ingress that ends TLS.
  tls: true
  # The PEM of the CAs to accept client certificates from. Defaults to the cluster's.
  clientCA: ""
  # The jwt list of an AuthenticationConfiguration.
  oidc: []
  trustedProxyCIDRs: []
  corsAllowedOrigins: []
  extraArgs: []
  service:
    type: ClusterIP
    clusterIP: ""
    port: 443
    nodePort: 0
    annotations: {}
  ingress:
    enabled: false
    className: ""
    host: ""
    tlsSecret: ""
    annotations: {}
  autoscaling:
    enabled: false
    maxReplicas: 6
    cpuUtilization: 80
  resources:
    # Large lists wait on disk for slow clients.
    requests: {cpu: 100m, memory: 128Mi, ephemeral-storage: 1280Mi}
    limits: {memory: 1Gi}
  podAnnotations: {}
  priorityClassName: ""
  nodeSelector: {}
  tolerations: []
  affinity: {}
  # Merged over ours, which name no user or group so that OpenShift can assign them.
  podSecurityContext: {}
  securityContext: {}
  extraEnv: []
  extraVolumes: []
  extraVolumeMounts: []

webhook:
  enabled: true
  replicas: 2
  # Where the API server reaches the companion, if not through its Service: https://host:port
  url: ""
  # The pods' ports. A private GKE cluster lets the API server reach 10250.
  port: 9443
  metricsPort: 8080
  # true where the API server cannot reach the pods' network.
  hostNetwork: false
  # false leaves out the backstop for nodes, where the platform allows no webhook on them.
  nodes: true
  # What a cordon stops, as a list of {apiGroups, resources}, where the platform allows no wildcard. Empty: everything.
  cordonRules: []
  extraArgs: []
  resources:
    requests: {cpu: 50m, memory: 128Mi}
    limits: {memory: 512Mi}
  podAnnotations: {}
  priorityClassName: ""
  nodeSelector: {}
  tolerations: []
  affinity: {}
  # Merged over ours, which name no user or group so that OpenShift can assign them.
  podSecurityContext: {}
  securityContext: {}
  extraEnv: []
  extraVolumes: []
  extraVolumeMounts: []

flowControl:
  # A priority level at the API server for the two servers' own calls.
  enabled: true
  shares: 30
  tenants:
    # Groups whose requests get a priority level of their own, through the proxy or not.
    groups: []
    shares: 50

podDisruptionBudget:
  enabled: true

networkPolicy:
  enabled: false
  # Lists of NetworkPolicyPeer for each port. An empty one admits anyone.
  proxyFrom: []
  webhookFrom: []
  metricsFrom: []

monitoring:
  serviceMonitor: false
  alerts: false
  dashboard: false
  # Labels by which the Prometheus operator finds the first two.
  labels: {}
