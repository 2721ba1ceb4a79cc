apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: combinedstatuses.control.kubestellar.io
  annotations:
    bindery.dev/schema-revision: '1'
spec:
  group: control.kubestellar.io
  scope: Namespaced
  names:
    kind: CombinedStatus
    listKind: CombinedStatusList
    plural: combinedstatuses
    singular: combinedstatus
    shortNames: [cs]
  versions:
    - name: v1alpha1
      served: true
      storage: true
      additionalPrinterColumns:
        - { name: SUBJECT_GROUP, type: string, jsonPath: .metadata.labels.status\.kubestellar\.io/api-group }
        - { name: SUBJECT_RSC, type: string, jsonPath: .metadata.labels.status\.kubestellar\.io/resource }
        - { name: SUBJECT_NS, type: string, jsonPath: .metadata.labels.status\.kubestellar\.io/namespace }
        - { name: SUBJECT_NAME, type: string, jsonPath: .metadata.labels.status\.kubestellar\.io/name }
        - { name: BINDINGPOLICY, type: string, jsonPath: .metadata.labels.status\.kubestellar\.io/binding-policy }
      schema:
        openAPIV3Schema:
          description: What one policy's StatusCollectors say about one object. The controller writes it.
          type: object
          properties:
            apiVersion: { type: string }
            kind: { type: string }
            metadata: { type: object }
            results:
              description: One table for each collector.
              type: array
              items:
                type: object
                required: [name, columnNames]
                properties:
                  name: { type: string, description: The collector's name. }
                  columnNames:
                    type: array
                    items: { type: string }
                  rows:
                    type: array
                    items:
                      type: object
                      required: [columns]
                      properties:
                        columns:
                          description: One value for each of columnNames, in that order.
                          type: array
                          items:
                            type: object
                            required: [type]
                            properties:
                              type: { type: string, description: 'String, Number, Bool, Null, Object or Array.' }
                              string: { type: string }
                              float: { type: string, description: 'Any number, written as a string.' }
                              bool: { type: boolean }
                              object: { x-kubernetes-preserve-unknown-fields: true }
                              array: { x-kubernetes-preserve-unknown-fields: true }
                  rowErrors:
                    description: Expressions that failed for a cluster. The first few are kept for each column.
                    type: array
                    items:
                      type: object
                      required: [wec, columnName, error]
                      properties:
                        wec:
                          type: object
                          required: [clusterId]
                          properties:
                            clusterId: { type: string, description: The cluster's name. }
                        columnName: { type: string, description: '"" stands for the filter.' }
                        error: { type: string }
                  aggregationErrors:
                    description: Trouble that belongs to no one cluster.
                    type: array
                    items:
                      type: object
                      required: [columnName, error]
                      properties:
                        columnName: { type: string, description: '"" stands for the whole result.' }
                        error: { type: string }
