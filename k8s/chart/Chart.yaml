apiVersion: v2
name: bindery
description: A Kubernetes controller that puts workloads on many clusters
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: '>=1.27.0-0'
