{{- with .Values.prometheusRule }}
{{- if .enabled }}
{{- $settings := . }}
{{- if not $.Values.pushgateway.url }}
{{- fail "prometheusRule.enabled needs pushgateway.url: without metrics RayDriftNotRunning fires for ever." }}
{{- end }}
{{- /* Each release alerts on its own installation, so that two releases do not alert twice. */}}
{{- $own := printf "installation=%s" (include "raydrift.installation" $ | quote) }}
{{- $rules := $.Files.Get "files/alerts.yaml" | fromYaml }}
{{- range (first $rules.groups).rules }}
{{- $_ := set . "expr" (replace "installation=~\".+\"" $own .expr) }}
{{- $_ := set . "for" (get ($settings.delays | default dict) .alert | default .for) }}
{{- if eq .alert "RayDriftNotRunning" }}
{{- $_ := set .labels "namespace" $.Release.Namespace }}
{{- end }}
{{- $_ := set . "labels" (merge (dict) ($settings.alertLabels | default dict) .labels) }}
{{- end }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "raydrift.fullname" $ | quote }}
  namespace: {{ .namespace | default $.Release.Namespace | quote }}
  {{- include "raydrift.labelsAndAnnotations" (dict "root" $ "labels" .labels) | nindent 2 }}
spec:
  {{- toYaml $rules | nindent 2 }}
{{- end }}
{{- end }}
