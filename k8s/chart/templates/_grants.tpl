{{/* Takes (list $ PURPOSE). */}}
{{- define "bindery.roleName" -}}
{{ (first .).Release.Namespace }}:{{ include "bindery.name" (first .) }}:{{ last . }}
{{- end }}

{{/* A role with the rules bindery.rules.PURPOSE, and its binding. Takes (list $ PURPOSE NAMESPACE), "" meaning all. */}}
{{- define "bindery.grant" }}
{{- $root := first . }}
{{- $purpose := index . 1 }}
{{- $namespace := last . }}
{{- $name := include "bindery.roleName" (list $root $purpose) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ if not $namespace }}Cluster{{ end }}Role
metadata:
  name: {{ quote $name }}
  {{- with $namespace }}
  namespace: {{ quote . }}
  {{- end }}
  labels: {{- include "bindery.labels" (list $root "controller") | nindent 4 }}
rules: {{- include (printf "bindery.rules.%s" $purpose) $root | nindent 2 }}
{{- include "bindery.binding" (list $root $purpose $namespace $name) }}
{{- end }}

{{/* Takes (list $ PURPOSE NAMESPACE ROLE). */}}
{{- define "bindery.binding" }}
{{- $root := first . }}
{{- $namespace := index . 2 }}
{{- $kind := ternary "ClusterRole" "Role" (empty $namespace) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  name: {{ include "bindery.roleName" (list $root (index . 1)) | quote }}
  {{- with $namespace }}
  namespace: {{ quote . }}
  {{- end }}
  labels: {{- include "bindery.labels" (list $root "controller") | nindent 4 }}
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ last . | quote }} }
subjects:
  - { kind: ServiceAccount, name: {{ include "bindery.name" $root }}, namespace: {{ quote $root.Release.Namespace }} }
{{- end }}

{{/* A namespace for a Role, unless somebody else has made it. Takes (list $ NAME). */}}
{{- define "bindery.namespace" }}
{{- $release := (first .).Release }}
{{- $found := lookup "v1" "Namespace" "" (last .) }}
{{- $marks := dig "metadata" "annotations" dict $found }}
{{- $owner := list (get $marks "meta.helm.sh/release-namespace") (get $marks "meta.helm.sh/release-name") }}
{{- if and (ne (last .) $release.Namespace) (or (not $found) (deepEqual $owner (list $release.Namespace $release.Name))) }}
---
apiVersion: v1
kind: Namespace
metadata:
  name: {{ last . }}
  annotations:
    # What it holds is the user's.
    helm.sh/resource-policy: keep
{{- end }}
{{- end }}
