{{- include "bindery.hub.refuseChange" . }}
{{- /* This is checked ahead of checks.yaml, since an error in parsing the URL below would quote it. */}}
{{- with and (include "bindery.hasHub" .) .Values.hub.url }}
{{- if not (regexMatch "^https://([A-Za-z0-9.-]+|\\[[0-9A-Fa-f:]+\\])(:[0-9]{1,5})?/?$" .) }}
{{- fail "hub.url is not valid. Use https://HOST or https://HOST:PORT, and nothing more." }}
{{- end }}
{{- end }}
{{- if and (include "bindery.hasHub" .) .Values.hub.createKeys }}
{{- $name := include "bindery.hub.name" . }}
{{- $days := 3650 }}
{{- /* What the Secret holds already is kept, and only what it lacks is generated. */}}
{{- $stored := lookup "v1" "Secret" .Release.Namespace (print $name "-keys") }}
{{- $earlierClaim := dig "metadata" "annotations" "bindery.dev/hub-claim" (include "bindery.hub.claim" .) $stored }}
{{- if and (not .Values.hub.persistence.existingClaim) (ne $earlierClaim (include "bindery.hub.claim" .)) }}
{{- fail (printf "An earlier release of this name kept its hub on the claim %s, and this one would start an empty hub in its place. Set hub.persistence.existingClaim to that claim or, for a new hub, delete the Secret %s-keys." $earlierClaim $name) }}
{{- end }}
{{- $keys := dict }}
{{- range $key, $data := dig "data" dict $stored }}{{ $_ := set $keys $key (b64dec $data) }}{{ end }}

{{- if not (and (get $keys "ca.crt") (get $keys "ca.key")) }}
{{- $ca := genCA (print $name "-ca") $days }}
{{- $_ := set $keys "ca.crt" $ca.Cert }}
{{- $_ = set $keys "ca.key" $ca.Key }}
{{- $_ = unset $keys "apiserver.crt" }}
{{- end }}

{{- $hosts := list "localhost" $name (print $name "." .Release.Namespace) (print $name "." .Release.Namespace ".svc") }}
{{- $hosts = append $hosts (print $name "." .Release.Namespace ".svc.cluster.local") }}
{{- $addresses := list "127.0.0.1" }}
{{- with .Values.hub.url }}
{{- $host := (urlParse .).hostname }}
{{- if regexMatch "^[0-9.]+$|:" $host }}{{ $addresses = append $addresses $host }}{{ else }}{{ $hosts = append $hosts $host }}{{ end }}
{{- end }}
{{- $names := concat $hosts $addresses | join "," }}
{{- $hasSameNames := eq $names (dig "metadata" "annotations" "bindery.dev/certificate-names" "" $stored) }}
{{- if not (and $hasSameNames (get $keys "apiserver.crt") (get $keys "apiserver.key")) }}
{{- $ca := buildCustomCert (get $keys "ca.crt" | b64enc) (get $keys "ca.key" | b64enc) }}
{{- $serving := genSignedCert $name $addresses $hosts $days $ca }}
{{- $_ := set $keys "apiserver.crt" $serving.Cert }}
{{- $_ = set $keys "apiserver.key" $serving.Key }}
{{- end }}

{{- /* etcd and the API server show each other this certificate. Its authority's key is not kept, so there is no other. */}}
{{- if not (and (get $keys "etcd-ca.crt") (get $keys "etcd.crt") (get $keys "etcd.key")) }}
{{- $ca := genCA (print $name "-etcd-ca") $days }}
{{- $etcd := genSignedCert "etcd" (list "127.0.0.1") (list "localhost") $days $ca }}
{{- $_ := set $keys "etcd-ca.crt" $ca.Cert }}
{{- $_ = set $keys "etcd.crt" $etcd.Cert }}
{{- $_ = set $keys "etcd.key" $etcd.Key }}
{{- end }}

{{- if not (get $keys "service-account.key") }}{{ $_ := set $keys "service-account.key" (genPrivateKey "ecdsa") }}{{ end }}

{{- /* Helm cannot put a group in a certificate, and an empty hub has no role bindings, so its first users have tokens. */}}
{{- $lines := list }}
{{- range $key, $user := dict "admin" "admin" "bindery" "bindery" "manager" "system:kube-controller-manager" }}
{{- $token := get $keys (print $key ".token") | trim | default (randAlphaNum 48) }}
{{- $_ := set $keys (print $key ".token") $token }}
{{- $lines = append $lines (printf "%s,%s,%s,system:masters\n" $token $user $user) }}
{{- end }}
{{- $_ := set $keys "tokens.csv" (join "" $lines) }}
{{- range list "bindery" "manager" }}
{{- $kubeconfig := include "bindery.hub.kubeconfig" (list $ (get $keys "ca.crt") (get $keys (print . ".token"))) }}
{{- $_ := set $keys (print . ".kubeconfig") $kubeconfig }}
{{- end }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}-keys
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "bindery.labels" (list . "hub") | nindent 4 }}
  annotations:
    # Every kubeconfig that was handed out depends on these.
    helm.sh/resource-policy: keep
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    bindery.dev/certificate-names: {{ quote $names }}
    bindery.dev/hub-claim: {{ include "bindery.hub.claim" . | quote }}
data:
  {{- range $key, $text := $keys }}
  {{ quote $key }}: {{ b64enc $text | quote }}
  {{- end }}
{{- end }}
