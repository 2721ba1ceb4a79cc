apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: manifestworks.work.open-cluster-management.io
  annotations:
    bindery.dev/schema-revision: '1'
spec:
  group: work.open-cluster-management.io
  scope: Namespaced
  names:
    kind: ManifestWork
    listKind: ManifestWorkList
    plural: manifestworks
    singular: manifestwork
  versions:
    - name: v1
      served: true
      storage: true
      subresources:
        status: {}
      schema:
        openAPIV3Schema:
          description: A parcel of objects for the cluster that this namespace is named after.
          type: object
          properties:
            apiVersion: { type: string }
            kind: { type: string }
            metadata: { type: object }
            spec:
              type: object
              properties:
                workload:
                  type: object
                  properties:
                    manifests:
                      description: The objects, in full.
                      type: array
                      items:
                        type: object
                        x-kubernetes-embedded-resource: true
                        x-kubernetes-preserve-unknown-fields: true
                deleteOption:
                  description: Which objects stay on the cluster when the work lets go of them.
                  type: object
                  properties:
                    propagationPolicy:
                      description: Foreground leaves none, Orphan all, and SelectivelyOrphan those listed.
                      type: string
                      enum: [Foreground, Orphan, SelectivelyOrphan]
                      default: Foreground
                    selectivelyOrphans:
                      type: object
                      properties:
                        orphaningRules:
                          type: array
                          items: &identifier
                            type: object
                            required: [resource, name]
                            properties:
                              group: { type: string }
                              resource: { type: string }
                              namespace: { type: string }
                              name: { type: string }
                    ttlSecondsAfterFinished:
                      description: How long a completed work is kept.
                      type: integer
                      format: int64
                executor:
                  description: The account on the cluster whose rights limit this work.
                  type: object
                  properties:
                    subject:
                      type: object
                      required: [type]
                      properties:
                        type: { type: string, enum: [ServiceAccount] }
                        serviceAccount:
                          type: object
                          required: [namespace, name]
                          properties:
                            namespace: { type: string }
                            name: { type: string }
                manifestConfigs:
                  description: Options for single objects.
                  type: array
                  items:
                    type: object
                    required: [resourceIdentifier]
                    properties:
                      resourceIdentifier: *identifier
                      updateStrategy:
                        description: How the object is written to the cluster.
                        type: object
                        properties:
                          type:
                            type: string
                            enum: [Update, CreateOnly, ServerSideApply, ReadOnly]
                            default: Update
                          serverSideApply:
                            type: object
                            properties:
                              force: { type: boolean }
                              fieldManager: { type: string, default: work-agent }
                              ignoreFields:
                                type: array
                                items:
                                  type: object
                                  properties:
                                    condition: { type: string, default: OnSpokePresent }
                                    jsonPaths: { type: array, items: { type: string } }
                      feedbackRules:
                        description: Fields of the object that the agent reports back.
                        type: array
                        items:
                          type: object
                          properties:
                            type: { type: string }
                            jsonPaths:
                              type: array
                              items:
                                type: object
                                properties:
                                  name: { type: string }
                                  path: { type: string }
                                  version: { type: string }
                      conditionRules:
                        description: Conditions that the agent works out from the object.
                        type: array
                        items:
                          type: object
                          properties:
                            type: { type: string }
                            condition: { type: string }
                            celExpressions: { type: array, items: { type: string } }
                            message: { type: string }
                            messageExpression: { type: string }
            status:
              description: What the agent reports about the work, and under resourceStatus about each object.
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
