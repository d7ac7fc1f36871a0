{{/*
Switches that the first release lacked. Each gives "true" or nothing. `helm upgrade --reuse-values`
leaves out every key that the installed chart did not have, so none of them may be taken for granted.
*/}}

{{- define "raydrift.hasCronJob" -}}
{{- if ne (toString (.Values.cronJob).enabled) "false" }}true{{ end -}}
{{- end -}}

{{- define "raydrift.hasHookScript" -}}
{{- if ((.Values.hook).script).enabled }}true{{ end -}}
{{- end -}}

{{/* A release that patches nothing keeps no counts either. */}}
{{- define "raydrift.keepsCounts" -}}
{{- if and (.Values.guardrails).keepCounts (not .Values.observe) (not .Values.dryRun) }}true{{ end -}}
{{- end -}}
