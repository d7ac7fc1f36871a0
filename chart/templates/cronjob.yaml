{{- $arguments := printf "%s\n%s" (include "raydrift.scopeArgs" .) (include "raydrift.pushArgs" .) -}}
{{- if .Values.allowInvalid -}}
{{- $arguments = printf "%s\n- --allow-invalid" $arguments -}}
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
  suspend: {{ .Values.suspend }}
  concurrencyPolicy: Forbid
  startingDeadlineSeconds: {{ int64 .Values.startingDeadlineSeconds }}
  successfulJobsHistoryLimit: {{ int64 .Values.successfulJobsHistoryLimit }}
  failedJobsHistoryLimit: {{ int64 .Values.failedJobsHistoryLimit }}
  jobTemplate:
    metadata:
      {{- include "raydrift.labelsAndAnnotations" (dict "root" .) | nindent 6 }}
    spec:
      {{- include "raydrift.jobSpec" (dict "root" . "pushes" true "runs" (dict "raydrift" $arguments)) | nindent 6 }}
