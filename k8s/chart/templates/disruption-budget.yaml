{{- if .Values.podDisruptionBudget.enabled }}
{{- $controller := list . "controller" }}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "bindery.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "bindery.labels" $controller | nindent 4 }}
spec:
  maxUnavailable: {{ .Values.podDisruptionBudget.maxUnavailable }}
  # Replicas that wait for Redis must not hold up a drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "bindery.selector" $controller | nindent 6 }}
{{- end }}
