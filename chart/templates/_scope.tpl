{{/* The namespaces in scope, as a JSON array. It is empty when the scope is the whole cluster. */}}
{{- define "raydrift.namespaces" -}}
{{- if and .Values.scope.clusterWide .Values.scope.namespaces -}}
{{- fail "Set scope.clusterWide or scope.namespaces, not both." -}}
{{- end -}}
{{- $listed := .Values.scope.namespaces | default (list .Release.Namespace) | uniq -}}
{{- toJson (.Values.scope.clusterWide | ternary list $listed) -}}
{{- end -}}

{{- define "raydrift.scopeArgs" -}}
{{- if .Values.scope.clusterWide }}
- --all-namespaces
{{- end }}
{{- range include "raydrift.namespaces" . | fromJsonArray }}
- {{ printf "--namespace=%s" . | quote }}
{{- end }}
{{- end -}}

{{/* Takes `root`, a service's `name` and perhaps its `namespace`, which must be in scope. */}}
{{- define "raydrift.namespaceOf" -}}
{{- $namespace := .namespace | default .root.Release.Namespace -}}
{{- $scope := include "raydrift.namespaces" .root | fromJsonArray -}}
{{- if and $scope (not (has $namespace $scope)) -}}
{{- fail (printf "Service %s is in namespace %s, which is not in scope.namespaces." .name $namespace) -}}
{{- end -}}
{{- $namespace -}}
{{- end -}}
