apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: kindprofiles.bindery.dev
  annotations:
    bindery.dev/schema-revision: '1'
spec:
  group: bindery.dev
  scope: Cluster
  names:
    kind: KindProfile
    listKind: KindProfileList
    plural: kindprofiles
    singular: kindprofile
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - { name: Error, type: string, jsonPath: '.status.errors[0]' }
        - { name: Warning, type: string, jsonPath: '.status.warnings[0]' }
        - { name: Age, type: date, jsonPath: .metadata.creationTimestamp }
      schema:
        openAPIV3Schema:
          description: Tells Bindery how to read one type. It is named after the type, as in databases.example.com.
          type: object
          required: [spec]
          properties:
            apiVersion: { type: string }
            kind: { type: string }
            metadata: { type: object }
            spec:
              type: object
              properties:
                health:
                  description: The first rule whose objectSelector matches decides. Expressions are CEL over obj, the object on the member.
                  type: array
                  maxItems: 16
                  items:
                    type: object
                    required: [healthy]
                    properties:
                      objectSelector:
                        description: Tests the object's labels. Without it the rule is for every object.
                        type: object
                        x-kubernetes-map-type: atomic
                        properties:
                          matchLabels:
                            type: object
                            maxProperties: 64
                            additionalProperties: { type: string }
                          matchExpressions:
                            type: array
                            maxItems: 64
                            items:
                              type: object
                              required: [key, operator]
                              properties:
                                key: { type: string }
                                operator: { type: string }
                                values: { type: array, maxItems: 256, items: { type: string } }
                      healthy:
                        description: True when the object is Healthy. Until then it is Progressing.
                        type: string
                        maxLength: 2048
                      failed:
                        description: True when the object has Failed. It is asked first.
                        type: string
                        maxLength: 2048
                      message:
                        description: Gives the cause that is shown while the object is not Healthy.
                        type: string
                        maxLength: 2048
                      requireObservedGeneration:
                        description: Unless this is false, a status that reports an earlier generation is Progressing.
                        type: boolean
                replicas:
                  description: Where the type keeps its count of replicas. It is checked, and nothing uses it yet.
                  type: object
                  required: [path]
                  properties:
                    path: { type: string, maxLength: 1000, description: 'The desired count, as in $.spec.instances.' }
                    sum:
                      description: The counts in the status that add up over clusters.
                      type: array
                      maxItems: 16
                      items: { type: string, maxLength: 1000 }
                dependencies:
                  description: The objects in its own namespace that an object of the type refers to.
                  type: array
                  maxItems: 16
                  items:
                    type: object
                    required: [resource, names]
                    properties:
                      resource: { type: string, maxLength: 317, description: 'Their type, as in secrets.' }
                      names: { type: string, maxLength: 2048, description: CEL over obj that gives a list of names. }
                      optional: { type: boolean, description: It is no fault if the hub has no such object. }
                stateless:
                  description: Objects of the type hold no data that their deletion would lose.
                  type: boolean
            status:
              type: object
              required: [observedGeneration]
              properties:
                observedGeneration: { type: integer, format: int64, description: The generation that was checked. }
                errors:
                  description: While there are any, the health and the dependencies of the type's objects are unknown.
                  type: array
                  items: { type: string }
                warnings:
                  description: Likely mistakes that hold nothing back.
                  type: array
                  items: { type: string }
