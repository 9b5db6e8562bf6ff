{{/* A priority level, and the FlowSchema that sends some subjects to it. Takes (list root name shares precedence subjects). */}}
{{- define "tenantgate.priorityLevel" }}
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: PriorityLevelConfiguration
metadata:
  name: {{ index . 1 }}
  labels: {{- include "tenantgate.labels" (first .) | nindent 4 }}
spec:
  type: Limited
  limited:
    nominalConcurrencyShares: {{ index . 2 | int }}
    lendablePercent: 50
    limitResponse: {type: Queue, queuing: {queues: 128, handSize: 6, queueLengthLimit: 50}}
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: {{ index . 1 }}
  labels: {{- include "tenantgate.labels" (first .) | nindent 4 }}
spec:
  priorityLevelConfiguration: {name: {{ index . 1 | quote }}}
  matchingPrecedence: {{ index . 3 }}
  distinguisherMethod: {type: ByUser}
  rules:
    - subjects: {{ toJson (index . 4) }}
      resourceRules: [{verbs: ["*"], apiGroups: ["*"], resources: ["*"], namespaces: ["*"], clusterScope: true}]
      nonResourceRules: [{verbs: ["*"], nonResourceURLs: ["*"]}]
{{- end }}

{{- $name := include "tenantgate.name" . }}
{{- $values := default dict .Values.flowControl }}
{{- /* Both come after kube-system's service accounts, at 900, and before all others, at 9000. */}}
{{- if dig "enabled" true $values }}
{{- $own := list (dict "kind" "User" "user" (dict "name" "system:tenantgate:shared-watch")) }}
{{- range list $name (printf "%s-webhook" $name) }}
{{- $own = append $own (dict "kind" "ServiceAccount" "serviceAccount" (dict "namespace" $.Release.Namespace "name" .)) }}
{{- end }}
{{- include "tenantgate.priorityLevel" (list . $name (dig "shares" 30 $values) 1000 $own) }}
{{- end }}

{{- $tenants := list }}
{{- range dig "tenants" "groups" list $values }}
{{- $tenants = append $tenants (dict "kind" "Group" "group" (dict "name" .)) }}
{{- end }}
{{- if $tenants }}
{{- include "tenantgate.priorityLevel" (list . (printf "%s-tenants" $name) (dig "tenants" "shares" 50 $values) 8000 $tenants) }}
{{- end }}
