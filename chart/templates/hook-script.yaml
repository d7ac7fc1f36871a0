{{- if include "raydrift.hasHookScript" . }}
{{- /* The script must not seem to obey a setting that only `raydrift run` knows. */}}
{{- $unknown := list }}
{{- $others := pick .Values "kubeconfig" "context" "extraArgs" }}
{{- $_ := set $others "hook.wait" .Values.hook.wait }}
{{- $_ := set $others "hook.services" .Values.hook.services }}
{{- range .Values.extraEnv }}
{{- $name := toString .name }}
{{- $_ := set $others (printf "extraEnv %s" $name) (and (hasPrefix "RAYDRIFT_" $name) (not (regexMatch "^RAYDRIFT_(LOG_|INSTALLATION|.*PUSH|MAX_|SCALE_DOWN|OBSERVE|SELECTOR)" $name))) }}
{{- end }}
{{- range $key, $given := $others }}
{{- if $given }}
{{- $unknown = append $unknown $key }}
{{- end }}
{{- end }}
{{- with $unknown }}
{{- fail (printf "The hook script cannot honour %s. Unset that, or turn hook.script off and use hook.enabled, with the raydrift image." (join ", " .)) }}
{{- end }}
{{- if not (include "raydrift.services" . | fromJsonArray) }}
{{- fail "hook.script.enabled needs services: the script takes its counts from there." }}
{{- end }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "raydrift.scriptName" . | quote }}
  namespace: {{ .Release.Namespace | quote }}
  {{- include "raydrift.labelsAndAnnotations" (dict "root" .) | nindent 2 }}
data:
  {{- range $path, $text := include "raydrift.scriptFiles" . | fromJson }}
  {{ replace "/" "." $path }}: |
    {{- $text | trim | nindent 4 }}
  {{- end }}
{{- end }}
