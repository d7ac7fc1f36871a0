{{- /*
Refuses the defaults of an older chart, which --reuse-values brings along. It renders nothing.
Helm renders the deepest templates first, so this fails before another can miss a key.
*/}}

{{- /* --reuse-values replaces this chart's defaults, and 0.1.0 had none of these keys. */}}
{{- $lacksKeys := kindIs "invalid" (.Values.cronJob).enabled }}
{{- range list .Values.guardrails .Values.networkPolicy (.Values.hook).script }}
{{- $lacksKeys = or $lacksKeys (kindIs "invalid" .) }}
{{- end }}

{{- /* Up to 0.2.0 the first three were empty strings, and none of the five was null. */}}
{{- $texts := list .Values.context .Values.kubeconfig .Values.timeZone }}
{{- $given := without (concat $texts (list .Values.observe .Values.maxShrinks)) nil }}
{{- $hasOldDefaults := and (has "" $texts) (ge (len $given) 4) }}

{{- /* A copy of 0.1.0's values.yaml does no harm, but in a subchart --reuse-values looks just like one. */}}
{{- $isHarmlessCopy := and .Chart.IsRoot (not (and .Values.scaleDown (without (list (.Values.guardrails).countsOnly (.Values.guardrails).keepCounts) nil))) }}

{{- if or $lacksKeys (and $hasOldDefaults (not $isHarmlessCopy)) }}
{{- fail "These values hold the defaults of an older chart. Upgrade with --reset-then-reuse-values in place of --reuse-values. If a values file is a copy of the old values.yaml, delete what you did not change, and any empty context, kubeconfig and timeZone. None of cronJob.enabled, guardrails, hook.script and networkPolicy may be null." }}
{{- end }}
