# Sends the objects of ../web.yaml to every cluster of ../clusters.yaml, and varies them by region.
apiVersion: bindery.dev/v1alpha1
kind: Override
metadata:
  name: regions
spec:
  rules:
    # Every cluster's page says where it is served from.
    - objects: [{ resources: [configmaps], objectNames: [web] }]
      expandTemplates: true
      merge:
        data:
          index.html: 'Hello from {{ .clusterName }}, in {{ .region }}'
    # A cluster runs as many replicas as its label or annotation webReplicas says, or else three.
    - objects: [{ apiGroup: apps, resources: [deployments] }]
      expandTemplates: true
      merge:
        spec:
          replicas: { $number: '{{ or (index . "webReplicas") 3 }}' }
    # Asia pulls from a mirror, with a limit on memory.
    - clusterSelectors: [{ matchLabels: { region: asia } }]
      objects: [{ apiGroup: apps, resources: [deployments] }]
      images:
        - { from: docker.io, to: mirror.example.jp }
      merge:
        spec:
          template:
            spec:
              containers:
                - name: nginx
                  resources: { limits: { memory: 256Mi } }
    # Europe has load balancers.
    - clusterSelectors: [{ matchLabels: { region: europe } }]
      objects: [{ resources: [services] }]
      jsonPatch:
        - { op: replace, path: /spec/type, value: LoadBalancer }
---
apiVersion: control.kubestellar.io/v1alpha1
kind: BindingPolicy
metadata:
  name: web
  annotations:
    bindery.dev/overrides: regions
spec:
  clusterSelectors:
    - matchExpressions: [{ key: region, operator: Exists }]
  downsync:
    - resources: [namespaces, configmaps, deployments, services]
      objectSelectors:
        - matchLabels:
            app: web
