# Three made-up pull members, whose mailboxes fill but are not applied. `bindery join` adds real ones.
apiVersion: cluster.open-cluster-management.io/v1
kind: ManagedCluster
metadata:
  name: oslo
  labels:
    region: europe
spec:
  hubAcceptsClient: true
---
apiVersion: cluster.open-cluster-management.io/v1
kind: ManagedCluster
metadata:
  name: rome
  labels:
    region: europe
spec:
  hubAcceptsClient: true
---
apiVersion: cluster.open-cluster-management.io/v1
kind: ManagedCluster
metadata:
  name: tokyo
  labels:
    region: asia
spec:
  hubAcceptsClient: true
