{{- /*
Two policies, because each can look at only one kind of object besides the cluster that is written.

  keep-counts  looks at the RayService, and decides. In a rewrite it restores the old counts itself.
               In a roll it names the active cluster in an annotation of the new one.
  copy-counts  looks at RayClusters, and copies from the one named. Policies run in no fixed order,
               so it asks to run again after the other.
*/}}
{{- if include "raydrift.keepsCounts" . }}
{{- $api := include "raydrift.mutatingPolicyApi" . }}
{{- if not $api }}
{{- fail "guardrails.keepCounts needs MutatingAdmissionPolicy, which this cluster does not serve. Kubernetes 1.36 has it. On 1.34 and 1.35, start the API server with --feature-gates=MutatingAdmissionPolicy=true and --runtime-config=admissionregistration.k8s.io/v1beta1=true. `helm template` asks no cluster: give it --api-versions admissionregistration.k8s.io/v1/MutatingAdmissionPolicy, or v1beta1." }}
{{- end }}
{{- $managed := dict "matchExpressions" (include "raydrift.matchExpressions" . | fromJsonArray) }}
{{- $keep := include "raydrift.policyName" (dict "root" . "purpose" "keep-counts") }}
{{- $copy := include "raydrift.policyName" (dict "root" . "purpose" "copy-counts") }}
apiVersion: {{ $api }}
kind: MutatingAdmissionPolicy
metadata:
  name: {{ quote $keep }}
  {{- include "raydrift.labelsAndAnnotations" (dict "root" .) | nindent 2 }}
spec:
  failurePolicy: Ignore
  reinvocationPolicy: Never
  paramKind: {apiVersion: ray.io/v1, kind: RayService}
  matchConstraints:
    resourceRules:
      - {apiGroups: [ray.io], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [rayclusters], scope: Namespaced}
  matchConditions:
    - name: its-service
      expression: object.metadata.?ownerReferences.orValue([]).exists(o, o.uid == params.metadata.uid)
    {{- /* Only KubeRay sets these annotations, and one of them changes whenever it replaces the spec. */}}
    {{- /* Before 1.2 it sets no version, and would recreate a pending cluster with other bounds for ever. */}}
    - name: rewrite-or-roll
      expression: >-
        oldObject == null
        ? 'ray.io/kuberay-version' in object.metadata.?annotations.orValue({})
        : ['ray.io/kuberay-version', 'ray.io/num-worker-groups'].exists(key,
          key in object.metadata.?annotations.orValue({})
          && object.metadata.annotations[key] != oldObject.metadata.?annotations[?key].orValue(''))
  variables:
    - name: settings
      expression: params.metadata.?annotations.orValue({})
    - name: active
      expression: params.?status.?activeServiceStatus.?rayClusterName.orValue('')
    - name: successor
      expression: variables.active != '' && variables.active != object.metadata.name
    {{- /* CEL has no clock, but the API server has just stamped this write in managedFields. */}}
    - name: stamps
      expression: dyn(object.metadata.?managedFields.orValue([])).filter(f, has(f.time)).map(f, timestamp(f.time))
    - name: paused
      expression: >-
        'raydrift.io/paused-until' in variables.settings && !variables.stamps.exists(now,
        now >= timestamp(string(variables.settings['raydrift.io/paused-until']).trim().upperAscii().replace(' ', 'T')))
    - name: enforced
      expression: >-
        'raydrift.io/mode' in variables.settings
        ? string(variables.settings['raydrift.io/mode']).trim() == 'enforce'
        : !('kueue.x-k8s.io/queue-name' in object.metadata.?labels.orValue({}))
    - name: incremental
      expression: >-
        params.spec.?upgradeStrategy.?type.orValue('') == 'NewClusterWithIncrementalUpgrade'
        && variables.successor
    - name: applies
      expression: variables.enforced && !variables.paused && !variables.incremental
    {{- /* A service that is its own source gives a new cluster the desired counts, but for an override. */}}
    - name: rolls
      expression: >-
        oldObject == null && variables.applies && variables.successor
        && (string(variables.settings[?'raydrift.io/source'].orValue('configmap')).trim() == 'configmap'
        || string(variables.settings[?'raydrift.io/override'].orValue('')).findAll('"until"\\s*:\\s*"[^"]+').exists(entry,
          variables.stamps.all(now, now < timestamp(entry.split('"')[3]))))
    - name: likes
      expression: |-
        oldObject == null || !variables.applies ? {} :
        {{- include "raydrift.likeGroups" "oldObject" | nindent 8 }}
    - name: owed
      expression: |-
        {{- include "raydrift.owedOfLikes" "oldObject" | nindent 8 }}
  mutations:
    - patchType: JSONPatch
      jsonPatch:
        {{- /* Without the names in workersToDelete, a shrink under way would take other workers. */}}
        expression: |-
          (variables.rolls ? [JSONPatch{op: 'add', path: '/metadata/annotations/raydrift.io~1counts-from', value: variables.active}] : [])
          + {{ include "raydrift.copyOwed" . }}
          {{- range list "replicas" "minReplicas" "maxReplicas" "scaleStrategy" }}
          + {{ include "raydrift.copyField" . | indent 10 | trim }}
          {{- end }}
---
apiVersion: {{ $api }}
kind: MutatingAdmissionPolicy
metadata:
  name: {{ quote $copy }}
  {{- include "raydrift.labelsAndAnnotations" (dict "root" .) | nindent 2 }}
spec:
  failurePolicy: Ignore
  reinvocationPolicy: IfNeeded
  paramKind: {apiVersion: ray.io/v1, kind: RayCluster}
  matchConstraints:
    resourceRules:
      - {apiGroups: [ray.io], apiVersions: [v1], operations: [CREATE], resources: [rayclusters], scope: Namespaced}
  matchConditions:
    - name: same-service
      expression: >-
        object.metadata.?ownerReferences.orValue([]).exists(o,
        params.metadata.?ownerReferences.orValue([]).exists(p, p.uid == o.uid))
  variables:
    - name: likes
      expression: |-
        object.metadata.?annotations[?'raydrift.io/counts-from'].orValue('') != params.metadata.name ? {} :
        {{- include "raydrift.likeGroups" "params" | nindent 8 }}
    - name: owed
      expression: |-
        {{- include "raydrift.owedOfLikes" "params" | nindent 8 }}
  mutations:
    - patchType: JSONPatch
      jsonPatch:
        expression: |-
          (object.spec.?enableInTreeAutoscaling.orValue(false) ? [] : {{ include "raydrift.copyField" "replicas" | indent 10 | trim }})
          {{- range list "minReplicas" "maxReplicas" }}
          + {{ include "raydrift.copyField" . | indent 10 | trim }}
          {{- end }}
          + {{ include "raydrift.copyOwed" . }}
          + (size(variables.likes) == 0 ? [] : [JSONPatch{op: 'add', path: '/metadata/annotations/raydrift.io~1copied-groups',
            value: variables.likes.filter(i, size(variables.likes[i]) == 1).map(i, string(variables.likes[i][0].groupName)).join(',')}])
{{- range $name, $parameters := dict $keep $managed $copy (dict) }}
---
apiVersion: {{ $api }}
kind: MutatingAdmissionPolicyBinding
metadata:
  name: {{ quote $name }}
  {{- include "raydrift.labelsAndAnnotations" (dict "root" $) | nindent 2 }}
spec:
  policyName: {{ quote $name }}
  paramRef:
    selector: {{ toJson $parameters }}
    parameterNotFoundAction: Allow
  matchResources:
    objectSelector: {{ toJson $managed }}
    {{- with include "raydrift.namespaces" $ | fromJsonArray }}
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: In, values: {{ toJson . }}}
    {{- end }}
{{- end }}
{{- end }}
