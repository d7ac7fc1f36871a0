{{/*
The release's mode, limits and selector, as JSON. With a CronJob it has every setting but a limit
that there is none of. Without one it has only those that were set, so that the rest can come from
the installation that manages the service. As in the command, extraArgs beat values, which beat
extraEnv.
*/}}
{{- define "raydrift.policy" -}}
{{- $policy := dict -}}
{{- $values := pick .Values "observe" "scaleDown" "maxScaleDown" "maxShrinks" "maxWorkers" -}}
{{- if ne (include "raydrift.selectorValue" .) "raydrift.io/enabled=true" -}}
{{- $_ := set $values "selector" (include "raydrift.selectorValue" .) -}}
{{- end -}}
{{- $arguments := .Values.extraArgs | default list -}}
{{- range $key := list "observe" "scaleDown" "maxScaleDown" "maxShrinks" "maxWorkers" "selector" -}}
{{- $text := "" -}}
{{- range $.Values.extraEnv -}}
{{- if eq (toString .name) (printf "RAYDRIFT_%s" (snakecase $key | upper)) -}}
{{- if .valueFrom -}}
{{- fail (printf "extraEnv takes %s from elsewhere, so the chart cannot publish it for commands and hooks. Set the value %s instead." .name $key) -}}
{{- end -}}
{{- $text = toString (.value | default "") -}}
{{- end -}}
{{- end -}}
{{- $value := index $values $key -}}
{{- if not (kindIs "invalid" $value) -}}
{{- $text = hasPrefix "max" $key | ternary (int64 $value) $value | toString -}}
{{- end -}}
{{- $flag := printf "--%s" (kebabcase $key) -}}
{{- $previous := "" -}}
{{- range $arguments -}}
{{- if eq $key "observe" -}}
{{- $text = get (dict "--observe" "true" "--no-observe" "false") . | default $text -}}
{{- else if or (eq $previous $flag) (and (eq $key "selector") (eq $previous "-l")) (hasPrefix (printf "%s=" $flag) .) -}}
{{- $text = trimPrefix (printf "%s=" $flag) . -}}
{{- else if and (eq $key "selector") (regexMatch "^-l." .) -}}
{{- $text = trimPrefix "-l" . -}}
{{- end -}}
{{- $previous = . -}}
{{- end -}}
{{- if and $text (eq $key "observe") -}}
{{- $_ := set $policy $key (has (lower $text) (list "true" "t" "yes" "y" "on" "1")) -}}
{{- else if and (hasPrefix "max" $key) (regexMatch "^[0-9]+$" $text) -}}
{{- $_ := set $policy $key (atoi $text) -}}
{{- else if and $text (not (hasPrefix "max" $key)) -}}
{{- $_ := set $policy $key $text -}}
{{- else if eq $text "none" -}}
{{- $_ := set $policy $key nil -}}
{{- else if $text -}}
{{- fail (printf "%s is given as %q, which is not a whole number." $flag $text) -}}
{{- end -}}
{{- end -}}
{{- if include "raydrift.hasCronJob" . -}}
{{- range $key, $default := dict "observe" false "scaleDown" "graceful" "maxShrinks" 10 "selector" "raydrift.io/enabled=true" -}}
{{- if not (hasKey $policy $key) }}{{ $_ := set $policy $key $default }}{{ end -}}
{{- end -}}
{{- end -}}
{{- toJson $policy -}}
{{- end -}}

{{/* The policy as options. A CronJob gets them all, and so never reads what a tenant could edit. */}}
{{- define "raydrift.policyArgs" -}}
{{- $policy := include "raydrift.policy" . | fromJson -}}
{{- range $key := list "selector" "scaleDown" }}
{{- with get $policy $key }}
- {{ printf "--%s=%s" (kebabcase $key) . | quote }}
{{- end }}
{{- end }}
{{- range $key := list "maxScaleDown" "maxShrinks" "maxWorkers" }}
{{- if not (kindIs "invalid" (index $policy $key)) }}
- --{{ kebabcase $key }}={{ int64 (get $policy $key) }}
{{- else if or (hasKey $policy $key) (include "raydrift.hasCronJob" $) }}
- --{{ kebabcase $key }}=none
{{- end }}
{{- end }}
{{- if hasKey $policy "observe" }}
- --{{ if not $policy.observe }}no-{{ end }}observe
{{- end }}
{{- end -}}

{{- define "raydrift.selector" -}}
{{- (include "raydrift.policy" . | fromJson).selector | default "raydrift.io/enabled=true" -}}
{{- end -}}

{{- define "raydrift.scaleDown" -}}
{{- (include "raydrift.policy" . | fromJson).scaleDown | default "graceful" -}}
{{- end -}}

{{- define "raydrift.observes" -}}
{{- if (include "raydrift.policy" . | fromJson).observe }}true{{ end -}}
{{- end -}}

{{- define "raydrift.dryRun" -}}
{{- $variable := "" -}}
{{- range .Values.extraEnv }}{{ if eq (toString .name) "RAYDRIFT_DRY_RUN" }}{{ $variable = lower (toString .value) }}{{ end }}{{ end -}}
{{- if or .Values.dryRun (has "--dry-run" (.Values.extraArgs | default list)) (has $variable (list "true" "t" "yes" "y" "on" "1")) }}true{{ end -}}
{{- end -}}
