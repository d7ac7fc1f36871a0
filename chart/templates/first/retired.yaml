{{- /* Refuses values that ask for evacuation, which no run would honour. It renders nothing. */}}

{{- $step := "Let node drains end, and wait until `raydrift diff -A --fail-on replacing` no longer exits with 5. Then upgrade %s, and run `kubectl delete pdb -A -l raydrift.io/evacuation`. From then on, run `raydrift replace --node` before a drain. See 0.4.0 in docs/changelog.md." }}
{{- $findings := "evacuation-timed-out|head-on-leaving-node" }}

{{- if (.Values.evacuation).enabled }}
{{- fail (printf "evacuation.enabled is true, but evacuation is retired. %s" (printf $step "with evacuation.enabled=false")) }}
{{- end }}

{{- range .Values.extraArgs }}
{{- if regexMatch (printf "^--(evacuate|evacuation-timeout|max-surge|budget-owner)(=|$)|^(--fail-on=)?(%s)$" $findings) . }}
{{- fail (printf "extraArgs has %s, but evacuation is retired. %s" . (printf $step "without it")) }}
{{- end }}
{{- end }}

{{- range .Values.extraEnv }}
{{- if and (eq .name "RAYDRIFT_FAIL_ON") (regexMatch $findings (toString .value)) }}
{{- fail (printf "extraEnv has %s in RAYDRIFT_FAIL_ON, but evacuation is retired. %s" (regexFind $findings .value) (printf $step "without it")) }}
{{- end }}
{{- end }}
