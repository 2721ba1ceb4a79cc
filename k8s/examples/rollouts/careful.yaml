# Sends the objects of ../web.yaml to every cluster of ../clusters.yaml: first to Asia, and after an approval to Europe,
# one cluster at a time. A release that fails is rolled back. Those clusters are made up and never become healthy, so
# use real ones to see a stage pass.
apiVersion: bindery.dev/v1alpha1
kind: RolloutStrategy
metadata:
  name: careful
spec:
  stages:
    - name: canary
      clusterSelectors: [{ matchLabels: { region: asia } }]
      soak: 1m
    # bindery rollout approve web
    - name: production
      clusterSelectors: [{}]
      approval: true
      maxConcurrent: 1
  progressDeadline: 5m
  onFailure: Rollback
---
apiVersion: control.kubestellar.io/v1alpha1
kind: BindingPolicy
metadata:
  name: web
  annotations:
    bindery.dev/rollout: careful
spec:
  clusterSelectors:
    - matchExpressions: [{ key: region, operator: Exists }]
  downsync:
    - resources: [namespaces, configmaps, deployments, services]
      objectSelectors:
        - matchLabels:
            app: web
