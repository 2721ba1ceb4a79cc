# Needs: bindery run --controllers=resources --resources-namespaces=default
apiVersion: v1
kind: Secret
metadata:
  name: greeting
  namespace: default
stringData:
  objects.yaml: |
    apiVersion: v1
    kind: ConfigMap
    metadata:
      name: greeting
    data:
      text: hello
    ---
    apiVersion: v1
    kind: ServiceAccount
    metadata:
      name: greeter
---
apiVersion: resources.gardener.cloud/v1alpha1
kind: ManagedResource
metadata:
  name: greeting
  namespace: default
spec:
  secretRefs:
    - name: greeting
  injectLabels:
    app: greeting
