{{- /* Refuses values that the schema cannot judge. It renders nothing. */}}

{{- with .Values.prometheusRule }}
{{- $alerts := list }}
{{- range ($.Files.Get "files/alerts.yaml" | fromYaml).groups }}
{{- range .rules }}
{{- $alerts = append $alerts .alert }}
{{- end }}
{{- end }}
{{- /* Stored values may name that retired alert. The release's notes say that it has no effect. */}}
{{- range without (include "raydrift.namedAlerts" $ | fromJsonArray) "RayDriftEvacuationTimedOut" }}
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

{{- if and (include "raydrift.execs" .) (include "raydrift.reachesBeyondItsNamespace" .) (kindIs "invalid" .Values.guardrails.countsOnly) (not (include "raydrift.countsOnly" .)) }}
{{- fail "scaleDown: graceful would let raydrift exec in any pod of other namespaces, and this cluster has no ValidatingAdmissionPolicy to confine that. It came with Kubernetes 1.30. Keep to the release's namespace, choose another scaleDown, or accept it with guardrails.countsOnly=false." }}
{{- end }}

{{- range .Values.extraArgs }}
{{- if regexMatch "^(-n|-A$|--namespace|--all-namespaces)" . }}
{{- fail (printf "extraArgs has %s, but the chart must know the scope to publish and guard it. Set scope.namespaces or scope.clusterWide instead." .) }}
{{- end }}
{{- end }}
