{{/* CEL that compares two maps. Takes a list: the two, then the keys in which they may differ. */}}
{{- define "raydrift.sameBut" -}}
{{- $new := index . 0 -}}
{{- $old := index . 1 -}}
{{- $free := slice . 2 | toJson -}}
{{ $new }}.all(k, k in {{ $free }} || k in {{ $old }} && {{ $new }}[k] == {{ $old }}[k]) && {{ $old }}.all(k, k in {{ $free }} || k in {{ $new }})
{{- end -}}

{{/*
CEL for a map from the position of each of `object`'s worker groups to its likes in the cluster that
is given: the groups with the same name and shape, and with bounds that KubeRay accepts.
*/}}
{{- define "raydrift.likeGroups" -}}
{{ . }}.spec.?enableInTreeAutoscaling.orValue(false) != object.spec.?enableInTreeAutoscaling.orValue(false) ? {} :
object.spec.workerGroupSpecs.transformMap(i, new, {{ . }}.spec.workerGroupSpecs.filter(old,
  old.groupName == new.groupName
  && old.?numOfHosts.orValue(1) == new.?numOfHosts.orValue(1)
  && {{ include "raydrift.podResources" "old" }}
  == {{ include "raydrift.podResources" "new" }}
  {{- range list "num-cpus" "num-gpus" "memory" "object-store-memory" "resources" "labels" "labels-file" }}
  && old.?rayStartParams[?'{{ . }}'].orValue('') == new.?rayStartParams[?'{{ . }}'].orValue('')
  {{- end }}
  && old.?resources.orValue({}) == new.?resources.orValue({}) && old.?labels.orValue({}) == new.?labels.orValue({})
  {{- range $key, $absent := dict "resourceClaims" "[]" "nodeSelector" "{}" "affinity" "{}" "nodeName" "''" "runtimeClassName" "''" "schedulerName" "''" }}
  && old.template.spec.?{{ $key }}.orValue({{ $absent }}) == new.template.spec.?{{ $key }}.orValue({{ $absent }})
  {{- end }}
  && 0 <= old.minReplicas && old.minReplicas <= old.maxReplicas))
{{- end -}}

{{- define "raydrift.podResources" -}}
{{ . }}.template.spec.containers.map(c, c.?resources.orValue({})).filter(r, size(r) > 0)
{{- end -}}

{{/* CEL for the patch that copies one field from `variables.likes`. */}}
{{- define "raydrift.copyField" -}}
variables.likes.filter(i, size(variables.likes[i]) == 1 && has(variables.likes[i][0].{{ . }})).map(i,
  JSONPatch{op: 'add', path: '/spec/workerGroupSpecs/' + string(i) + '/{{ . }}', value: variables.likes[i][0].{{ . }}})
{{- end -}}

{{/* CEL for the lines of the given cluster's raydrift.io/owed that belong to the copied groups. */}}
{{- define "raydrift.owedOfLikes" -}}
size(variables.likes) == 0 ? '' :
string({{ . }}.metadata.?annotations[?'raydrift.io/owed'].orValue('')).split('\n').filter(line, variables.likes.exists(i,
  size(variables.likes[i]) == 1 && line.startsWith('{"group":"' + string(variables.likes[i][0].groupName) + '",'))).join('\n')
{{- end -}}

{{/* CEL for the patch that lets copied counts keep the record of what an override must give back. */}}
{{- define "raydrift.copyOwed" -}}
(variables.owed == '' ? [] : [JSONPatch{op: 'add', path: '/metadata/annotations/raydrift.io~1owed', value: variables.owed}])
{{- end -}}
