# Objects with fields that a server assigns, and the policy that delivers them.
apiVersion: v1
kind: List
items:
  - { apiVersion: v1, kind: Namespace, metadata: { name: shop } }
  - apiVersion: apiextensions.k8s.io/v1
    kind: CustomResourceDefinition
    metadata: { name: widgets.example.com }
    spec:
      group: example.com
      scope: Namespaced
      names: { plural: widgets, kind: Widget }
      versions:
        - name: v1
          served: true
          storage: true
          schema: { openAPIV3Schema: { type: object, x-kubernetes-preserve-unknown-fields: true } }
  - { apiVersion: v1, kind: ServiceAccount, metadata: { name: runner, namespace: shop } }
  - apiVersion: apps/v1
    kind: Deployment
    metadata: { name: web, namespace: shop }
    spec:
      replicas: 2
      selector: { matchLabels: { app: web } }
      template:
        metadata: { labels: { app: web } }
        spec: { containers: [{ name: web, image: web:1 }] }
  - apiVersion: batch/v1
    kind: Job
    metadata: { name: migrate, namespace: shop }
    spec:
      suspend: true
      template: { spec: { restartPolicy: Never, containers: [{ name: job, image: job:1 }] } }
  - apiVersion: batch/v1
    kind: Job
    metadata: { name: expired, namespace: shop }
    spec:
      template: { spec: { restartPolicy: Never, containers: [{ name: job, image: job:1 }] } }
  - apiVersion: v1
    kind: Pod
    metadata: { name: lone, namespace: shop }
    spec: { serviceAccountName: runner, containers: [{ name: lone, image: lone:1 }] }
  - { apiVersion: v1, kind: Service, metadata: { name: plain, namespace: shop }, spec: { ports: [{ port: 80 }] } }
  - { apiVersion: v1, kind: Service, metadata: { name: headless, namespace: shop }, spec: { clusterIP: None } }
  - apiVersion: v1
    kind: Service
    metadata: { name: pinned, namespace: shop }
    spec: { type: NodePort, ports: [{ port: 80, nodePort: 30080 }] }
  - apiVersion: v1
    kind: Service
    metadata: { name: balanced, namespace: shop }
    spec: { type: LoadBalancer, externalTrafficPolicy: Local, ports: [{ port: 80 }] }
  - apiVersion: v1
    kind: PersistentVolumeClaim
    metadata: { name: data, namespace: shop }
    spec: { accessModes: [ReadWriteOnce], resources: { requests: { storage: 1Gi } } }
  - { apiVersion: v1, kind: Secret, metadata: { name: login, namespace: shop }, stringData: { password: hunter2 } }
  - apiVersion: v1
    kind: ConfigMap
    metadata: { name: text, namespace: shop }
    data: { 'no': 'no', octal: '0123', date: '2024-01-02', lines: "a\r\n- b\n\n", odd: "é😀\u2028- \t" }
  - { apiVersion: v1, kind: ConfigMap, metadata: { name: going, namespace: shop, finalizers: [example.com/wait] } }
  - apiVersion: resources.gardener.cloud/v1alpha1
    kind: ManagedResource
    metadata: { name: bundle, namespace: shop }
    spec: { secretRefs: [] }
  - apiVersion: control.kubestellar.io/v1alpha1
    kind: BindingPolicy
    metadata: { name: shop }
    spec:
      clusterSelectors: [{ matchLabels: { env: prod } }]
      downsync:
        - { apiGroup: '', namespaces: [shop] }
        - { apiGroup: apps, namespaces: [shop] }
        - { apiGroup: batch, namespaces: [shop] }
        - { apiGroup: example.com, namespaces: [shop] }
        - { resources: [customresourcedefinitions], objectNames: [widgets.example.com] }
