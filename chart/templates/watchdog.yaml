{{- /* Lets an overdue eviction go on if the CronJob has not. `suspend` must not stop this one. */}}
{{- if and (include "raydrift.evacuates" .) (not (include "raydrift.dryRun" .)) }}
{{- $cordoned := dict "key" "node.kubernetes.io/unschedulable" "operator" "Exists" "effect" "NoSchedule" }}
apiVersion: batch/v1
kind: CronJob
metadata:
  name: {{ include "raydrift.cronJobName" (printf "%s-watchdog" (include "raydrift.fullname" .)) | quote }}
  namespace: {{ .Release.Namespace | quote }}
  {{- include "raydrift.labelsAndAnnotations" (dict "root" .) | nindent 2 }}
spec:
  schedule: "*/5 * * * *"
  concurrencyPolicy: Replace
  startingDeadlineSeconds: 300
  successfulJobsHistoryLimit: 1
  failedJobsHistoryLimit: 1
  jobTemplate:
    metadata:
      {{- include "raydrift.labelsAndAnnotations" (dict "root" .) | nindent 6 }}
    spec:
      {{- include "raydrift.jobSpec" (dict "root" . "containers" (include "raydrift.watchdogContainer" .) "moreSeconds" 200 "tolerations" (list $cordoned)) | nindent 6 }}
{{- end }}
