{{- if .Values.rbac.create }}
{{- $script := include "raydrift.hasHookScript" . }}
{{- $observes := include "raydrift.observes" . }}
{{- $chooses := ne (include "raydrift.scaleDown" .) "any" }}
{{- range include "raydrift.namespaces" . | fromJsonArray | default (list "") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ if . }}Role{{ else }}ClusterRole{{ end }}
metadata:
  name: {{ include "raydrift.roleName" $ | quote }}
  {{- with . }}
  namespace: {{ quote . }}
  {{- end }}
  {{- include "raydrift.labelsAndAnnotations" (dict "root" $) | nindent 2 }}
rules:
  {{- if and $script (not (include "raydrift.hasCronJob" $)) }}
  - apiGroups: [ray.io]
    resources: [rayservices]
    verbs: [get]
  - apiGroups: [ray.io]
    resources: [rayclusters]
    verbs: [get{{ if not $observes }}, patch{{ end }}]
  {{- if $chooses }}
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [list]
  - apiGroups: [""]
    resources: [pods]
    verbs: [list]
  {{- end }}
  {{- else }}
  - apiGroups: [ray.io]
    resources: [rayservices]
    verbs: [list{{ if $script }}, get{{ end }}]
  - apiGroups: [ray.io]
    resources: [rayclusters]
    verbs: [list, get{{ if not $observes }}, patch{{ end }}]
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [list, get]
  {{- if $chooses }}
  - apiGroups: [""]
    resources: [pods]
    verbs: [list]
  {{- end }}
  {{- if include "raydrift.execs" $ }}
  - apiGroups: [""]
    resources: [pods/exec]
    verbs: [get, create]
  {{- end }}
  {{- if not $.Values.dryRun }}
  - apiGroups: [""]
    resources: [events]
    verbs: [create, patch{{ if $.Values.hook.wait }}, list{{ end }}]
  {{- if and (include "raydrift.hasCronJob" $) (not $observes) }}
  - apiGroups: [ray.io]
    resources: [rayservices/status]
    verbs: [patch]
  {{- end }}
  {{- end }}
  {{- end }}
{{- end }}
{{- end }}
