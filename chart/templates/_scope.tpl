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
{{- $at := printf "The namespace of service %s" .name -}}
{{- $namespace := include "raydrift.objectName" (dict "root" .root "value" (.namespace | default .root.Release.Namespace) "at" $at) -}}
{{- $scope := include "raydrift.namespaces" .root | fromJsonArray -}}
{{- if and $scope (not (has $namespace $scope)) -}}
{{- fail (printf "Service %s is in namespace %s, which is not in scope.namespaces." .name $namespace) -}}
{{- end -}}
{{- $namespace -}}
{{- end -}}

{{/* A template that gives nothing would make every service a managed one. */}}
{{- define "raydrift.selectorValue" -}}
{{- $selector := include "raydrift.text" (dict "root" . "value" .Values.selector) | required "selector gives nothing." -}}
{{- if and (contains "{{" .Values.selector) (regexMatch "=\\s*(,|$)" $selector) -}}
{{- fail (printf "selector gives %q, which has an empty value. A template here sees .Release and .Values.global." $selector) -}}
{{- end -}}
{{- $selector -}}
{{- end -}}

{{/* The selector as a JSON list of matchExpressions, for what cannot take it as text. */}}
{{- define "raydrift.matchExpressions" -}}
{{- $expressions := list -}}
{{- $shape := "^\\s*(!?)\\s*([\\w./-]+)(?:\\s*(==?|!=)\\s*([\\w.-]*)|\\s+(in|notin)\\s*\\(([\\w.,\\s-]*)\\))?\\s*$" -}}
{{- $operators := dict "" "Exists" "!" "DoesNotExist" "=" "In" "==" "In" "in" "In" "!=" "NotIn" "notin" "NotIn" -}}
{{- range $term := regexFindAll "(?:\\([^)]*\\)|[^,])+" (include "raydrift.selector" .) -1 -}}
{{- $operator := get $operators (regexReplaceAll $shape $term "${1}${3}${5}") -}}
{{- if not (and $operator (regexMatch $shape $term)) -}}
{{- fail (printf "selector: guardrails.keepCounts cannot use %q. It takes =, !=, in, notin, KEY and !KEY." $term) -}}
{{- end -}}
{{- $expression := dict "key" (regexReplaceAll $shape $term "${2}") "operator" $operator -}}
{{- if hasSuffix "In" $operator -}}
{{- $_ := set $expression "values" (regexReplaceAll $shape $term "${4}${6}" | nospace | splitList ",") -}}
{{- end -}}
{{- $expressions = append $expressions $expression -}}
{{- end -}}
{{- toJson $expressions -}}
{{- end -}}
