{{- $name := include "tenantgate.name" . }}
{{- with .Values.proxy.ingress }}
{{- if .enabled }}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {{- include "tenantgate.metadata" (list $ $name) | nindent 2 }}
  annotations: {{ toJson .annotations }}
spec:
  {{- with .className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  tls:
    - hosts: [{{ required "proxy.ingress.host is required" .host | quote }}]
      {{- with .tlsSecret }}
      secretName: {{ quote . }}
      {{- end }}
  rules:
    - host: {{ quote .host }}
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service: {name: {{ $name }}, port: {number: {{ $.Values.proxy.service.port }}}}
{{- end }}
{{- end }}
{{- if .Values.networkPolicy.enabled }}
{{- range $component, $server := include "tenantgate.servers" . | fromYaml }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "tenantgate.metadata" (list $ $server) | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "tenantgate.selector" (list $ $component) | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: api}]
      {{- $peers := get $.Values.networkPolicy (printf "%sFrom" $component) }}
      {{- if and $peers (eq $component "proxy") }}
      {{- $test := include "tenantgate.selector" (list $ "test") | fromYaml }}
      {{- $peers = append $peers (dict "podSelector" (dict "matchLabels" $test)) }}
      {{- end }}
      from: {{ toJson $peers }}
    - ports: [{port: metrics}]
      from: {{ toJson $.Values.networkPolicy.metricsFrom }}
{{- end }}
{{- end }}
