apiVersion: v1
kind: Namespace
metadata:
  name: shop
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: orders
  namespace: shop
  labels: { app: shop }
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: { storage: 1Gi }
---
apiVersion: stash.appscode.com/v1beta1
kind: RestoreSession
metadata:
  name: orders
  namespace: shop
  labels: { app: shop }
spec:
  task: { name: pvc-restore }
  repository: { name: backups }
  target:
    ref: { apiVersion: v1, kind: PersistentVolumeClaim, name: orders }
    rules:
      - snapshots: [latest]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: shop
  namespace: shop
  labels: { app: shop }
  annotations:
    bindery.dev/wait-for-restore: RestoreSession/orders
spec:
  selector:
    matchLabels: { app: shop }
  template:
    metadata:
      labels: { app: shop }
    spec:
      containers:
        - name: shop
          image: nginx:1.27
          volumeMounts:
            - { name: orders, mountPath: /data }
      volumes:
        - name: orders
          persistentVolumeClaim: { claimName: orders }
---
apiVersion: control.kubestellar.io/v1alpha1
kind: BindingPolicy
metadata:
  name: shop
spec:
  clusterSelectors:
    - matchLabels: { env: prod }
  downsync:
    - resources: [persistentvolumeclaims, restoresessions, deployments]
      namespaces: [shop]
      objectSelectors:
        - matchLabels: { app: shop }
