{{/* The settings as JSON. */}}
{{- define "raydrift.evacuation" -}}
{{- toJson (dict "maxSurge" (.Values.evacuation.maxSurge | default 1 | int64) "timeout" (.Values.evacuation.timeout | default "1h")) -}}
{{- end -}}

{{/*
The name of the ClusterRole that owns the budgets of a namespace. It goes whenever runs could no longer
reach those budgets, and Kubernetes then deletes them. Each listed namespace has its own, so that
adding one drops no other's.
*/}}
{{- define "raydrift.budgetOwner" -}}
{{- $reach := list (include "raydrift.installation" .) (include "raydrift.dryRun" .) | toJson | sha256sum | trunc 6 -}}
{{- printf "%s:budgets-%s%s" (include "raydrift.roleName" .) $reach (.Values.scope.clusterWide | empty | ternary ":{namespace}" "") -}}
{{- end -}}

{{- define "raydrift.evacuationArgs" -}}
{{- if include "raydrift.evacuates" . }}
{{- $settings := include "raydrift.evacuation" . | fromJson }}
- --evacuate
- --max-surge={{ int64 $settings.maxSurge }}
- --evacuation-timeout={{ $settings.timeout }}
- {{ printf "--budget-owner=%s" (include "raydrift.budgetOwner" .) | quote }}
{{- end }}
{{- end -}}

{{- define "raydrift.watchdogContainer" -}}
- name: raydrift
  image: {{ include "raydrift.image" . | quote }}
  args:
    - watchdog
    {{- include "raydrift.scopeArgs" . | trim | nindent 4 }}
    - {{ printf "--installation=%s" (include "raydrift.installation" .) | quote }}
    - --evacuation-timeout={{ (include "raydrift.evacuation" . | fromJson).timeout }}
    {{- include "raydrift.accessArgs" . | trim | nindent 4 }}
  {{- include "raydrift.containerSettings" (dict "root" .) | nindent 2 }}
{{- end -}}
