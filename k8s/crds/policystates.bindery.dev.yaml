apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: policystates.bindery.dev
  annotations:
    bindery.dev/schema-revision: '2'
spec:
  group: bindery.dev
  scope: Cluster
  names:
    kind: PolicyState
    listKind: PolicyStateList
    plural: policystates
    singular: policystate
  versions:
    - name: v1alpha1
      served: true
      storage: true
      additionalPrinterColumns:
        - { name: Phase, type: string, jsonPath: .spec.rollout.phase }
        - { name: Revision, type: string, jsonPath: .spec.rollout.revision }
        - { name: Stage, type: string, jsonPath: .spec.rollout.stage }
        - { name: Stable, type: string, jsonPath: .spec.rollout.stable }
        - { name: Reason, type: string, jsonPath: .spec.rollout.reason }
        - { name: Age, type: date, jsonPath: .metadata.creationTimestamp }
        - { name: Message, type: string, jsonPath: .spec.rollout.message, priority: 1 }
      schema:
        openAPIV3Schema:
          description: What Bindery has decided for the BindingPolicy of the same name. Change it only with bindery rollout.
          type: object
          required: [spec]
          properties:
            apiVersion: { type: string }
            kind: { type: string }
            metadata: { type: object }
            spec:
              type: object
              required: [policyUid, decision]
              properties:
                policyUid: { type: string, description: A policy that is created again does not inherit this state. }
                decision:
                  description: Rises whenever any cluster's target changes. ManifestWorks carry it.
                  type: integer
                  format: int64
                  minimum: 0
                removing:
                  description: The objects that may leave the clusters whose target is this revision.
                  type: object
                  required: [revision, objects]
                  properties:
                    revision: { type: string }
                    objects: { type: array, items: { type: string } }
                    withdrawn: { type: boolean }
                    spared: { type: array, items: { type: string } }
                rollout:
                  type: object
                  required: [phase, reason, message, passedStages, clusters, history]
                  properties:
                    latest: { type: string, description: The newest revision of the hub's content. }
                    revision: { type: string, description: 'The one that is rolled out: the latest, unless pinned.' }
                    stable: { type: string, description: The last one that completed. }
                    pinned: { type: boolean, description: 'An undo has chosen the revision, until the next edit.' }
                    rejected: { type: string, description: The digest of the content that failed last. }
                    rejectedEarlier:
                      description: The digests of earlier failures. No such content is sent again until it is retried.
                      type: array
                      items: { type: string }
                    phase: { type: string, enum: [Progressing, Paused, Halted, RollingBack, RolledBack, Complete] }
                    stage: { type: string, description: The first stage that has not passed. }
                    passedStages: { type: array, items: { type: string } }
                    reason: { type: string }
                    message: { type: string }
                    failure: { type: string, description: Why the revision was halted or rolled back. }
                    blockedSince: &time { type: string, format: date-time }
                    rebuilt: { type: boolean, description: 'The state was lost, and is made from the ManifestWorks.' }
                    paused: { type: boolean, description: Set by bindery rollout pause. }
                    request:
                      description: Set by bindery rollout undo and retry, and removed once it is answered.
                      type: object
                      required: [action]
                      properties:
                        action: { type: string, enum: [undo, retry] }
                        revision: { type: string }
                    clusters:
                      description: Each destination's target and progress. One that is not listed is left as it is.
                      type: object
                      additionalProperties:
                        type: object
                        required: [revision, decision]
                        properties:
                          revision: { type: string, description: The revision that it is to hold. }
                          decision: { type: integer, format: int64, description: The decision that set that. }
                          startedAt: *time
                          healthySince: *time
                          failedSince: *time
                          waitingSince: *time
                          waitedMs: { type: integer, format: int64, description: Time used up of its deadline. }
                          late: { type: boolean, description: It joined after its stage had begun. }
                          outcome: { type: string, enum: [Passed, Failed, Skipped] }
                          cause:
                            { type: string, enum: [Unhealthy, ProgressDeadlineExceeded, HealthUnknown, NotDelivered] }
                    history:
                      description: An entry for each attempt, oldest first.
                      type: array
                      items:
                        type: object
                        required: [revision, startedAt, outcome]
                        properties:
                          revision: { type: string }
                          startedAt: *time
                          endedAt: *time
                          outcome: { type: string, enum: [Progressing, Complete, Superseded, Halted, RolledBack] }
                          message: { type: string }
