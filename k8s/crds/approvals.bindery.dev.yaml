apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: approvals.bindery.dev
  annotations:
    bindery.dev/schema-revision: '1'
spec:
  group: bindery.dev
  scope: Cluster
  names:
    kind: Approval
    listKind: ApprovalList
    plural: approvals
    singular: approval
  versions:
    - name: v1alpha1
      served: true
      storage: true
      additionalPrinterColumns:
        - { name: Policy, type: string, jsonPath: .spec.policy }
        - { name: Revision, type: string, jsonPath: .spec.revision }
        - { name: Stage, type: string, jsonPath: .spec.stage }
        - { name: Age, type: date, jsonPath: .metadata.creationTimestamp }
      schema:
        openAPIV3Schema:
          description: Lets one revision of one policy into one stage of its rollout.
          type: object
          required: [spec]
          properties:
            apiVersion: { type: string }
            kind: { type: string }
            metadata: { type: object }
            spec:
              type: object
              required: [policy, revision, stage]
              x-kubernetes-validations:
                - rule: self == oldSelf
                  message: an Approval cannot be changed; create another
              properties:
                policy: { type: string, minLength: 1, maxLength: 253, description: The BindingPolicy's name. }
                revision:
                  description: The revision's whole name, such as web-7-9f2c41d0.
                  type: string
                  minLength: 1
                  maxLength: 253
                stage:
                  { type: string, minLength: 1, maxLength: 63, description: The stage's name in the RolloutStrategy. }
