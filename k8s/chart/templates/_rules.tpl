{{/* What Bindery asks of the WDS. */}}
{{- define "bindery.rules.wds" -}}
{{- $on := include "bindery.controllers" . | splitList "," -}}
{{- $crds := list . "bindingpolicies.control.kubestellar.io" "bindings.control.kubestellar.io" -}}
- apiGroups: [control.kubestellar.io]
  resources: [bindingpolicies, bindings]
  verbs: [get, list, watch]
- apiGroups: ['']
  resources: [namespaces]
  verbs: [get, list, watch]
- apiGroups: [apiextensions.k8s.io]
  resources: [customresourcedefinitions]
  verbs: [get, list, watch]
- apiGroups: [apiregistration.k8s.io]
  resources: [apiservices]
  verbs: [get, list, watch]
{{- include "bindery.rules.events" . }}
{{- range include "bindery.webhooks" . | fromJsonArray }}
- apiGroups: [admissionregistration.k8s.io]
  resources: [{{ . }}webhookconfigurations]
  verbs: [list, watch]
# No create: the chart makes it, and a replica that is on its way out must not bring it back.
- apiGroups: [admissionregistration.k8s.io]
  resources: [{{ . }}webhookconfigurations]
  resourceNames: [bindery-{{ $.Values.wdsName }}]
  verbs: [get, update]
{{- end }}
{{- if or (has "binding" $on) (has "transport" $on) }}
- apiGroups: [control.kubestellar.io]
  resources: [bindings, bindings/status]
  verbs: [patch]
{{- if dig "storeHolds" (dig "patchWorkloads" true .Values.rbac) .Values.rbac }}
# An annotation of it stores the automatic hold.
- apiGroups: ['']
  resources: [namespaces]
  resourceNames: [kube-system]
  verbs: [patch]
{{- end }}
{{- end }}
{{- if not .Values.restrictToNamespace }}
{{- include "bindery.rules.scope" . }}
{{- end }}
{{- if or (has "binding" $on) (has "transport" $on) (has "status" $on) }}
{{- $crds = append $crds "envelopes.bindery.dev" }}
- apiGroups: [bindery.dev]
  resources: [envelopes]
  verbs: [get, list, watch]
{{- end }}
{{- if or (has "binding" $on) (has "transport" $on) (has "status" $on) (has "member" $on) (has "addons" $on) }}
{{- $crds = append $crds "kindprofiles.bindery.dev" }}
- apiGroups: [bindery.dev]
  resources: [kindprofiles]
  verbs: [get, list, watch]
{{- end }}
{{- if has "binding" $on }}
- apiGroups: [bindery.dev]
  resources: [envelopes/status, kindprofiles/status]
  verbs: [patch]
- apiGroups: [control.kubestellar.io]
  resources: [bindingpolicies, bindingpolicies/status]
  verbs: [patch]
- apiGroups: [control.kubestellar.io]
  resources: [bindings]
  verbs: [create, update, delete]
# A Binding blocks its policy's deletion. Servers that check owner references ask for this.
- apiGroups: [control.kubestellar.io]
  resources: [bindingpolicies/finalizers]
  verbs: [update]
{{- end }}
{{- if or (has "transport" $on) (has "status" $on) }}
{{- $crds = concat $crds (list "customtransforms.control.kubestellar.io" "overrides.bindery.dev") }}
- apiGroups: [bindery.dev]
  resources: [overrides]
  verbs: [get, list, watch]
- apiGroups: [control.kubestellar.io]
  resources: [customtransforms]
  verbs: [get, list, watch]
{{- end }}
{{- if has "transport" $on }}
- apiGroups: [control.kubestellar.io]
  resources: [customtransforms/status]
  verbs: [patch]
- apiGroups: [bindery.dev]
  resources: [overrides/status]
  verbs: [patch]
# For the count that max-removals keeps.
- apiGroups: [control.kubestellar.io]
  resources: [bindingpolicies]
  verbs: [patch]
{{- end }}
{{- if and (has "binding" $on) (has "transport" $on) }}
{{- range list "rolloutstrategies" "approvals" "policystates" "revisions" "revisionchunks" }}
{{- $crds = append $crds (printf "%s.bindery.dev" .) }}
{{- end }}
- apiGroups: [bindery.dev]
  resources: [rolloutstrategies, approvals, policystates, revisions, revisionchunks]
  verbs: [get, list, watch]
- apiGroups: [bindery.dev]
  resources: [policystates, revisions, revisionchunks]
  verbs: [create, update, patch, delete]
{{- end }}
{{- if has "status" $on }}
{{- $crds = concat $crds (list "statuscollectors.control.kubestellar.io" "combinedstatuses.control.kubestellar.io") }}
- apiGroups: [control.kubestellar.io]
  resources: [statuscollectors]
  verbs: [get, list, watch]
- apiGroups: [control.kubestellar.io]
  resources: [statuscollectors/status]
  verbs: [patch]
- apiGroups: [control.kubestellar.io]
  resources: [combinedstatuses]
  verbs: [get, list, watch, create, update, patch, delete]
# For kubestellar-report, which holds the CombinedStatuses of cluster-scoped objects.
- apiGroups: ['']
  resources: [namespaces]
  verbs: [create]
{{- end }}
{{- if has "addons" $on }}
{{- range list "registrations" "deployments" "installations" }}
{{- $crds = append $crds (printf "controller%s.core.gardener.cloud" .) }}
{{- end }}
- apiGroups: [core.gardener.cloud]
  resources: [controllerregistrations, controllerdeployments, controllerinstallations]
  verbs: [get, list, watch]
- apiGroups: [core.gardener.cloud]
  resources: [controllerregistrations, controllerregistrations/status]
  verbs: [patch]
- apiGroups: [core.gardener.cloud]
  resources: [controllerinstallations]
  verbs: [create, patch, delete]
- apiGroups: [core.gardener.cloud]
  resources: [controllerinstallations/status]
  verbs: [update]
{{- end }}
{{- if has "resources" $on }}
{{- $crds = append $crds "managedresources.resources.gardener.cloud" }}
{{- end }}
{{- include "bindery.rules.crds" $crds }}
{{- end }}

{{/* Workloads: everywhere, or in restrictToNamespace alone. */}}
{{- define "bindery.rules.scope" -}}
{{- $on := include "bindery.controllers" . | splitList "," -}}
{{- if or (has "binding" $on) (has "transport" $on) (has "status" $on) }}
{{- include "bindery.rules.workloads" (list . "get" "list" "watch") }}
{{- end }}
{{- if include "bindery.patchesWorkloads" . }}
{{- include "bindery.rules.workloads" (list . "patch") }}
{{- if has "core" .Values.apiGroups }}
- apiGroups: ['']
  resources: [namespaces, namespaces/status, persistentvolumeclaims/status, persistentvolumes/status, pods/status,
    replicationcontrollers/status, resourcequotas/status, services/status]
  verbs: [patch]
{{- end }}
{{- end }}
{{- end }}

{{/* What Bindery asks of the ITS. */}}
{{- define "bindery.rules.its" -}}
{{- $on := include "bindery.controllers" . | splitList "," -}}
{{- $crds := list . "managedclusters.cluster.open-cluster-management.io" -}}
- apiGroups: [cluster.open-cluster-management.io]
  resources: [managedclusters]
  verbs: [get, list, watch]
{{- include "bindery.rules.events" . }}
{{- if or (has "transport" $on) (has "member" $on) (has "status" $on) }}
{{- $crds = append $crds "manifestworks.work.open-cluster-management.io" }}
- apiGroups: [work.open-cluster-management.io]
  resources: [manifestworks]
  verbs: [get, list, watch]
{{- end }}
{{- if has "transport" $on }}
# A patch corrects a work's shard label.
- apiGroups: [work.open-cluster-management.io]
  resources: [manifestworks]
  verbs: [create, update, patch, delete]
# For the record of restores that have succeeded.
- apiGroups: [cluster.open-cluster-management.io]
  resources: [managedclusters]
  verbs: [patch]
# For mailboxes that are absent.
- apiGroups: ['']
  resources: [namespaces]
  verbs: [create]
{{- end }}
{{- if or (has "member" $on) (has "status" $on) (has "addons" $on) }}
{{- $crds = append $crds "workstatuses.control.kubestellar.io" }}
{{- end }}
{{- if or (has "transport" $on) (has "member" $on) (has "status" $on) }}
- apiGroups: [control.kubestellar.io]
  resources: [workstatuses]
  verbs: [get, list, watch]
{{- end }}
{{- if has "status" $on }}
# For taking a shard label off an agent's WorkStatus, where it hides that from a policy.
- apiGroups: [control.kubestellar.io]
  resources: [workstatuses]
  verbs: [patch]
{{- end }}
{{- if has "member" $on }}
- apiGroups: [control.kubestellar.io]
  resources: [workstatuses]
  verbs: [create, update, patch, delete]
- apiGroups: [control.kubestellar.io]
  resources: [workstatuses/status]
  verbs: [update, patch]
- apiGroups: [cluster.open-cluster-management.io]
  resources: [managedclusters, managedclusters/status]
  verbs: [patch]
- apiGroups: [work.open-cluster-management.io]
  resources: [manifestworks, manifestworks/status]
  verbs: [patch]
# The UID of kube-system is the ITS's identity, and the works of a mailbox that is being deleted remove nothing.
- apiGroups: ['']
  resources: [namespaces]
  verbs: [get]
# OCM's hub controllers, if they run, take a cluster whose Lease lapses for unreachable.
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  resourceNames: [managed-cluster-lease]
  verbs: [get, patch]
{{- end }}
{{- include "bindery.rules.crds" $crds }}
{{- end }}

{{- define "bindery.rules.events" }}
- apiGroups: ['']
  resources: [events]
  verbs: [get, create, patch]
{{- end }}

{{/* The webhooks' certificates. */}}
{{- define "bindery.rules.webhooks" -}}
- apiGroups: ['']
  resources: [secrets]
  resourceNames: [bindery-{{ .Values.wdsName }}-webhook-tls]
  verbs: [get, list, watch, update]
- apiGroups: ['']
  resources: [secrets]
  verbs: [create]
{{- end }}

{{/* Direct members' kubeconfigs, whose tokens it renews. */}}
{{- define "bindery.rules.members" -}}
- apiGroups: ['']
  resources: [secrets]
  verbs: [get, list, watch, patch]
{{- end }}

{{/* The pull Secrets of add-ons' charts. */}}
{{- define "bindery.rules.registries" -}}
- apiGroups: ['']
  resources: [secrets]
  verbs: [list, watch]
{{- end }}

{{/* Clusters' properties. */}}
{{- define "bindery.rules.properties" -}}
- apiGroups: ['']
  resources: [configmaps]
  verbs: [get, list, watch]
{{- end }}

{{/* In each namespace whose ManagedResources are served. */}}
{{- define "bindery.rules.resources" -}}
- apiGroups: [resources.gardener.cloud]
  resources: [managedresources]
  verbs: [get, list, watch, patch]
- apiGroups: [resources.gardener.cloud]
  resources: [managedresources/status]
  verbs: [patch]
- apiGroups: ['']
  resources: [secrets]
  verbs: [get, list, watch]
{{- end }}

{{- define "bindery.rules.cluster-id" -}}
- apiGroups: ['']
  resources: [configmaps]
  resourceNames: [cluster-identity]
  verbs: [get]
{{- end }}

{{/* Takes (list $ VERB...). */}}
{{- define "bindery.rules.workloads" }}
{{- $verbs := rest . | join ", " }}
{{- $groups := (first .).Values.apiGroups | default (list "*") }}
{{- if has "core" $groups }}
# By name, since "*" would take in subresources such as pods/exec and nodes/proxy.
- apiGroups: ['']
  resources: [configmaps, limitranges, persistentvolumeclaims, persistentvolumes, pods, podtemplates,
    replicationcontrollers, resourcequotas, secrets, serviceaccounts, services]
  verbs: [{{ $verbs }}]
{{- end }}
{{- with without $groups "core" }}
- apiGroups: {{ toJson . }}
  resources: ['*']
  verbs: [{{ $verbs }}]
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
