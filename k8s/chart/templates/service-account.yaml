apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "bindery.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "bindery.labels" (list . "controller") | nindent 4 }}
