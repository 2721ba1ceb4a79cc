{{- if include "bindery.bundlesRedis" . }}
{{- $name := printf "%s-redis" (include "bindery.name" .) }}
{{- $redis := list . "redis" }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "bindery.labels" $redis | nindent 4 }}
spec:
  replicas: 1
  # Two behind one Service would each hand out every shard.
  strategy: { type: Recreate }
  selector:
    matchLabels: {{- include "bindery.selector" $redis | nindent 6 }}
  template:
    metadata:
      labels: {{- include "bindery.selector" $redis | nindent 8 }}
    spec:
      {{- include "bindery.pod" (list . 999) | nindent 6 }}
      automountServiceAccountToken: false
      containers:
        - name: redis
          image: {{ .Values.redis.bundled.image | quote }}
          command: [redis-server]
          # It holds nothing that must be kept, so it writes nothing to disk.
          args: [--port, '6379', --save, '', --appendonly, 'no', --requirepass, $(REDIS_PASSWORD)]
          env:
            - name: REDIS_PASSWORD
              {{- include "bindery.redisPassword" . | nindent 14 }}
          ports:
            - { name: redis, containerPort: 6379 }
          livenessProbe:
            tcpSocket: { port: redis }
          readinessProbe:
            tcpSocket: { port: redis }
            periodSeconds: 2
          resources: {{- toYaml .Values.redis.bundled.resources | nindent 12 }}
          {{- include "bindery.containerSecurity" . | nindent 10 }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "bindery.labels" $redis | nindent 4 }}
spec:
  selector: {{- include "bindery.selector" $redis | nindent 4 }}
  ports:
    - { name: redis, port: 6379, targetPort: redis }
{{- if not .Values.redis.passwordSecret.name }}
{{- $stored := lookup "v1" "Secret" .Release.Namespace $name | dig "data" "password" "" }}
---
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "bindery.labels" $redis | nindent 4 }}
data:
  password: {{ $stored | default (randAlphaNum 32 | b64enc) | quote }}
{{- end }}
{{- if .Values.redis.bundled.networkPolicy }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "bindery.labels" $redis | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "bindery.selector" $redis | nindent 6 }}
  policyTypes: [Ingress, Egress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {{- include "bindery.selector" (list . "controller") | nindent 14 }}
      ports:
        - port: 6379
{{- end }}
{{- end }}
