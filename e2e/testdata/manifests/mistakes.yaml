# Each of these is accepted, and has one part that can never match.
apiVersion: capsule.clastix.io/v1beta1
kind: GlobalProxySettings
metadata: {name: kind-for-resource}
spec:
  rules:
    - subjects: [{kind: User, name: ria}]
      clusterResources: [{apiGroups: [storage.k8s.io], resources: [StorageClass], selector: {matchLabels: {tier: fast}}}]
---
apiVersion: constraints.gatekeeper.sh/v1beta1
kind: HooksNeedSelectors
metadata: {name: hooks-on-hooks}
spec:
  match: {kinds: [{apiGroups: [admissionregistration.k8s.io], kinds: [MutatingWebhookConfiguration, ValidatingWebhookConfiguration]}]}
---
apiVersion: constraints.gatekeeper.sh/v1beta1
kind: PriorityCeiling
metadata: {name: core-group}
spec:
  match: {kinds: [{apiGroups: [""], kinds: [PriorityClass]}]}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: short-group}
spec:
  matchConstraints:
    resourceRules: [{apiGroups: [scheduling], apiVersions: [v1], operations: [UPDATE], resources: [priorityclasses]}]
  validations: [{expression: "!object.globalDefault"}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: short-group}
spec: {policyName: short-group, validationActions: [Warn]}
