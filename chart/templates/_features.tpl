{{/* What a release consists of. Each gives "true" or nothing. */}}

{{- define "raydrift.hasCronJob" -}}
{{- if .Values.cronJob.enabled }}true{{ end -}}
{{- end -}}

{{- define "raydrift.hasHookScript" -}}
{{- if .Values.hook.script.enabled }}true{{ end -}}
{{- end -}}

{{- define "raydrift.runsImage" -}}
{{- if or (include "raydrift.hasCronJob" .) (and .Values.hook.enabled (not (include "raydrift.hasHookScript" .))) }}true{{ end -}}
{{- end -}}

{{- define "raydrift.execs" -}}
{{- if and (include "raydrift.runsImage" .) (eq (include "raydrift.scaleDown" .) "graceful") (not (include "raydrift.observes" .)) }}true{{ end -}}
{{- end -}}

{{- define "raydrift.reachesBeyondItsNamespace" -}}
{{- if ne (include "raydrift.namespaces" .) (toJson (list .Release.Namespace)) }}true{{ end -}}
{{- end -}}

{{/* Takes `root`, a guardrail's `value`, and whether the cluster has `served` its API. */}}
{{- define "raydrift.guardrail" -}}
{{- if kindIs "invalid" .value -}}
{{- /* Whoever installs a subchart for one namespace may have no cluster-wide rights. */ -}}
{{- if and .served (or .root.Chart.IsRoot (include "raydrift.reachesBeyondItsNamespace" .root)) }}true{{ end -}}
{{- else if .value }}true{{ end -}}
{{- end -}}

{{/* `helm template` knows no kinds at all, but only a version. */}}
{{- define "raydrift.servesValidatingPolicies" -}}
{{- $apis := .Capabilities.APIVersions -}}
{{- if $apis.Has "v1/Pod" | ternary ($apis.Has "admissionregistration.k8s.io/v1/ValidatingAdmissionPolicy") (semverCompare ">=1.30.0-0" .Capabilities.KubeVersion.Version) }}true{{ end -}}
{{- end -}}

{{- define "raydrift.countsOnly" -}}
{{- include "raydrift.guardrail" (dict "root" . "value" .Values.guardrails.countsOnly "served" (include "raydrift.servesValidatingPolicies" .)) -}}
{{- end -}}

{{/* The newest version of that API, or nothing. */}}
{{- define "raydrift.mutatingPolicyApi" -}}
{{- $api := "" -}}
{{- range list "admissionregistration.k8s.io/v1beta1" "admissionregistration.k8s.io/v1" -}}
{{- if $.Capabilities.APIVersions.Has (printf "%s/MutatingAdmissionPolicy" .) }}{{ $api = . }}{{ end -}}
{{- end -}}
{{- $api -}}
{{- end -}}

{{/* A release that patches nothing keeps no counts either. */}}
{{- define "raydrift.keepsCounts" -}}
{{- if not (or (include "raydrift.observes" .) (include "raydrift.dryRun" .)) -}}
{{- /* An admission policy's selector cannot compare numbers. */ -}}
{{- $possible := and (include "raydrift.mutatingPolicyApi" .) (not (regexMatch "[<>]" (include "raydrift.selector" .))) -}}
{{- include "raydrift.guardrail" (dict "root" . "value" .Values.guardrails.keepCounts "served" $possible) -}}
{{- end -}}
{{- end -}}
