apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: managedclusters.cluster.open-cluster-management.io
  annotations:
    bindery.dev/schema-revision: '1'
spec:
  group: cluster.open-cluster-management.io
  scope: Cluster
  names:
    kind: ManagedCluster
    listKind: ManagedClusterList
    plural: managedclusters
    singular: managedcluster
    shortNames: [mcl, mcls]
  versions:
    - name: v1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - { name: Accepted, type: boolean, jsonPath: .spec.hubAcceptsClient }
        - name: Available
          type: string
          jsonPath: '.status.conditions[?(@.type=="ManagedClusterConditionAvailable")].status'
        - { name: Age, type: date, jsonPath: .metadata.creationTimestamp }
      schema:
        openAPIV3Schema:
          description: A cluster that can receive workloads. Policies choose it by its labels.
          type: object
          properties:
            apiVersion: { type: string }
            kind: { type: string }
            metadata: { type: object }
            spec:
              description: Settings for Open Cluster Management. A name and labels are enough for Bindery.
              type: object
              properties:
                hubAcceptsClient: { type: boolean, description: Whether the cluster's agent may join. }
                leaseDurationSeconds:
                  description: Seconds between the agent's heartbeats.
                  type: integer
                  format: int32
                  default: 60
                managedClusterClientConfigs:
                  description: Addresses of the cluster's API server.
                  type: array
                  items:
                    type: object
                    required: [url]
                    properties:
                      url: { type: string }
                      caBundle: { type: string, format: byte }
                taints:
                  description: Marks that keep Open Cluster Management's placements away.
                  type: array
                  items:
                    type: object
                    required: [key, effect]
                    properties:
                      key: { type: string }
                      value: { type: string }
                      effect: { type: string, enum: [NoSelect, PreferNoSelect, NoSelectIfNew] }
                      timeAdded: { type: string, format: date-time, nullable: true }
            status:
              description: What is reported about the cluster, such as its version, capacity and claims.
              type: object
              # Agents of any version write here.
              x-kubernetes-preserve-unknown-fields: true
              properties:
                conditions:
                  type: array
                  items:
                    type: object
                    required: [type, status]
                    properties:
                      type: { type: string }
                      status: { type: string }
                      reason: { type: string }
                      message: { type: string }
                      observedGeneration: { type: integer, format: int64 }
                      lastTransitionTime: { type: string, format: date-time }
                      lastUpdateTime: { type: string, format: date-time }
