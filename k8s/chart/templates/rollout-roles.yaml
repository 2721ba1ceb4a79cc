{{- /* Roles for people. The chart binds them to nobody, and Bindery itself may never create an Approval. */}}
{{- if and .Values.rbac.create (include "bindery.wdsIsThisCluster" .) }}
{{- range $role := list "rollout-approver" "rollout-operator" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "bindery.roleName" (list $ $role) | quote }}
  labels: {{- include "bindery.labels" (list $ "user-role") | nindent 4 }}
rules:
  - apiGroups: [control.kubestellar.io]
    resources: [bindingpolicies]
    verbs: [get, list, watch]
  - apiGroups: [bindery.dev]
    resources: [rolloutstrategies, approvals, policystates, revisions]
    verbs: [get, list, watch]
  {{- if eq $role "rollout-approver" }}
  - apiGroups: [bindery.dev]
    resources: [approvals]
    verbs: [create, delete]
  {{- else }}
  # For pause, resume, undo and retry. RBAC cannot limit it to their fields.
  - apiGroups: [bindery.dev]
    resources: [policystates]
    verbs: [patch]
  {{- end }}
{{- end }}
{{- end }}
