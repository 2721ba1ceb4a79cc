apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: workstatuses.control.kubestellar.io
  annotations:
    bindery.dev/schema-revision: '1'
spec:
  group: control.kubestellar.io
  scope: Namespaced
  names:
    kind: WorkStatus
    listKind: WorkStatusList
    plural: workstatuses
    singular: workstatus
    shortNames: [ws, wss]
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      schema:
        openAPIV3Schema:
          description: One cluster's report on one delivered object, kept in that cluster's mailbox namespace.
          type: object
          properties:
            apiVersion: { type: string }
            kind: { type: string }
            metadata: { type: object }
            spec:
              type: object
              properties:
                sourceRef:
                  description: The object that the report is about.
                  type: object
                  required: [group, namespace]
                  properties:
                    group: { type: string, description: '"" is the core group.' }
                    version: { type: string }
                    resource: { type: string, description: The lower-case plural. }
                    kind: { type: string }
                    namespace: { type: string, description: '"" for a cluster-scoped object.' }
                    name: { type: string }
            status:
              description: The object's status on the cluster, as it is there.
              type: object
              x-kubernetes-map-type: atomic
              x-kubernetes-preserve-unknown-fields: true
