apiVersion: core.gardener.cloud/v1
kind: ControllerDeployment
metadata:
  name: postgres
helm:
  rawChart: CHART
  values:
    image: nginx:1.27 # Stands in for an operator.
---
apiVersion: core.gardener.cloud/v1beta1
kind: ControllerRegistration
metadata:
  name: postgres
spec:
  resources:
    - kind: Postgres
      type: db.example.com
  deployment:
    deploymentRefs:
      - name: postgres
