{{- range include "raydrift.services" . | fromJsonArray }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .configMap | quote }}
  namespace: {{ .namespace | quote }}
  {{- include "raydrift.labelsAndAnnotations" (dict "root" $ "labels" (dict "raydrift.io/enabled" "true")) | nindent 2 }}
data:
  workers.yaml: |
    {{- toYaml (dict "workerGroupSpecs" .groups) | nindent 4 }}
{{- end }}
