{{/* Takes `root` and a `value`, which may be a template. */}}
{{- define "raydrift.text" -}}
{{- $value := toString .value -}}
{{- if contains "{{" $value }}{{ tpl $value .root | trim }}{{ else }}{{ $value }}{{ end -}}
{{- end -}}

{{/* As raydrift.text, for the name of an object. `at` says where in the values it is. */}}
{{- define "raydrift.objectName" -}}
{{- $name := include "raydrift.text" . -}}
{{- if not (regexMatch "^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$" $name) -}}
{{- fail (printf "%s gives %q, which is not the name of a Kubernetes object." .at $name) -}}
{{- end -}}
{{- $name -}}
{{- end -}}

{{/* As raydrift.text, for a count. Helm prints a number of a million or more as 1e+06. */}}
{{- define "raydrift.count" -}}
{{- $text := include "raydrift.text" . -}}
{{- $isNumber := regexMatch "^(0|[1-9][0-9]*|[1-9](\\.[0-9]+)?e\\+0[6-9])$" $text -}}
{{- $number := float64 $text -}}
{{- if or (not $isNumber) (gt $number 2147483647.0) (ne $number (floor $number)) -}}
{{- fail (printf "%s gives %q, which is not a whole number from 0 to 2147483647. A template here sees .Release and .Values.global, but no other values of a parent chart." .at $text) -}}
{{- end -}}
{{- int64 $number -}}
{{- end -}}

{{/* One service's groups in either form, as a JSON list. Takes `root`, `service` and `at`. */}}
{{- define "raydrift.groups" -}}
{{- $listed := deepCopy (.service.workerGroupSpecs | default list) -}}
{{- if and $listed .service.groups -}}
{{- fail (printf "%s has both groups and workerGroupSpecs. Keep one, and set the other to null." .at) -}}
{{- end -}}
{{- range $name, $counts := .service.groups -}}
{{- if not (kindIs "invalid" $counts) -}}
{{- $listed = append $listed (set (deepCopy $counts) "groupName" $name) -}}
{{- end -}}
{{- end -}}
{{- if not $listed -}}
{{- fail (printf "%s has no group. Give it groups or workerGroupSpecs." .at) -}}
{{- end -}}
{{- range $group := $listed -}}
{{- $name := include "raydrift.text" (dict "root" $.root "value" $group.groupName) -}}
{{- $_ := set $group "groupName" (required (printf "%s: the group name %q gives nothing." $.at $group.groupName) $name) -}}
{{- range $field := list "replicas" "minReplicas" "maxReplicas" "numOfHosts" -}}
{{- if contains "{{" (toString (get $group $field)) -}}
{{- $at := printf "%s: %s of group %s" $.at $field $name -}}
{{- $_ := set $group $field (include "raydrift.count" (dict "root" $.root "value" (get $group $field) "at" $at) | int64) -}}
{{- end -}}
{{- end -}}
{{- end -}}
{{- toJson $listed -}}
{{- end -}}

{{/* `services` with its templates filled in: a JSON list of name, namespace, configMap and groups. */}}
{{- define "raydrift.services" -}}
{{- $services := list -}}
{{- $keys := dict -}}
{{- range $key, $service := .Values.services -}}
{{- if not (kindIs "invalid" $service) -}}
{{- $at := printf "services.%s" $key -}}
{{- $name := include "raydrift.objectName" (dict "root" $ "value" ($service.name | default $key) "at" $at) -}}
{{- $namespace := include "raydrift.namespaceOf" (dict "root" $ "name" $name "namespace" $service.namespace) -}}
{{- $configMap := $service.configMapName | default (printf "%s-workers" $name) -}}
{{- $configMap = include "raydrift.objectName" (dict "root" $ "value" $configMap "at" (printf "%s.configMapName" $at)) -}}
{{- $service := dict "name" $name "namespace" $namespace "configMap" $configMap "groups" (include "raydrift.groups" (dict "root" $ "service" $service "at" $at) | fromJsonArray) -}}
{{- with get $keys (printf "%s/%s" $namespace $name) -}}
{{- fail (printf "%s and %s are both the RayService %s/%s." . $at $namespace $name) -}}
{{- end -}}
{{- $_ := set $keys (printf "%s/%s" $namespace $name) $at -}}
{{- with get $keys (printf "ConfigMap %s/%s" $namespace $configMap) -}}
{{- fail (printf "%s and %s would both make the ConfigMap %s/%s." . $at $namespace $configMap) -}}
{{- end -}}
{{- $_ := set $keys (printf "ConfigMap %s/%s" $namespace $configMap) $at -}}
{{- $services = append $services $service -}}
{{- end -}}
{{- end -}}
{{- toJson $services -}}
{{- end -}}
