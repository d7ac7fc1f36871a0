{{- if .Values.hook.enabled }}
{{- /* It runs for this release's services by name, so that only their specs can fail the upgrade. */}}
{{- $own := .Values.hook.services | default list }}
{{- range $name, $service := .Values.services }}
{{- $own = append $own (dict "name" $name "namespace" $service.namespace) }}
{{- end }}
{{- $runs := dict }}
{{- range $own }}
{{- $namespace := include "raydrift.namespaceOf" (dict "root" $ "name" .name "namespace" .namespace) }}
{{- $arguments := get $runs $namespace | default (printf "- --namespace=%s" $namespace) }}
{{- $_ := set $runs $namespace (printf "%s\n- %s" $arguments (quote .name)) }}
{{- end }}
{{- $everything := dict "raydrift" (printf "%s\n- --allow-invalid" (include "raydrift.scopeArgs" .)) }}
{{- $annotations := dict
  "helm.sh/hook" "post-install,post-upgrade,post-rollback"
  "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded"
  "argocd.argoproj.io/hook" "PostSync"
  "argocd.argoproj.io/hook-delete-policy" "BeforeHookCreation,HookSucceeded"
}}
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ printf "%s-hook" (include "raydrift.fullname" .) | quote }}
  namespace: {{ .Release.Namespace | quote }}
  {{- include "raydrift.labelsAndAnnotations" (dict "root" . "annotations" $annotations) | nindent 2 }}
spec:
  {{- include "raydrift.jobSpec" (dict "root" . "pushes" false "runs" ($runs | default $everything)) | nindent 2 }}
{{- end }}
