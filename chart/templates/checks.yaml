{{- /* Refuses values that the schema cannot judge. It renders nothing. */}}

{{- with .Values.prometheusRule }}
{{- $alerts := list }}
{{- range ($.Files.Get "files/alerts.yaml" | fromYaml).groups }}
{{- range .rules }}
{{- $alerts = append $alerts .alert }}
{{- end }}
{{- end }}
{{- range concat (.disabled | default list) (keys (.delays | default dict) (.severities | default dict)) }}
{{- if not (has . $alerts) }}
{{- fail (printf "prometheusRule: there is no alert %s. The alerts are %s." . ($alerts | compact | uniq | join ", ")) }}
{{- end }}
{{- end }}
{{- if and .enabled (not (include "raydrift.hasCronJob" $)) }}
{{- fail "prometheusRule.enabled needs the CronJob, since a hook pushes no metrics: RayDriftNotRunning would fire for ever." }}
{{- end }}
{{- if and .enabled $.Values.dryRun }}
{{- fail "prometheusRule.enabled cannot go with dryRun, which pushes no metrics: RayDriftNotRunning would fire for ever. To report without patching, set observe." }}
{{- end }}
{{- end }}

{{- if and .Values.hook.wait (not .Values.hook.enabled) (not (include "raydrift.hasHookScript" .)) }}
{{- fail "hook.wait needs hook.enabled: without the hook, nothing would wait." }}
{{- end }}
