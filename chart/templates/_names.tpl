{{- define "raydrift.name" -}}
{{- default .Chart.Name .Values.nameOverride | lower | replace "_" "-" | trunc 63 | trimSuffix "-" -}}
{{- end -}}

{{/* A CronJob's name has at most 52 characters. The hash keeps long names apart. */}}
{{- define "raydrift.fullname" -}}
{{- $name := include "raydrift.name" . -}}
{{- $usual := contains $name .Release.Name | ternary .Release.Name (printf "%s-%s" .Release.Name $name) -}}
{{- $full := default $usual .Values.fullnameOverride -}}
{{- if gt (len $full) 52 -}}
{{- printf "%s-%s" (trunc 43 $full | trimAll "-.") (sha256sum $full | trunc 8) -}}
{{- else -}}
{{- $full -}}
{{- end -}}
{{- end -}}

{{/* Namespaces have no dots, so no two releases share this. An alias tells two subcharts apart. */}}
{{- define "raydrift.installation" -}}
{{- $alias := eq .Chart.Name "raydrift" | ternary "" (printf "_%s" .Chart.Name) -}}
{{- default (printf "%s.%s%s" .Release.Namespace .Release.Name $alias) .Values.installation -}}
{{- end -}}

{{/* Roles can live outside the release's namespace, so their name includes it. */}}
{{- define "raydrift.roleName" -}}
{{- printf "raydrift:%s:%s" .Release.Namespace (include "raydrift.fullname" .) -}}
{{- end -}}

{{/* Admission policies have no namespace, and their names no colons. Takes `root` and `purpose`. */}}
{{- define "raydrift.policyName" -}}
{{- printf "raydrift-%s.%s.%s" .purpose .root.Release.Namespace (include "raydrift.fullname" .root) -}}
{{- end -}}

{{/* Not the usual labels: commonLabels may make those the same as the Ray pods'. */}}
{{- define "raydrift.ownPods" -}}
raydrift.io/run-by: {{ include "raydrift.fullname" . | quote }}
{{- end -}}

{{- define "raydrift.serviceAccountName" -}}
{{- $fallback := .Values.serviceAccount.create | ternary (include "raydrift.fullname" .) "default" -}}
{{- default $fallback .Values.serviceAccount.name -}}
{{- end -}}

{{/* The alerts that the values name, as a JSON array. */}}
{{- define "raydrift.namedAlerts" -}}
{{- $rule := .Values.prometheusRule | default dict -}}
{{- $named := $rule.disabled | default list -}}
{{- range list $rule.delays $rule.severities | compact }}{{ $named = concat $named (keys .) }}{{ end -}}
{{- toJson $named -}}
{{- end -}}

{{/* Takes `root`, and any more `labels` and `annotations`. */}}
{{- define "raydrift.labelsAndAnnotations" -}}
{{- $root := .root -}}
{{- $standard := dict
  "app.kubernetes.io/name" (include "raydrift.name" $root)
  "app.kubernetes.io/instance" $root.Release.Name
  "app.kubernetes.io/version" $root.Chart.AppVersion
  "app.kubernetes.io/managed-by" $root.Release.Service
  "helm.sh/chart" (printf "%s-%s" $root.Chart.Name $root.Chart.Version | replace "+" "_" | trunc 63 | trimAll "-._")
-}}
labels:
  {{- toYaml (merge (dict) (.labels | default dict) ($root.Values.commonLabels | default dict) $standard) | nindent 2 }}
{{- with merge (dict) (.annotations | default dict) ($root.Values.commonAnnotations | default dict) }}
annotations:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- end -}}
