{{- $script := include "raydrift.hasHookScript" . }}
{{- if or .Values.hook.enabled $script }}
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
  {{- include ($script | empty | ternary "raydrift.runHookSpec" "raydrift.scriptHookSpec") . | nindent 2 }}
{{- end }}
