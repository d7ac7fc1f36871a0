{{- with .Values.dashboard }}
{{- if .enabled }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ printf "%s-dashboard" (include "raydrift.fullname" $) | quote }}
  namespace: {{ .namespace | default $.Release.Namespace | quote }}
  {{- include "raydrift.labelsAndAnnotations" (dict "root" $ "labels" .labels "annotations" .annotations) | nindent 2 }}
data:
  raydrift.json: |
    {{- $.Files.Get "files/raydrift.json" | trim | nindent 4 }}
{{- end }}
{{- end }}
