{{- if .Values.standalone }}
{{- include "tenantgate.policy" (list . "tenant-name" "Deny") }}
spec:
  failurePolicy: Fail
  matchConstraints:
    # One that is stored already can still be edited and deleted.
    resourceRules:
      - {apiGroups: [capsule.clastix.io], apiVersions: [v1beta2], operations: [CREATE], resources: [tenants]}
  validations:
    - expression: size(object.metadata.name) <= 63
      message: a Tenant's name may have at most 63 characters, since its namespaces carry it in the label capsule.clastix.io/tenant
{{- end }}
