{{- if include "raydrift.hasHookScript" . }}
{{- /* The script must not seem to obey a setting that only `raydrift run` knows. */}}
{{- $unknown := list }}
{{- range $key := list "maxScaleDown" "maxWorkers" }}
{{- if not (kindIs "invalid" (index $.Values $key)) }}
{{- $unknown = append $unknown $key }}
{{- end }}
{{- end }}
{{- $others := pick .Values "kubeconfig" "context" "extraArgs" }}
{{- $_ := set $others "hook.wait" .Values.hook.wait }}
{{- $_ := set $others "hook.services" .Values.hook.services }}
{{- $_ := set $others "scaleDown: graceful" (eq (toString .Values.scaleDown) "graceful") }}
{{- range .Values.extraEnv }}
{{- $name := toString .name }}
{{- $_ := set $others (printf "extraEnv %s" $name) (and (hasPrefix "RAYDRIFT_" $name) (not (regexMatch "^RAYDRIFT_(LOG_|INSTALLATION|.*PUSH)" $name))) }}
{{- end }}
{{- range $key, $given := $others }}
{{- if $given }}
{{- $unknown = append $unknown $key }}
{{- end }}
{{- end }}
{{- with $unknown }}
{{- fail (printf "The hook script cannot honour %s. Unset that, or turn hook.script off and use hook.enabled, with the raydrift image." (join ", " .)) }}
{{- end }}
{{- $clusters := include "raydrift.services" . | fromJsonArray | len | mul 2 }}
{{- if not $clusters }}
{{- fail "hook.script.enabled needs services: the script takes its counts from there." }}
{{- end }}
{{- if lt (kindIs "invalid" .Values.maxShrinks | ternary 10 .Values.maxShrinks | int64) $clusters }}
{{- fail (printf "The hook script cannot honour maxShrinks: it may shrink the active and the pending cluster of each service. Set maxShrinks to %d or more." $clusters) }}
{{- end }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "raydrift.scriptName" . | quote }}
  namespace: {{ .Release.Namespace | quote }}
  {{- include "raydrift.labelsAndAnnotations" (dict "root" .) | nindent 2 }}
data:
  hook.py: |
    {{- .Files.Get "files/hook.py" | trim | nindent 4 }}
{{- end }}
