apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: statuscollectors.control.kubestellar.io
  annotations:
    bindery.dev/schema-revision: '1'
spec:
  group: control.kubestellar.io
  scope: Cluster
  names:
    kind: StatusCollector
    listKind: StatusCollectorList
    plural: statuscollectors
    singular: statuscollector
    shortNames: [sc]
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      schema:
        openAPIV3Schema:
          description: A query over an object's clusters, one row for each. The answer goes to a CombinedStatus.
          type: object
          properties:
            apiVersion: { type: string }
            kind: { type: string }
            metadata: { type: object }
            spec:
              description: >-
                Expressions are CEL, over inventory, obj, returned and propagation. Mistakes are reported in
                status.errors.
              type: object
              properties:
                filter:
                  description: Keeps the clusters for which it is true. Null counts as false.
                  type: string
                select:
                  description: The columns of a result with one row for each cluster. Not with combinedFields.
                  type: array
                  items: &column
                    type: object
                    required: [name, def]
                    properties:
                      name: { type: string, description: The column's name. }
                      def: { type: string, description: The expression that gives its value. }
                groupBy:
                  description: Clusters that agree on these values share a row. Needs combinedFields.
                  type: array
                  items: *column
                combinedFields:
                  description: Columns that are worked out over all the clusters of a group.
                  type: array
                  items:
                    type: object
                    required: [name, type]
                    properties:
                      name: { type: string, description: The column's name. }
                      type: { type: string, description: 'COUNT, SUM, AVG, MIN or MAX.' }
                      subject: { type: string, description: An expression that gives a number. COUNT takes none. }
                limit:
                  description: The most rows that a result holds.
                  type: integer
                  format: int64
                  default: 20
            status:
              description: What the controller made of the spec.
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
