{{- with .Values.networkPolicy }}
{{- if .enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "raydrift.fullname" $ | quote }}
  namespace: {{ $.Release.Namespace | quote }}
  {{- include "raydrift.labelsAndAnnotations" (dict "root" $) | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "raydrift.ownPods" $ | nindent 6 }}
  policyTypes: [Ingress, Egress]
  egress:
    {{- /* A policy sees the port behind a Service. OpenShift's DNS listens on 5353. */}}
    - ports:
        {{- range list 53 5353 }}
        - {protocol: UDP, port: {{ . }}}
        - {protocol: TCP, port: {{ . }}}
        {{- end }}
    - ports:
        {{- range list 443 6443 8443 }}
        - {protocol: TCP, port: {{ . }}}
        {{- end }}
      {{- with .apiServer }}
      to:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    {{- if and $.Values.pushgateway.url (include "raydrift.hasCronJob" $) }}
    {{- $url := urlParse $.Values.pushgateway.url }}
    {{- $port := regexFind ":[0-9]+$" $url.host | trimPrefix ":" | default (eq $url.scheme "https" | ternary "443" "80") }}
    {{- $peers := .pushgateway }}
    {{- if and (not $peers) (regexMatch "^[^.]+\\.[^.]+\\.svc(\\.|$)" $url.hostname) }}
    {{- $labels := dict "kubernetes.io/metadata.name" (index (splitList "." $url.hostname) 1) }}
    {{- $peers = list (dict "namespaceSelector" (dict "matchLabels" $labels)) }}
    {{- end }}
    - ports:
        {{- range list $port "9091" | uniq }}
        - {protocol: TCP, port: {{ . }}}
        {{- end }}
      {{- with $peers }}
      to:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    {{- end }}
    {{- if and (include "raydrift.hasHookScript" $) (eq (include "raydrift.scaleDown" $) "graceful") }}
    {{- $namespaces := list }}
    {{- range include "raydrift.services" $ | fromJsonArray }}{{ $namespaces = append $namespaces .namespace }}{{ end }}
    - ports:
        - {protocol: TCP, port: 6379}
      to:
        - podSelector: {matchLabels: {ray.io/node-type: head}}
          namespaceSelector:
            matchExpressions:
              - {key: kubernetes.io/metadata.name, operator: In, values: {{ $namespaces | uniq | toJson }}}
    {{- end }}
    {{- with .extraEgress }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
{{- end }}
{{- end }}
