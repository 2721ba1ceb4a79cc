apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: bindings.control.kubestellar.io
  annotations:
    bindery.dev/schema-revision: '1'
spec:
  group: control.kubestellar.io
  scope: Cluster
  names:
    kind: Binding
    listKind: BindingList
    plural: bindings
    singular: binding
    shortNames: [bdg]
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - { name: Synced, type: string, jsonPath: '.status.conditions[?(@.type=="Synced")].status' }
        - { name: Age, type: date, jsonPath: .metadata.creationTimestamp }
      schema:
        openAPIV3Schema:
          description: The objects and clusters that the BindingPolicy of the same name selects now.
          type: object
          properties:
            apiVersion: { type: string }
            kind: { type: string }
            metadata: { type: object }
            # The lists have no keys: the server would track an owner for each of thousands of entries.
            spec:
              type: object
              properties:
                destinations:
                  description: The clusters that receive the workload.
                  type: array
                  items:
                    type: object
                    required: [clusterId]
                    properties:
                      clusterId: { type: string, description: The name of a ManagedCluster. }
                workload:
                  description: The objects to send. Their options mean what they do in a policy's downsync clause.
                  type: object
                  properties:
                    clusterScope:
                      description: Objects that have no namespace.
                      type: array
                      items:
                        type: object
                        required: [group, version, resource, name, resourceVersion]
                        properties:
                          group: { type: string }
                          version: { type: string }
                          resource: { type: string }
                          name: { type: string }
                          resourceVersion: { type: string }
                          createOnly: { type: boolean }
                          statusCollectors: { type: array, items: { type: string } }
                          wantSingletonReportedState: { type: boolean }
                          wantMultiWECReportedState: { type: boolean }
                    namespaceScope:
                      description: Objects in a namespace.
                      type: array
                      items:
                        type: object
                        required: [group, version, resource, namespace, name, resourceVersion]
                        properties:
                          group: { type: string }
                          version: { type: string }
                          resource: { type: string }
                          namespace: { type: string }
                          name: { type: string }
                          resourceVersion: { type: string }
                          createOnly: { type: boolean }
                          statusCollectors: { type: array, items: { type: string } }
                          wantSingletonReportedState: { type: boolean }
                          wantMultiWECReportedState: { type: boolean }
            status:
              type: object
              properties:
                observedGeneration:
                  description: The metadata.generation that this status is about.
                  type: integer
                  format: int64
                errors:
                  description: One line for each thing that is wrong.
                  type: array
                  items: { type: string }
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
                      lastTransitionTime: { type: string, format: date-time }
                      lastUpdateTime: { type: string, format: date-time }
