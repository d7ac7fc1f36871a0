{{- range $name, $service := .Values.services }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $service.configMapName | default (printf "%s-workers" $name) | quote }}
  namespace: {{ include "raydrift.namespaceOf" (dict "root" $ "name" $name "namespace" $service.namespace) | quote }}
  {{- include "raydrift.labelsAndAnnotations" (dict "root" $ "labels" (dict "raydrift.io/enabled" "true")) | nindent 2 }}
data:
  workers.yaml: |
    {{- toYaml (pick $service "workerGroupSpecs") | nindent 4 }}
{{- end }}
