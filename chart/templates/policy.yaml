{{- /* For commands, and for the hooks of other releases. This release's CronJob never reads it. */}}
{{- /* Commands find the CronJob by this ConfigMap's name, to see whether it is suspended. */}}
{{- if or (include "raydrift.runsImage" .) (include "raydrift.hasHookScript" .) }}
{{- $namespaces := include "raydrift.namespaces" . | fromJsonArray }}
{{- $policy := include "raydrift.policy" . | fromJson }}
{{- $_ := set $policy "installation" (include "raydrift.installation" .) }}
{{- $_ := set $policy "cronJob" (not (empty (include "raydrift.hasCronJob" .))) }}
{{- $_ := set $policy "selector" (include "raydrift.selector" .) }}
{{- $_ := set $policy "namespaces" $namespaces }}
{{- $_ := set $policy "scaleDown" (include "raydrift.scaleDown" .) }}
{{- if $policy.cronJob }}
{{- $_ := set $policy "observe" (or $policy.observe (not (empty (include "raydrift.dryRun" .)))) }}
{{- else }}
{{- $keys := list }}
{{- range include "raydrift.hookServices" . | fromJsonArray }}
{{- $keys = append $keys (printf "%s/%s" .namespace .name) }}
{{- end }}
{{- with $keys }}{{ $_ := set $policy "services" . }}{{ end }}
{{- end }}
{{- range $namespaces | default (list "kube-public") }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "raydrift.policyName" (dict "root" $ "purpose" "policy") | quote }}
  namespace: {{ quote . }}
  {{- include "raydrift.labelsAndAnnotations" (dict "root" $ "labels" (dict "raydrift.io/policy" "true")) | nindent 2 }}
data:
  policy.json: |
    {{- toPrettyJson $policy | nindent 4 }}
{{- end }}
{{- if and (not $namespaces) .Values.rbac.create }}
{{- $name := printf "%s:policy" (include "raydrift.roleName" .) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ quote $name }}
  namespace: kube-public
  {{- include "raydrift.labelsAndAnnotations" (dict "root" .) | nindent 2 }}
rules:
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ quote $name }}
  namespace: kube-public
  {{- include "raydrift.labelsAndAnnotations" (dict "root" .) | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ quote $name }}}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "system:authenticated"}
{{- end }}
{{- end }}
