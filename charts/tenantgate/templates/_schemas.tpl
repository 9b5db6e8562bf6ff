{{/*
A CRD. Takes a dict of root, kind, plural, version, scope, spec (a schema), and optionally shortNames, columns and status.
Our fields are validated. Every object keeps the others, so that manifests written for Capsule lose nothing.
*/}}
{{- define "tenantgate.crd" }}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: {{ .plural }}.capsule.clastix.io
  labels: {{- include "tenantgate.labels" .root | nindent 4 }}
  annotations:
    helm.sh/resource-policy: keep
    argocd.argoproj.io/sync-options: Delete=false,Prune=false
spec:
  group: capsule.clastix.io
  scope: {{ .scope }}
  names:
    kind: {{ .kind }}
    plural: {{ .plural }}
    singular: {{ lower .kind }}
    {{- with .shortNames }}
    shortNames: {{ toJson . }}
    {{- end }}
  versions:
    - name: {{ .version }}
      served: true
      storage: true
      subresources: {status: {}}
      additionalPrinterColumns:
        {{- with .columns }}{{ . | nindent 8 }}{{ end }}
        - {name: Ready, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].status'}
        - {name: Valid, type: string, jsonPath: '.status.conditions[?(@.type=="RulesValid")].status'}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec: {{- include "tenantgate.keepUnknown" . | nindent 14 }}
            status: {type: object, x-kubernetes-preserve-unknown-fields: true}
{{- end }}

{{/*
Turns each `properties:` line of a spec into an object that keeps unknown fields. Those of the configuration
may be null, which is what server-side apply leaves when an upgrade takes an object's last field away.
*/}}
{{- define "tenantgate.keepUnknown" -}}
{{- $nullable := ternary "${1}nullable: true\n" "" (eq .kind "CapsuleConfiguration") -}}
{{- regexReplaceAll "(?m)^( *)properties:$" .spec (print $nullable "${1}type: object\n${1}x-kubernetes-preserve-unknown-fields: true\n${1}properties:") -}}
{{- end }}

{{- define "tenantgate.schema.strings" -}} {type: array, items: {type: string}} {{- end }}

{{- define "tenantgate.schema.stringMap" -}} {type: object, additionalProperties: {type: string}} {{- end }}

{{- define "tenantgate.schema.subject" -}}
required: [kind, name]
properties:
  kind: {type: string, enum: [User, Group, ServiceAccount]}
  name: {type: string, description: "A ServiceAccount is written system:serviceaccount:NAMESPACE:NAME."}
{{- end }}

{{- define "tenantgate.schema.subjects" -}}
type: array
items: {{- include "tenantgate.schema.subject" . | nindent 2 }}
{{- end }}

{{- define "tenantgate.schema.clusterRoles" -}}
{type: array, items: {type: string}, default: [admin, capsule-namespace-deleter]}
{{- end }}

{{- define "tenantgate.schema.selector" -}}
properties:
  matchLabels: {{ include "tenantgate.schema.stringMap" . }}
  matchExpressions:
    type: array
    items:
      required: [key, operator]
      properties:
        key: {type: string}
        operator: {type: string, enum: [In, NotIn, Exists, DoesNotExist]}
        values: {{ include "tenantgate.schema.strings" . }}
{{- end }}

{{- define "tenantgate.schema.classes" -}}
{{ include "tenantgate.schema.selector" . }}
  allowed: {{ include "tenantgate.schema.strings" . }}
  allowedRegex: {type: string}
  default: {type: string}
{{- end }}

{{- define "tenantgate.schema.forbidden" -}}
properties:
  denied: {{ include "tenantgate.schema.strings" . }}
  deniedRegex: {type: string}
{{- end }}

{{- define "tenantgate.schema.proxySettings" -}}
type: array
items:
  required: [kind, operations]
  properties:
    kind: {type: string, enum: [Nodes, StorageClasses, IngressClasses, PriorityClasses, RuntimeClasses, PersistentVolumes]}
    operations: {type: array, items: {type: string, enum: [List, Update, Delete]}}
{{- end }}

{{- define "tenantgate.schema.clusterResources" -}}
type: array
items:
  required: [apiGroups, resources, selector]
  properties:
    apiGroups: {{ include "tenantgate.schema.strings" . }}
    resources: {{ include "tenantgate.schema.strings" . }}
    operations: {type: array, items: {type: string, enum: [List, Get]}, default: [List, Get]}
    selector: {{- include "tenantgate.schema.selector" . | nindent 6 }}
{{- end }}
