apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: managedresources.resources.gardener.cloud
  annotations:
    bindery.dev/schema-revision: '1'
spec:
  group: resources.gardener.cloud
  scope: Namespaced
  names:
    kind: ManagedResource
    listKind: ManagedResourceList
    plural: managedresources
    singular: managedresource
    shortNames: [mr]
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - { name: Class, type: string, jsonPath: .spec.class }
        - { name: Applied, type: string, jsonPath: '.status.conditions[?(@.type=="ResourcesApplied")].status' }
        - { name: Healthy, type: string, jsonPath: '.status.conditions[?(@.type=="ResourcesHealthy")].status' }
        - { name: Progressing, type: string, jsonPath: '.status.conditions[?(@.type=="ResourcesProgressing")].status' }
        - { name: Age, type: date, jsonPath: .metadata.creationTimestamp }
      schema:
        openAPIV3Schema:
          description: Objects to keep on a cluster, whose manifests are held in Secrets.
          type: object
          properties:
            apiVersion: { type: string }
            kind: { type: string }
            metadata: { type: object }
            spec:
              type: object
              required: [secretRefs]
              properties:
                secretRefs:
                  description: Secrets of this namespace. Each key holds YAML or JSON; one ending in .br is Brotli.
                  type: array
                  items:
                    type: object
                    x-kubernetes-map-type: atomic
                    properties:
                      name: { type: string, default: '' }
                class:
                  description: Which controller serves it. Empty means "resources".
                  type: string
                injectLabels:
                  description: Labels for every object and every pod template.
                  type: object
                  additionalProperties: { type: string }
                forceOverwriteLabels:
                  description: Also remove the labels that others have set.
                  type: boolean
                forceOverwriteAnnotations:
                  description: Also remove the annotations that others have set.
                  type: boolean
                keepObjects:
                  description: Leave the objects in place when this is deleted or changes class.
                  type: boolean
                deletePersistentVolumeClaims:
                  description: Delete a StatefulSet's claims along with it.
                  type: boolean
                equivalences:
                  description: Sets of kinds that name the same objects, so that moving between them deletes nothing.
                  type: array
                  items:
                    type: array
                    items:
                      type: object
                      required: [group, kind]
                      properties:
                        group: { type: string }
                        kind: { type: string }
            status:
              type: object
              properties:
                observedGeneration: { type: integer, format: int64 }
                secretsDataChecksum:
                  description: Changes when the data of a Secret does.
                  type: string
                resources:
                  description: The inventory. An object is listed before it is made, and until it is gone.
                  type: array
                  items:
                    type: object
                    x-kubernetes-map-type: atomic
                    properties:
                      apiVersion: { type: string }
                      kind: { type: string }
                      namespace: { type: string }
                      name: { type: string }
                      uid: { type: string }
                      resourceVersion: { type: string }
                      fieldPath: { type: string }
                      labels: { type: object, additionalProperties: { type: string } }
                      annotations: { type: object, additionalProperties: { type: string } }
                conditions:
                  type: array
                  items:
                    type: object
                    required: [type, status, reason, message, lastTransitionTime, lastUpdateTime]
                    properties:
                      type: { type: string }
                      status: { type: string }
                      reason: { type: string }
                      message: { type: string }
                      codes: { type: array, items: { type: string } }
                      lastTransitionTime: { type: string, format: date-time }
                      lastUpdateTime: { type: string, format: date-time }
