{{- if include "raydrift.evacuates" . }}
{{- $owners := list }}
{{- range include "raydrift.namespaces" . | fromJsonArray | default (list "") }}
{{- $owner := include "raydrift.budgetOwner" $ | replace "{namespace}" . }}
{{- $owners = append $owners $owner }}
---
{{- /* It grants nothing, so it is there also without rbac.create. */}}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ quote $owner }}
  {{- include "raydrift.labelsAndAnnotations" (dict "root" $) | nindent 2 }}
{{- end }}
{{- if .Values.rbac.create }}
{{- $name := printf "%s:evacuation" (include "raydrift.roleName" .) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ quote $name }}
  {{- include "raydrift.labelsAndAnnotations" (dict "root" .) | nindent 2 }}
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list]
  {{- /* A budget names its owner by UID. */}}
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterroles]
    resourceNames: {{ toJson $owners }}
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ quote $name }}
  {{- include "raydrift.labelsAndAnnotations" (dict "root" .) | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ quote $name }}}
subjects:
  - kind: ServiceAccount
    name: {{ include "raydrift.serviceAccountName" . | quote }}
    namespace: {{ .Release.Namespace | quote }}
{{- end }}
{{- end }}
