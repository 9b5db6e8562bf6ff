{{/* What the specs of all our pods have in common. Takes (list root values), the latter a server's. */}}
{{- define "tenantgate.pod" -}}
{{- $values := last . -}}
{{- $restricted := dict "runAsNonRoot" true "seccompProfile" (dict "type" "RuntimeDefault") -}}
securityContext: {{ mergeOverwrite $restricted (default dict $values.podSecurityContext) | toJson }}
{{- with (first .).Values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
{{- range $field := list "nodeSelector" "tolerations" }}
{{- with get $values $field }}
{{ $field }}: {{ toJson . }}
{{- end }}
{{- end }}
{{- end }}

{{/* The same for their containers. */}}
{{- define "tenantgate.container" -}}
{{- $ := first . -}}
{{- $restricted := dict "readOnlyRootFilesystem" true "allowPrivilegeEscalation" false "capabilities" (dict "drop" (list "ALL")) -}}
image: {{ printf "%s:%s" $.Values.image.repository ($.Values.image.tag | default $.Chart.AppVersion) | quote }}
imagePullPolicy: {{ $.Values.image.pullPolicy }}
securityContext: {{ mergeOverwrite $restricted (default dict (last .).securityContext) | toJson }}
{{- end }}
