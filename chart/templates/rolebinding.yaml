{{- if .Values.rbac.create }}
{{- range include "raydrift.namespaces" . | fromJsonArray | default (list "") }}
{{- $kind := empty . | ternary "ClusterRole" "Role" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  name: {{ include "raydrift.roleName" $ | quote }}
  {{- with . }}
  namespace: {{ quote . }}
  {{- end }}
  {{- include "raydrift.labelsAndAnnotations" (dict "root" $) | nindent 2 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $kind }}
  name: {{ include "raydrift.roleName" $ | quote }}
subjects:
  - kind: ServiceAccount
    name: {{ include "raydrift.serviceAccountName" $ | quote }}
    namespace: {{ $.Release.Namespace | quote }}
{{- end }}
{{- end }}
