{{/* A JSON list of the services that the hook is for, each with `name` and `namespace`. */}}
{{- define "raydrift.hookServices" -}}
{{- $own := list -}}
{{- range .Values.hook.services -}}
{{- $name := include "raydrift.objectName" (dict "root" $ "value" .name "at" "hook.services") -}}
{{- $namespace := include "raydrift.namespaceOf" (dict "root" $ "name" $name "namespace" .namespace) -}}
{{- $own = append $own (dict "name" $name "namespace" $namespace) -}}
{{- end -}}
{{- toJson (concat $own (include "raydrift.services" . | fromJsonArray) | default list) -}}
{{- end -}}

{{/* It runs for this release's services by name, so that only their specs can fail the upgrade. */}}
{{- define "raydrift.runHookSpec" -}}
{{- $runs := dict -}}
{{- range include "raydrift.hookServices" . | fromJsonArray -}}
{{- $arguments := get $runs .namespace | default (printf "- --namespace=%s" .namespace) -}}
{{- $_ := set $runs .namespace (printf "%s\n- %s" $arguments (quote .name)) -}}
{{- end -}}
{{- $everything := dict "raydrift" (printf "%s\n- --allow-invalid" (include "raydrift.scopeArgs" .)) -}}
{{- $wait := empty .Values.dryRun | ternary .Values.hook.wait 0 | int64 -}}
{{- $containers := "" -}}
{{- range $name, $arguments := $runs | default $everything -}}
{{- $arguments = printf "%s\n- --hook" $arguments -}}
{{- if $wait -}}
{{- $arguments = printf "%s\n- --wait=%d" $arguments $wait -}}
{{- end -}}
{{- $containers = print $containers (include "raydrift.runContainer" (dict "root" $ "name" $name "arguments" $arguments)) -}}
{{- end -}}
{{- include "raydrift.jobSpec" (dict "root" . "containers" $containers "moreSeconds" $wait) -}}
{{- end -}}

{{- define "raydrift.scriptName" -}}
{{- printf "%s-hook-script" (include "raydrift.fullname" .) -}}
{{- end -}}

{{/*
The script's files as JSON, by their path in its volume. Python runs that directory, so it finds
these packages before any of the same name in the image.
*/}}
{{- define "raydrift.scriptFiles" -}}
{{- $files := dict
  "__main__.py" "from hook.main import main\n\nraise SystemExit(main())"
  "reconciler/__init__.py" "# Only the rules of raydrift are here."
  "probe.py" (.Files.Get "files/probe.txt")
-}}
{{- range $source, $package := dict "hook" "hook" "rules" "reconciler/rules" -}}
{{- range $path, $_ := $.Files.Glob (printf "files/%s/*.py" $source) -}}
{{- $_ := set $files (printf "%s/%s" $package (base $path)) ($.Files.Get $path) -}}
{{- end -}}
{{- end -}}
{{- toJson $files -}}
{{- end -}}

{{/* The deadline includes the pull, and a Ray image has many gigabytes. */}}
{{- define "raydrift.scriptHookSpec" -}}
{{- $items := list -}}
{{- range $path, $_ := include "raydrift.scriptFiles" . | fromJson -}}
{{- $items = append $items (dict "key" (replace "/" "." $path) "path" $path) -}}{{/* a key has no slash */}}
{{- end -}}
{{- $volumes := toYaml (list (dict "name" "script" "configMap" (dict "name" (include "raydrift.scriptName" .) "items" $items))) -}}
{{- /* With no user, the kubelet refuses an image that runs as root. OpenShift sets its own. */ -}}
{{- $context := deepCopy (.Values.podSecurityContext | default dict) -}}
{{- if and $context.runAsNonRoot (not (hasKey $context "runAsUser")) (not (.Capabilities.APIVersions.Has "security.openshift.io/v1")) -}}
{{- $_ := set $context "runAsUser" 1000 -}}{{/* as in Ray's own images */}}
{{- end -}}
{{- include "raydrift.jobSpec" (dict "root" . "containers" (include "raydrift.scriptContainer" .) "volumes" $volumes "moreSeconds" 600 "podSecurityContext" $context) -}}
{{- end -}}

{{- define "raydrift.scriptContainer" -}}
{{- $image := include "raydrift.text" (dict "root" . "value" (.Values.hook.script.image | default "")) -}}
{{- if hasSuffix ":" $image -}}
{{- fail (printf "hook.script.image gives %q, which has no tag. A template here sees .Release and .Values.global." $image) -}}
{{- end -}}
- name: raydrift
  image: {{ required "hook.script.enabled needs hook.script.image: your Ray image." $image | quote }}
  command: [python3, -I, /etc/raydrift/script]
  args:
    - --credentials=/var/run/secrets/kubernetes.io/serviceaccount
    - --timeout={{ int64 .Values.timeout }}
    {{- include "raydrift.policyArgs" . | indent 4 }}
    {{- if .Values.dryRun }}
    - --dry-run
    {{- end }}
    {{- range $service := include "raydrift.services" . | fromJsonArray }}
    {{- $groups := dict }}
    {{- range $group := $service.groups }}
    {{- if hasKey $groups $group.groupName }}
    {{- fail (printf "Service %s has group %s twice." $service.name $group.groupName) }}
    {{- end }}
    {{- $counts := dict }}
    {{- range $field, $count := pick $group "replicas" "minReplicas" "maxReplicas" }}
    {{- if not (or (kindIs "invalid" $count) (eq (toString $count) "")) }}{{/* empty is not 0 */}}
    {{- $_ := set $counts $field (include "raydrift.count" (dict "root" $ "value" $count "at" $field) | int64) }}
    {{- end }}
    {{- end }}
    {{- $_ := set $groups $group.groupName $counts }}
    {{- end }}
    - {{ set $service "groups" $groups | toJson | quote }}
    {{- end }}
  {{- include "raydrift.containerSettings" (dict "root" . "mounts" "- {name: script, mountPath: /etc/raydrift/script, readOnly: true}") | nindent 2 }}
{{- end -}}
