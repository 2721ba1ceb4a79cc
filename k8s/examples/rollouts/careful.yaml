# Sends the objects of ../web.yaml to every cluster that has a region: first to those labelled ring=canary, and after an
# approval to the others, one at a time. A release that fails is rolled back. The clusters of ../clusters.yaml are made up
# and never become healthy, so use real ones to see a stage pass.
apiVersion: bindery.dev/v1alpha1
kind: RolloutStrategy
metadata:
  name: careful
spec:
  stages:
    - name: canary
      clusterSelectors: [{ matchLabels: { ring: canary } }]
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
