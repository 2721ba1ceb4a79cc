{{- $controller := list . "controller" }}
apiVersion: v1
kind: Service
metadata:
  name: {{ include "bindery.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "bindery.labels" $controller | nindent 4 }}
spec:
  selector: {{- include "bindery.selector" $controller | nindent 4 }}
  ports:
    - { name: metrics, port: 8080, targetPort: metrics }
    {{- if .Values.inspection.tokenSecret.name }}
    - { name: inspect, port: 8082, targetPort: inspect }
    {{- end }}
