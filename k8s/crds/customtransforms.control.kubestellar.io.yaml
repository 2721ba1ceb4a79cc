apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: customtransforms.control.kubestellar.io
  annotations:
    bindery.dev/schema-revision: '1'
spec:
  group: control.kubestellar.io
  scope: Cluster
  names:
    kind: CustomTransform
    listKind: CustomTransformList
    plural: customtransforms
    singular: customtransform
    shortNames: [ct]
    categories: [all]
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - { name: Subject_Group, type: string, jsonPath: .spec.apiGroup }
        - { name: Subject_Resource, type: string, jsonPath: .spec.resource }
        - { name: Age, type: date, jsonPath: .metadata.creationTimestamp }
      schema:
        openAPIV3Schema:
          description: Fields that are taken out of every object of one type before it is delivered.
          type: object
          properties:
            apiVersion: { type: string }
            kind: { type: string }
            metadata: { type: object }
            spec:
              type: object
              required: [apiGroup, resource]
              properties:
                apiGroup: { type: string, description: The type's API group. The core group is "". }
                resource: { type: string, description: The type's lower-case plural. }
                remove:
                  description: The fields to take out, each written as $ and then .name or ["name"] steps.
                  type: array
                  items: { type: string }
            status:
              type: object
              required: [observedGeneration]
              properties:
                observedGeneration: { type: integer, format: int64, description: The generation that was checked. }
                errors:
                  description: While there are any, objects of the type stay as they were delivered.
                  type: array
                  items: { type: string }
                warnings:
                  description: Likely mistakes that hold nothing back.
                  type: array
                  items: { type: string }
