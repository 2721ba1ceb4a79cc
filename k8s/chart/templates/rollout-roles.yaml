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
  # For history and diff. They hold the objects of every staged policy, but no Secret's values.
  - apiGroups: [bindery.dev]
    resources: [revisionchunks]
    verbs: [get]
  {{- if eq $role "rollout-approver" }}
  - apiGroups: [bindery.dev]
    resources: [approvals]
    verbs: [create, delete]
  {{- else }}
  # For pause, resume, undo and retry. RBAC cannot limit it to their fields, so the admission policy below does.
  - apiGroups: [bindery.dev]
    resources: [policystates]
    verbs: [patch]
  {{- end }}
{{- end }}
{{- if and (dig "guardPolicyStates" true .Values.rbac) (semverCompare ">=1.30.0-0" .Capabilities.KubeVersion.Version) }}
{{- $name := printf "%s.%s.policystates" .Release.Namespace (include "bindery.name" .) }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ quote $name }}
  labels: {{- include "bindery.labels" (list . "user-role") | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - { apiGroups: [bindery.dev], apiVersions: ['*'], resources: [policystates], operations: [UPDATE] }
  # Bindery, administrators and the garbage collector have the verb update. The operator's role has only patch.
  matchConditions:
    - name: may-only-patch
      expression: >-
        !authorizer.group('bindery.dev').resource('policystates').name(request.name).check('update').allowed()
  variables:
    - name: versions
      expression: '[[dyn(object), dyn(oldObject)], [dyn(oldObject), dyn(object)]]'
  validations:
    - expression: >-
        variables.versions.all(v,
          v[0].spec.all(k, k in v[1].spec && (k == 'rollout' || v[0].spec[k] == v[1].spec[k])) &&
          (!has(v[0].spec.rollout) || v[0].spec.rollout.all(k,
            k in ['paused', 'request'] || (k in v[1].spec.rollout && v[0].spec.rollout[k] == v[1].spec.rollout[k]))) &&
          v[0].metadata.all(k, k in ['generation', 'managedFields'] || (k in v[1].metadata && v[0].metadata[k] == v[1].metadata[k])))
      reason: Forbidden
      message: >-
        Without the verb "update" on policystates, you may change only spec.rollout.paused and spec.rollout.request.
        Use "bindery rollout" to pause, resume, undo or retry.
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ quote $name }}
  labels: {{- include "bindery.labels" (list . "user-role") | nindent 4 }}
spec:
  policyName: {{ quote $name }}
  validationActions: [Deny]
{{- end }}
{{- end }}
