# Standalone on GKE Autopilot, which allows no webhook on nodes and no rule of wildcards.
standalone: true
certificates:
  # On GKE, system:authenticated is anyone with a Google account.
  readers: [tenants@example.com]
webhook:
  nodes: false
  port: 10250
  # A cordon stops only what is listed. Add the groups of your own CRDs.
  cordonRules:
    - apiGroups: [""]
      resources: [configmaps, persistentvolumeclaims, pods, pods/attach, pods/exec, pods/portforward, secrets, serviceaccounts, services]
    - {apiGroups: [apps], resources: [daemonsets, deployments, deployments/scale, replicasets, statefulsets, statefulsets/scale]}
    - {apiGroups: [batch], resources: [cronjobs, jobs]}
    - {apiGroups: [networking.k8s.io], resources: [ingresses, networkpolicies]}
    - {apiGroups: [rbac.authorization.k8s.io], resources: [rolebindings, roles]}
