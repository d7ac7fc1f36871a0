{{- with .Values.prometheusRule }}
{{- if .enabled }}
{{- $settings := . }}
{{- if not $.Values.pushgateway.url }}
{{- fail "prometheusRule.enabled needs pushgateway.url: without metrics RayDriftNotRunning fires for ever." }}
{{- end }}
{{- /* Each release alerts on its own installation, so that two releases do not alert twice. */}}
{{- $own := printf "installation=%s" (include "raydrift.installation" $ | quote) }}
{{- $runbooks := .runbookUrl | default "" | trim | splitList "#" | first }}
{{- $rules := $.Files.Get "files/alerts.yaml" | fromYaml }}
{{- $group := first $rules.groups }}
{{- $kept := list }}
{{- range $rule := $group.rules }}
{{- $_ := set . "expr" (replace "installation=~\".+\"" $own .expr) }}
{{- $_ := set . "for" (get ($settings.delays | default dict) .alert | default .for) }}
{{- if eq .alert "RayDriftNotRunning" }}
{{- $_ := set .labels "namespace" $.Release.Namespace }}
{{- end }}
{{- $_ := set . "labels" (merge (dict) ($settings.alertLabels | default dict) .labels) }}
{{- range $alert, $severity := $settings.severities }}
{{- if eq $alert $rule.alert }}{{ $_ := set $rule.labels "severity" $severity }}{{ end }}
{{- end }}
{{- with $runbooks }}
{{- $_ := set $rule.annotations "runbook_url" (printf "%s#%s" . (lower $rule.alert)) }}
{{- end }}
{{- $asked := or (get ($settings.delays | default dict) .alert) (get ($settings.severities | default dict) .alert) }}
{{- if and (or $asked (ne .alert "RayDriftServiceDisagrees")) (not (has .alert $settings.disabled)) }}
{{- $kept = append $kept . }}
{{- end }}
{{- end }}
{{- $_ := set $group "rules" $kept }}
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
