apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: controllerregistrations.core.gardener.cloud
  annotations:
    bindery.dev/schema-revision: '1'
spec:
  group: core.gardener.cloud
  scope: Cluster
  names:
    kind: ControllerRegistration
    listKind: ControllerRegistrationList
    plural: controllerregistrations
    singular: controllerregistration
    shortNames: [ctrlreg]
  versions:
    - name: v1beta1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - { name: Kind, type: string, jsonPath: '.spec.resources[0].kind' }
        - { name: Type, type: string, jsonPath: '.spec.resources[0].type' }
        - { name: Policy, type: string, jsonPath: .spec.deployment.policy }
        - { name: Deployment, type: string, jsonPath: '.spec.deployment.deploymentRefs[0].name' }
        - { name: Valid, type: string, jsonPath: '.status.conditions[?(@.type=="Valid")].status' }
        - { name: Age, type: date, jsonPath: .metadata.creationTimestamp }
      schema:
        openAPIV3Schema:
          description: An add-on, what it serves, and the members that it is installed on.
          type: object
          properties:
            apiVersion: { type: string }
            kind: { type: string }
            metadata: { type: object }
            spec:
              type: object
              x-kubernetes-validations:
                - rule: >-
                    !has(self.deployment) || !has(self.deployment.seedSelector) ||
                    !has(self.resources) || self.resources.all(r, !r.primary)
                  fieldPath: .deployment.seedSelector
                  message: is forbidden with a primary resource; remove it, or register every resource as not primary
              properties:
                resources:
                  description: The kind/type pairs that the add-on serves.
                  type: array
                  maxItems: 256
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [kind, type]
                  items:
                    type: object
                    required: [kind, type]
                    x-kubernetes-validations:
                      - rule: self.kind == 'Extension' || !has(self.globallyEnabled)
                        message: globallyEnabled is only for kind Extension; remove it
                      - rule: self.kind == 'Extension' || !has(self.autoEnable)
                        message: autoEnable is only for kind Extension; remove it
                      - rule: self.kind == 'Extension' || !has(self.clusterCompatibility)
                        message: clusterCompatibility is only for kind Extension; remove it
                      - rule: self.kind == 'Extension' || !has(self.reconcileTimeout)
                        message: reconcileTimeout is only for kind Extension; remove it
                      - rule: self.kind == 'Extension' || !has(self.lifecycle)
                        message: lifecycle is only for kind Extension; remove it
                      - rule: self.kind == 'Extension' || !has(self.workerlessSupported)
                        message: workerlessSupported is only for kind Extension; remove it
                    properties:
                      kind: { type: string, minLength: 1, maxLength: 63 }
                      type:
                        description: An object's spec.type or, if it has none, its API group.
                        type: string
                        minLength: 1
                        maxLength: 253
                      primary:
                        description: A pair has one primary registration. Others install alongside it.
                        type: boolean
                        default: true
                        x-kubernetes-validations:
                          - rule: self == oldSelf
                            message: cannot change; remove the resource, then add it again
                      globallyEnabled:
                        description: Every Binding needs it, unless its policy opts out.
                        type: boolean
                      autoEnable:
                        description: With "shoot", the same as globallyEnabled. "seed" has no effect.
                        type: array
                        x-kubernetes-list-type: set
                        items: { type: string, enum: [shoot, seed] }
                      clusterCompatibility:
                        description: Accepted, and has no effect.
                        type: array
                        x-kubernetes-list-type: set
                        items: { type: string, enum: [shoot, seed] }
                      reconcileTimeout:
                        description: How long a wait may last before it is reported as failed. Absent means 3m0s.
                        type: string
                        maxLength: 64
                        x-kubernetes-validations:
                          - rule: self.matches('^([0-9]+([.][0-9]+)?(ms|s|m|h))+$')
                            message: is not a duration; write it like 30s or 3m0s
                      lifecycle:
                        description: The add-on's turn, with the workload in the place of the API server.
                        type: object
                        properties:
                          reconcile:
                            type: string
                            enum: [BeforeKubeAPIServer, AfterKubeAPIServer, AfterWorker]
                            default: AfterKubeAPIServer
                          delete:
                            type: string
                            enum: [BeforeKubeAPIServer, AfterKubeAPIServer]
                            default: BeforeKubeAPIServer
                          migrate:
                            type: string
                            enum: [BeforeKubeAPIServer, AfterKubeAPIServer]
                            default: BeforeKubeAPIServer
                      workerlessSupported:
                        description: Also install it on a member marked bindery.dev/workerless.
                        type: boolean
                deployment:
                  type: object
                  properties:
                    policy:
                      description: Where something needs it, on every member, or on every member that has a Binding.
                      type: string
                      enum: [OnDemand, Always, AlwaysExceptNoShoots]
                      default: OnDemand
                    seedSelector:
                      description: Narrows the members by their labels. Absent or empty means all.
                      type: object
                      x-kubernetes-map-type: atomic
                      properties:
                        matchLabels: { type: object, additionalProperties: { type: string } }
                        matchExpressions:
                          type: array
                          items:
                            type: object
                            required: [key, operator]
                            properties:
                              key: { type: string }
                              operator: { type: string }
                              values: { type: array, items: { type: string } }
                    deploymentRefs:
                      description: The ControllerDeployment that holds the chart.
                      type: array
                      maxItems: 1
                      items:
                        type: object
                        required: [name]
                        properties:
                          name: { type: string, minLength: 1, maxLength: 253 }
            status:
              type: object
              properties:
                observedGeneration: { type: integer, format: int64 }
                errors: { type: array, items: { type: string } }
                conditions:
                  type: array
                  items:
                    type: object
                    required: [type, status, reason, message, lastTransitionTime]
                    properties:
                      type: { type: string }
                      status: { type: string }
                      reason: { type: string }
                      message: { type: string }
                      codes: { type: array, items: { type: string } }
                      observedGeneration: { type: integer, format: int64 }
                      lastTransitionTime: { type: string, format: date-time }
                      lastUpdateTime: { type: string, format: date-time }
