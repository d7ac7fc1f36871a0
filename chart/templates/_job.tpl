{{/* What the CronJob's and the hook's Jobs share. Takes `root`, `pushes` and `runs`: arguments by container name. */}}
{{- define "raydrift.jobSpec" -}}
{{- $root := .root -}}
{{- $values := $root.Values -}}
{{- $deadline := $values.activeDeadlineSeconds | default (add $values.timeout 30) | int64 -}}
{{- if le $deadline (int64 $values.timeout) -}}
{{- fail "activeDeadlineSeconds must be longer than timeout, or runs are killed before they push." -}}
{{- end -}}
{{- $secrets := .pushes | ternary (include "raydrift.pushSecrets" $root) "" -}}
backoffLimit: 0
activeDeadlineSeconds: {{ $deadline }}
{{- if not (kindIs "invalid" $values.ttlSecondsAfterFinished) }}
ttlSecondsAfterFinished: {{ int64 $values.ttlSecondsAfterFinished }}
{{- end }}
template:
  metadata:
    {{- include "raydrift.labelsAndAnnotations" (dict "root" $root "labels" $values.podLabels "annotations" $values.podAnnotations) | nindent 4 }}
  spec:
    restartPolicy: Never
    serviceAccountName: {{ include "raydrift.serviceAccountName" $root | quote }}
    automountServiceAccountToken: true
    enableServiceLinks: false
    {{- range $key := list "imagePullSecrets" "nodeSelector" "tolerations" "affinity" "priorityClassName" }}
    {{- with get $values $key }}
    {{- toYaml (dict $key .) | nindent 4 }}
    {{- end }}
    {{- end }}
    securityContext:
      {{- toYaml ($values.podSecurityContext | default dict) | nindent 6 }}
    containers:
      {{- range $name, $arguments := .runs }}
      - name: {{ $name | quote }}
        image: {{ include "raydrift.image" $root | quote }}
        imagePullPolicy: {{ $values.image.pullPolicy }}
        args:
          - run
          {{- $arguments | trim | nindent 10 }}
          {{- include "raydrift.sharedArgs" $root | trim | nindent 10 }}
        {{- with concat ($.pushes | ternary (include "raydrift.pushEnv" $root | fromYamlArray) list) ($values.extraEnv | default list) }}
        env:
          {{- toYaml . | nindent 10 }}
        {{- end }}
        terminationMessagePolicy: FallbackToLogsOnError
        securityContext:
          {{- toYaml ($values.securityContext | default dict) | nindent 10 }}
        resources:
          {{- toYaml ($values.resources | default dict) | nindent 10 }}
        {{- if or $secrets $values.extraVolumeMounts }}
        volumeMounts:
          {{- if $secrets }}
          - {name: pushgateway, mountPath: /etc/raydrift/pushgateway, readOnly: true}
          {{- end }}
          {{- with $values.extraVolumeMounts }}
          {{- toYaml . | nindent 10 }}
          {{- end }}
        {{- end }}
      {{- end }}
    {{- if or $secrets $values.extraVolumes }}
    volumes:
      {{- if $secrets }}
      - name: pushgateway
        projected:
          sources:
            {{- $secrets | trim | nindent 12 }}
      {{- end }}
      {{- with $values.extraVolumes }}
      {{- toYaml . | nindent 6 }}
      {{- end }}
    {{- end }}
{{- end -}}

{{- define "raydrift.image" -}}
{{- with .Values.image -}}
{{ .repository }}:{{ .tag | default $.Chart.AppVersion }}{{ with .digest }}@{{ . }}{{ end }}
{{- end -}}
{{- end -}}

{{- define "raydrift.sharedArgs" -}}
{{- range $key := list "selector" "scaleDown" "logLevel" "logFormat" "kubeconfig" "context" }}
{{- with get $.Values $key }}
- {{ printf "--%s=%s" (kebabcase $key) . | quote }}
{{- end }}
{{- end }}
{{- range $key := list "timeout" "maxScaleDown" "maxShrinks" "maxWorkers" }}
{{- if not (kindIs "invalid" (index $.Values $key)) }}{{/* 0 is a limit too */}}
- --{{ kebabcase $key }}={{ int64 (index $.Values $key) }}
{{- end }}
{{- end }}
{{- range $key := list "observe" "dryRun" }}
{{- if get $.Values $key }}
- --{{ kebabcase $key }}
{{- end }}
{{- end }}
{{- range .Values.extraArgs }}
- {{ quote . }}
{{- end }}
{{- end -}}
