apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: revisions.bindery.dev
  annotations:
    bindery.dev/schema-revision: '1'
spec:
  group: bindery.dev
  scope: Cluster
  names:
    kind: Revision
    listKind: RevisionList
    plural: revisions
    singular: revision
  versions:
    - name: v1alpha1
      served: true
      storage: true
      additionalPrinterColumns:
        - { name: Policy, type: string, jsonPath: .spec.policy }
        - { name: Number, type: integer, jsonPath: .spec.number }
        - { name: Objects, type: integer, jsonPath: .spec.objects }
        - { name: Age, type: date, jsonPath: .metadata.creationTimestamp }
      schema:
        openAPIV3Schema:
          description: What a policy with a RolloutStrategy selected at one time. Bindery writes and collects these.
          type: object
          required: [spec]
          properties:
            apiVersion: { type: string }
            kind: { type: string }
            metadata: { type: object }
            spec:
              type: object
              required: [policy, number, digest, hub, objects, chunks]
              x-kubernetes-validations:
                - {
                    rule: self == oldSelf,
                    message: a Revision cannot be changed; edit the objects that it was made from,
                  }
              properties:
                policy: { type: string, maxLength: 253 }
                number: { type: integer, minimum: 1, maximum: 999999999 }
                digest: { type: string, maxLength: 64, description: Equal for equal content. }
                hub: { type: string, maxLength: 64, description: The UID of kube-system on the hub that made it. }
                objects: { type: integer, minimum: 0 }
                chunks:
                  description: Each item names the RevisionChunks, joined by "+", that together hold some of the content.
                  type: array
                  maxItems: 50000
                  items: { type: string, maxLength: 4096, pattern: '^[0-9a-f+]+$' }
