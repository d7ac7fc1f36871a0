apiVersion: ray.io/v1
kind: RayService
metadata:
  name: {{ .Release.Name | quote }}
  labels:
    release: {{ .Release.Name | quote }}
    raydrift.io/enabled: "true"
spec:
  serveConfigV2: {{ toYaml .Values.serveConfig | quote }}
  rayClusterConfig:
    rayVersion: {{ .Values.global.rayVersion | quote }}
    headGroupSpec:
      rayStartParams: {num-cpus: "0"}
      template:
        spec:
          containers:
            - name: ray
              image: {{ .Values.global.rayImage | quote }}
    workerGroupSpecs:
      - groupName: gpu
        {{- /* The same values as raydrift's, so that the two never disagree. */}}
        {{- range $field, $count := .Values.raydrift.services.model.groups.gpu }}
        {{- $count = kindIs "string" $count | ternary (tpl (toString $count) $) $count }}
        {{- if not (or (kindIs "invalid" $count) (eq (toString $count) "")) }}{{/* empty is not 0 */}}
        {{ $field }}: {{ int64 $count }}
        {{- end }}
        {{- end }}
        rayStartParams: {}
        template:
          spec:
            # With the variable below, an evicted worker serves on until its successor is ready.
            terminationGracePeriodSeconds: 600
            containers:
              - name: ray
                image: {{ .Values.global.rayImage | quote }}
                env: [{name: RAY_GRACEFUL_SHUTDOWN_DRAIN_TIMEOUT_S, value: "590"}]
                resources:
                  limits: {nvidia.com/gpu: "1"}
