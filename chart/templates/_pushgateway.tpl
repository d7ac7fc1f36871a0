{{- define "raydrift.pushArgs" -}}
- {{ printf "--installation=%s" (include "raydrift.installation" .) | quote }}
{{- with .Values.pushgateway }}
{{- if and .basicAuth.existingSecret .bearerToken.existingSecret }}
{{- fail "Set pushgateway.basicAuth or pushgateway.bearerToken, not both." }}
{{- end }}
{{- with .url }}
- {{ printf "--pushgateway=%s" . | quote }}
{{- end }}
{{- if .basicAuth.existingSecret }}
- --pushgateway-password-file=/etc/raydrift/pushgateway/password
{{- end }}
{{- if .bearerToken.existingSecret }}
- --pushgateway-token-file=/etc/raydrift/pushgateway/token
{{- end }}
{{- if .ca.existingSecret }}
- --pushgateway-ca-file=/etc/raydrift/pushgateway/ca.crt
{{- end }}
{{- end }}
{{- end -}}

{{/*
Argo CD fails a sync on a CronJob whose last Job failed, so as a subchart a failed push fails no Job.
Secrets are optional to the kubelet: a missing one must fail the push, and not stop the patches.
*/}}
{{- define "raydrift.pushEnv" -}}
{{- $allowed := .Values.pushgateway.allowFailure }}
{{- if and .Values.pushgateway.url (kindIs "invalid" $allowed | ternary (not .Chart.IsRoot) $allowed) }}
- {name: RAYDRIFT_ALLOW_PUSH_FAILURE, value: "true"}
{{- end }}
{{- with .Values.pushgateway.basicAuth }}
{{- if .existingSecret }}
- name: RAYDRIFT_PUSHGATEWAY_USERNAME
  valueFrom:
    secretKeyRef: {name: {{ quote .existingSecret }}, key: {{ quote .usernameKey }}, optional: true}
{{- end }}
{{- end }}
{{- end -}}

{{- define "raydrift.pushVolumes" -}}
{{- with include "raydrift.pushSecrets" . -}}
- name: pushgateway
  projected:
    sources:
      {{- trim . | nindent 6 }}
{{- end -}}
{{- end -}}

{{- define "raydrift.pushSecrets" -}}
{{- with .Values.pushgateway }}
{{- range $file, $from := dict "password" .basicAuth "token" .bearerToken "ca.crt" .ca }}
{{- if $from.existingSecret }}
- secret:
    name: {{ quote $from.existingSecret }}
    optional: true
    items: [{key: {{ $from.passwordKey | default $from.key | quote }}, path: {{ $file }}}]
{{- end }}
{{- end }}
{{- end }}
{{- end -}}
