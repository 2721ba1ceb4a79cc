apiVersion: v1
kind: Namespace
metadata:
  name: shop
---
apiVersion: db.example.com/v1
kind: Postgres
metadata:
  name: orders
  namespace: shop
spec:
  version: '17'
---
apiVersion: control.kubestellar.io/v1alpha1
kind: BindingPolicy
metadata:
  name: databases
spec:
  clusterSelectors:
    - matchLabels: { env: prod }
  downsync:
    - apiGroup: db.example.com
      resources: [postgreses]
