{{- if include "raydrift.countsOnly" . }}
{{- $api := "admissionregistration.k8s.io/v1" }}
{{- if not (include "raydrift.servesValidatingPolicies" .) }}
{{- fail "guardrails.countsOnly needs ValidatingAdmissionPolicy, which this cluster does not serve. It came with Kubernetes 1.30." }}
{{- end }}
{{- $account := include "raydrift.serviceAccountName" . }}
{{- if eq $account "default" }}
{{- fail "guardrails.countsOnly would confine every pod that uses the default service account. Give raydrift its own, or set guardrails.countsOnly=false." }}
{{- end }}
{{- $name := include "raydrift.policyName" (dict "root" . "purpose" "counts-only") }}
apiVersion: {{ $api }}
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ quote $name }}
  {{- include "raydrift.labelsAndAnnotations" (dict "root" .) | nindent 2 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    matchPolicy: Exact
    resourceRules:
      - {apiGroups: [ray.io], apiVersions: ["*"], operations: ["*"], resources: ["*/*"], scope: "*"}
      - {apiGroups: ["", events.k8s.io], apiVersions: ["*"], operations: ["*"], resources: [events], scope: "*"}
      - {apiGroups: [""], apiVersions: ["*"], operations: [CONNECT], resources: [pods/exec], scope: "*"}
  matchConditions:
    - name: raydrift
      expression: >-
        request.userInfo.?username.orValue('') == 'system:serviceaccount:{{ .Release.Namespace }}:{{ $account }}'
  variables:
    {{- /* A write through v1alpha1 would drop the fields that only v1 has, unseen. */}}
    - name: action
      expression: >-
        request.operation + ' ' + request.resource.group + '/' + request.resource.version + '/'
        + request.resource.resource + '/' + request.?subResource.orValue('')
    - name: patchesCluster
      expression: variables.action == 'UPDATE ray.io/v1/rayclusters/'
    - name: writesStatus
      expression: variables.action == 'UPDATE ray.io/v1/rayservices/status'
    - name: writesEvent
      expression: variables.action in ['CREATE /v1/events/', 'UPDATE /v1/events/']
    - name: execs
      expression: variables.action == 'CONNECT /v1/pods/exec'
    {{- /* The command sends these with less indentation and other quotes, for a shorter URL. */}}
    {{- range $name, $file := dict "probe" "probe" "metricsProbe" "metrics_probe" "watchProbe" "watch_probe" }}
    - name: {{ $name }}
      expression: {{ $.Files.Get (printf "files/%s.txt" $file) | replace "    " " " | replace "\"" "'" | toJson | toJson }}
    {{- end }}
    - name: launch
      expression: {{ (.Files.Get "files/launch.txt" | replace "    " " ") | toJson | toJson }}
    - {name: new, expression: dyn(object)}
    - {name: old, expression: dyn(oldObject)}
    - {name: newGroups, expression: "variables.new.spec.?workerGroupSpecs.orValue([])"}
    - {name: oldGroups, expression: "variables.old.spec.?workerGroupSpecs.orValue([])"}
  validations:
    - message: raydrift may only patch RayClusters, set its condition, record Events and ask Ray's head
      reason: Forbidden
      expression: variables.patchesCluster || variables.writesStatus || variables.writesEvent || variables.execs
    - message: raydrift may change nothing in a RayCluster's metadata but raydrift.io/owed, raydrift.io/patched and raydrift.io/released
      reason: Forbidden
      expression: >-
        !variables.patchesCluster
        || {{ include "raydrift.sameBut" (list "variables.new.metadata" "variables.old.metadata" "annotations" "generation" "managedFields" "resourceVersion") }}
        && {{ include "raydrift.sameBut" (list "variables.new.metadata.?annotations.orValue({})" "variables.old.metadata.?annotations.orValue({})" "raydrift.io/owed" "raydrift.io/patched" "raydrift.io/released") }}
    - message: raydrift may change nothing in a RayCluster but its worker groups
      reason: Forbidden
      expression: >-
        !variables.patchesCluster
        || {{ include "raydrift.sameBut" (list "variables.new" "variables.old" "metadata" "spec") }}
        && {{ include "raydrift.sameBut" (list "variables.new.spec" "variables.old.spec" "workerGroupSpecs") }}
    - message: raydrift may not add, remove, rename or reorder worker groups
      reason: Forbidden
      expression: >-
        !variables.patchesCluster
        || variables.newGroups.map(g, g.groupName) == variables.oldGroups.map(g, g.groupName)
    - message: >-
        raydrift may change nothing in a worker group but replicas, minReplicas, maxReplicas and
        scaleStrategy.workersToDelete
      reason: Forbidden
      expression: >-
        !variables.patchesCluster || variables.newGroups.all(n, variables.oldGroups.all(o,
        n.groupName != o.groupName
        || {{ include "raydrift.sameBut" (list "n" "o" "replicas" "minReplicas" "maxReplicas" "scaleStrategy") }}
        && {{ include "raydrift.sameBut" (list "n.?scaleStrategy.orValue({})" "o.?scaleStrategy.orValue({})" "workersToDelete") }}))
    {{- /* A status also names the service's clusters. The server ignores the rest of such a write. */}}
    - message: raydrift may change nothing in a RayService's status but the condition WorkersInSync
      reason: Forbidden
      expression: >-
        !variables.writesStatus
        || {{ include "raydrift.sameBut" (list "variables.new.?status.orValue({})" "variables.old.?status.orValue({})" "conditions") }}
        && variables.new.?status.?conditions.orValue([]).filter(c, c.type != 'WorkersInSync')
        == variables.old.?status.?conditions.orValue([]).filter(c, c.type != 'WorkersInSync')
    - message: raydrift may only record its own Events, on RayServices
      reason: Forbidden
      expression: >-
        !variables.writesEvent || [variables.new, variables.old].all(e, e == null
        || e.involvedObject.?kind.orValue('') == 'RayService'
        && e.?source.?component.orValue('') == 'raydrift'
        && !has(e.metadata.finalizers) && !has(e.metadata.ownerReferences))
    {{- /* Admission sees the name of the pod, and not its labels. */}}
    - message: raydrift may exec only in Ray's head pods, and with no stdin or terminal
      reason: Forbidden
      expression: >-
        !variables.execs || request.name.matches('-head(-[a-z0-9]{5})?$')
        && !variables.new.?stdin.orValue(false) && !variables.new.?tty.orValue(false)
    - message: >-
        raydrift may exec only the programs in its chart. If this is a run, its image and the chart
        are of different versions
      reason: Forbidden
      expression: >-
        !variables.execs || variables.new.command != null && size(variables.new.command) >= 5
        && variables.new.command[0] == '/bin/bash' && variables.new.command[1] == '-c'
        && variables.new.command[2] == variables.launch && variables.new.command[4].matches('^[0-9]+$')
        && (variables.new.command[3] == variables.probe
        && size(variables.new.command.filter(word, !word.matches('^(idle|busy|[0-9]+):[0-9a-f]+$'))) == 5
        || variables.new.command[3] == variables.metricsProbe
        && size(variables.new.command.filter(word, !word.matches('^([0-9.]+|[[][0-9a-f:]+[]]):[0-9]+$'))) == 5
        || variables.new.command[3] == variables.watchProbe && size(variables.new.command) == 5)
---
apiVersion: {{ $api }}
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ quote $name }}
  {{- include "raydrift.labelsAndAnnotations" (dict "root" .) | nindent 2 }}
spec:
  policyName: {{ quote $name }}
  validationActions: [Deny]
{{- end }}
