{{/*
What the chart's Jobs share. Takes `root`, the `containers` and their `volumes` as
YAML, any `moreSeconds` that they need beyond those of one run, and any other `podSecurityContext`.
*/}}
{{- define "raydrift.jobSpec" -}}
{{- $root := .root -}}
{{- $values := $root.Values -}}
{{- $deadline := $values.activeDeadlineSeconds | default (add $values.timeout 30) | int64 -}}
{{- if le $deadline (int64 $values.timeout) -}}
{{- fail "activeDeadlineSeconds must be longer than timeout, or runs are killed before they push." -}}
{{- end -}}
{{- $labels := deepCopy ($values.podLabels | default dict) -}}
{{- if $values.networkPolicy.enabled -}}
{{- $labels = merge (include "raydrift.ownPods" $root | fromYaml) $labels -}}
{{- end -}}
backoffLimit: 0
activeDeadlineSeconds: {{ add $deadline (.moreSeconds | default 0) }}
{{- if not (kindIs "invalid" $values.ttlSecondsAfterFinished) }}
ttlSecondsAfterFinished: {{ int64 $values.ttlSecondsAfterFinished }}
{{- end }}
template:
  metadata:
    {{- include "raydrift.labelsAndAnnotations" (dict "root" $root "labels" $labels "annotations" $values.podAnnotations) | nindent 4 }}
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
      {{- toYaml (.podSecurityContext | default $values.podSecurityContext | default dict) | nindent 6 }}
    containers:
      {{- .containers | trim | nindent 6 }}
    {{- with concat (.volumes | default "" | fromYamlArray) ($values.extraVolumes | default list) }}
    volumes:
      {{- toYaml . | nindent 6 }}
    {{- end }}
{{- end -}}

{{/* What every container has. Takes `root`, and its own `env` and `mounts` as YAML. */}}
{{- define "raydrift.containerSettings" -}}
{{- $values := .root.Values -}}
imagePullPolicy: {{ $values.image.pullPolicy }}
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  {{- toYaml ($values.securityContext | default dict) | nindent 2 }}
resources:
  {{- toYaml ($values.resources | default dict) | nindent 2 }}
{{- with concat (.env | default "" | fromYamlArray) ($values.extraEnv | default list) }}
env:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- with concat (.mounts | default "" | fromYamlArray) ($values.extraVolumeMounts | default list) }}
volumeMounts:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- end -}}

{{/* A container for `raydrift run`. Takes its `name` and `arguments`, and what containerSettings takes. */}}
{{- define "raydrift.runContainer" }}
- name: {{ .name | quote }}
  image: {{ include "raydrift.image" .root | quote }}
  args:
    - run
    {{- .arguments | trim | nindent 4 }}
    {{- include "raydrift.sharedArgs" .root | trim | nindent 4 }}
  {{- include "raydrift.containerSettings" . | nindent 2 }}
{{- end -}}

{{- define "raydrift.image" -}}
{{- with .Values.image -}}
{{ .repository }}:{{ .tag | default $.Chart.AppVersion }}{{ with .digest }}@{{ . }}{{ end }}
{{- end -}}
{{- end -}}

{{- define "raydrift.sharedArgs" -}}
{{- include "raydrift.policyArgs" . }}
{{- range $key := list "logLevel" "logFormat" "kubeconfig" "context" }}
{{- with get $.Values $key }}
- {{ printf "--%s=%s" (kebabcase $key) . | quote }}
{{- end }}
{{- end }}
- --timeout={{ int64 .Values.timeout }}
{{- if .Values.dryRun }}
- --dry-run
{{- end }}
{{- range .Values.extraArgs }}
- {{ quote . }}
{{- end }}
{{- end -}}
