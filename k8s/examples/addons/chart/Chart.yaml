apiVersion: v2
name: postgres-operator
version: 1.0.0
