{{- if .Values.serviceAccount.create }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "raydrift.serviceAccountName" . | quote }}
  namespace: {{ .Release.Namespace | quote }}
  {{- include "raydrift.labelsAndAnnotations" (dict "root" . "annotations" .Values.serviceAccount.annotations) | nindent 2 }}
{{- end }}
