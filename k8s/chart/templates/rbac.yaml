{{- /* A role for each server that is this cluster. The rules are in _rules.tpl. */}}
{{- if and .Values.rbac.create (not .Values.wds.kubeconfigSecret.name) }}
{{- range $server := ternary (list "wds" "its") (list "wds") (not .Values.its.kubeconfigSecret.name) }}
{{- $role := printf "%s:%s:%s" $.Release.Namespace (include "bindery.name" $) $server }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ quote $role }}
  labels: {{- include "bindery.labels" (list $ "controller") | nindent 4 }}
rules: {{- include (printf "bindery.rules.%s" $server) $ | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ quote $role }}
  labels: {{- include "bindery.labels" (list $ "controller") | nindent 4 }}
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ quote $role }} }
subjects:
  - { kind: ServiceAccount, name: {{ include "bindery.name" $ }}, namespace: {{ quote $.Release.Namespace }} }
{{- end }}
{{- end }}
