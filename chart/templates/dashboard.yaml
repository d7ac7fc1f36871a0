{{- with .Values.dashboard }}
{{- if .enabled }}
{{- $board := $.Files.Get "files/raydrift.json" }}
{{- with $url := ($.Values.prometheusRule | default dict).runbookUrl | default "" | trim | splitList "#" | first }}
{{- $link := dict "type" "link" "title" "Runbooks" "icon" "doc" "url" $url "targetBlank" true }}
{{- $board = set (fromJson $board) "links" (list $link) | toPrettyJson }}
{{- end }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ printf "%s-dashboard" (include "raydrift.fullname" $) | quote }}
  namespace: {{ .namespace | default $.Release.Namespace | quote }}
  {{- include "raydrift.labelsAndAnnotations" (dict "root" $ "labels" .labels "annotations" .annotations) | nindent 2 }}
data:
  raydrift.json: |
    {{- $board | trim | nindent 4 }}
{{- end }}
{{- end }}
