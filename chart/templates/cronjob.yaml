{{- if include "raydrift.hasCronJob" . -}}
{{- $arguments := printf "%s\n%s" (include "raydrift.scopeArgs" .) (include "raydrift.pushArgs" .) -}}
{{- if .Values.allowInvalid -}}
{{- $arguments = printf "%s\n- --allow-invalid" $arguments -}}
{{- end -}}
{{- $run := dict "root" . "name" "raydrift" "arguments" $arguments "env" (include "raydrift.pushEnv" .) -}}
{{- $volumes := include "raydrift.pushVolumes" . -}}
{{- if $volumes -}}
{{- $_ := set $run "mounts" "- {name: pushgateway, mountPath: /etc/raydrift/pushgateway, readOnly: true}" -}}
{{- end -}}
apiVersion: batch/v1
kind: CronJob
metadata:
  name: {{ include "raydrift.fullname" . | quote }}
  namespace: {{ .Release.Namespace | quote }}
  {{- include "raydrift.labelsAndAnnotations" (dict "root" .) | nindent 2 }}
spec:
  schedule: {{ .Values.schedule | quote }}
  {{- with .Values.timeZone }}
  timeZone: {{ quote . }}
  {{- end }}
  {{- /* Helm 4 would own a `false`, and then conflict with whoever suspends it with kubectl. */}}
  {{- if .Values.suspend }}
  suspend: true
  {{- end }}
  concurrencyPolicy: Forbid
  startingDeadlineSeconds: {{ int64 .Values.startingDeadlineSeconds }}
  successfulJobsHistoryLimit: {{ int64 .Values.successfulJobsHistoryLimit }}
  failedJobsHistoryLimit: {{ int64 .Values.failedJobsHistoryLimit }}
  jobTemplate:
    metadata:
      {{- include "raydrift.labelsAndAnnotations" (dict "root" .) | nindent 6 }}
    spec:
      {{- include "raydrift.jobSpec" (dict "root" . "containers" (include "raydrift.runContainer" $run) "volumes" $volumes) | nindent 6 }}
{{- end }}
