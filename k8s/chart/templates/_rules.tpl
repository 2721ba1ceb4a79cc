{{/* What Bindery asks of the WDS. */}}
{{- define "bindery.rules.wds" -}}
- apiGroups: [control.kubestellar.io]
  resources: [bindingpolicies]
  verbs: [get, list, watch, patch]
- apiGroups: [control.kubestellar.io]
  resources: [bindings]
  verbs: [get, list, watch, create, update, patch, delete]
- apiGroups: [control.kubestellar.io]
  resources: [bindingpolicies/status, bindings/status]
  verbs: [patch]
# A Binding blocks its policy's deletion. Servers that check owner references ask for this.
- apiGroups: [control.kubestellar.io]
  resources: [bindingpolicies/finalizers]
  verbs: [update]
- apiGroups: ['']
  resources: [namespaces]
  verbs: [get, list, watch]
- apiGroups: [apiextensions.k8s.io]
  resources: [customresourcedefinitions]
  verbs: [get, list, watch]
- apiGroups: [apiregistration.k8s.io]
  resources: [apiservices]
  verbs: [get, list, watch]
{{- include "bindery.rules.workloads" . }}
{{- include "bindery.rules.crds" (list . "bindingpolicies.control.kubestellar.io" "bindings.control.kubestellar.io") }}
{{- end }}

{{/* What Bindery asks of the ITS. */}}
{{- define "bindery.rules.its" -}}
- apiGroups: [cluster.open-cluster-management.io]
  resources: [managedclusters]
  verbs: [get, list, watch]
- apiGroups: [work.open-cluster-management.io]
  resources: [manifestworks]
  verbs: [get, list, watch, create, update, delete]
# For mailboxes that are absent.
- apiGroups: ['']
  resources: [namespaces]
  verbs: [create]
{{- $clusters := "managedclusters.cluster.open-cluster-management.io" }}
{{- include "bindery.rules.crds" (list . $clusters "manifestworks.work.open-cluster-management.io") }}
{{- end }}

{{- define "bindery.rules.workloads" }}
{{- $groups := .Values.apiGroups | default (list "*") }}
{{- if has "core" $groups }}
# By name, since "*" would take in subresources such as pods/exec and nodes/proxy.
- apiGroups: ['']
  resources: [configmaps, limitranges, persistentvolumeclaims, persistentvolumes, pods, podtemplates,
    replicationcontrollers, resourcequotas, secrets, serviceaccounts, services]
  verbs: [get, list, watch]
{{- end }}
{{- with without $groups "core" }}
- apiGroups: {{ toJson . }}
  resources: ['*']
  verbs: [get, list, watch]
{{- end }}
{{- end }}

{{/* Takes (list $ CRD_NAME...). */}}
{{- define "bindery.rules.crds" }}
{{- $writes := (first .).Values.rbac.writeCrds }}
- apiGroups: [apiextensions.k8s.io]
  resources: [customresourcedefinitions]
  resourceNames: {{ toJson (rest .) }}
  verbs: [get{{ if $writes }}, update{{ end }}]
{{- if $writes }}
# Kubernetes cannot limit a create by name.
- apiGroups: [apiextensions.k8s.io]
  resources: [customresourcedefinitions]
  verbs: [create]
{{- end }}
{{- end }}
