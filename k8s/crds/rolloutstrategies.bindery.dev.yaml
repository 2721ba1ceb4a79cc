apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: rolloutstrategies.bindery.dev
  annotations:
    bindery.dev/schema-revision: '1'
spec:
  group: bindery.dev
  scope: Cluster
  names:
    kind: RolloutStrategy
    listKind: RolloutStrategyList
    plural: rolloutstrategies
    singular: rolloutstrategy
  versions:
    - name: v1alpha1
      served: true
      storage: true
      additionalPrinterColumns:
        - { name: First-Stage, type: string, jsonPath: '.spec.stages[0].name' }
        - { name: On-Failure, type: string, jsonPath: .spec.onFailure }
        - { name: Age, type: date, jsonPath: .metadata.creationTimestamp }
      schema:
        openAPIV3Schema:
          description: How an edit spreads over the clusters of the policies whose bindery.dev/rollout names it.
          type: object
          required: [spec]
          properties:
            apiVersion: { type: string }
            kind: { type: string }
            metadata: { type: object }
            spec:
              type: object
              required: [stages]
              properties:
                settle:
                  description: Edits this close together are one revision. The default is 2s.
                  type: string
                stages:
                  description: In order. A cluster is in the first that matches it, and the other clusters form a last stage.
                  type: array
                  items:
                    type: object
                    properties:
                      name:
                        { type: string, description: 'Lower-case letters, digits and "-". An Approval refers to it.' }
                      clusterSelectors:
                        description: A cluster matches if any selector does. [{}] is every cluster.
                        type: array
                        items:
                          type: object
                          x-kubernetes-map-type: atomic
                          properties:
                            matchLabels:
                              description: Labels that must all be present, with these values.
                              type: object
                              additionalProperties: { type: string }
                            matchExpressions:
                              description: Tests that must all pass.
                              type: array
                              items:
                                type: object
                                properties:
                                  key: { type: string, description: The label to test. }
                                  operator: { type: string, description: 'In, NotIn, Exists or DoesNotExist.' }
                                  values:
                                    description: Needed by In and NotIn; not allowed with the other two.
                                    type: array
                                    items: { type: string }
                      soak:
                        description: How long each cluster must stay healthy to pass. The default is 0s.
                        type: string
                      approval:
                        description: Whether the stage waits for an Approval of the revision before it begins.
                        type: boolean
                      maxConcurrent:
                        description: How many of the stage's clusters may be in progress, such as 2 or 25%. The default is all.
                        x-kubernetes-int-or-string: true
                progressDeadline:
                  description: How long a cluster may take to become healthy. The default is 10m.
                  type: string
                failureGrace:
                  description: How long a cluster's health must be Failed to count. The default is 30s.
                  type: string
                maxFailures:
                  description: How many of the policy's clusters may fail, such as 1 or 10%. The default is 0.
                  x-kubernetes-int-or-string: true
                maxUnreachable:
                  description: How many of the policy's clusters may be skipped, to catch up later. The default is 0.
                  x-kubernetes-int-or-string: true
                onFailure:
                  description: Halt, or Rollback to the last revision that completed.
                  type: string
                  default: Halt
                history:
                  description: How many rollouts are remembered, with their revisions. The default is 10.
                  type: integer
