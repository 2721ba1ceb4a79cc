apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: bindingpolicies.control.kubestellar.io
  annotations:
    bindery.dev/schema-revision: '3'
spec:
  group: control.kubestellar.io
  scope: Cluster
  names:
    kind: BindingPolicy
    listKind: BindingPolicyList
    plural: bindingpolicies
    singular: bindingpolicy
    shortNames: [bp]
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - { name: Synced, type: string, jsonPath: '.status.conditions[?(@.type=="Synced")].status' }
        - { name: Ready, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].status' }
        - { name: Objects, type: integer, jsonPath: .status.objects }
        - { name: Clusters, type: integer, jsonPath: .status.clusters }
        - { name: Age, type: date, jsonPath: .metadata.creationTimestamp }
        - { name: Up-To-Date, type: integer, jsonPath: .status.rollup.upToDate }
        - { name: Healthy, type: string, jsonPath: '.status.conditions[?(@.type=="Healthy")].status' }
        - { name: Reason, type: string, priority: 1, jsonPath: '.status.conditions[?(@.type=="Synced")].reason' }
        - { name: Message, type: string, priority: 1, jsonPath: '.status.conditions[?(@.type=="Synced")].message' }
      schema:
        openAPIV3Schema:
          description: Says which of the hub's objects go to which clusters.
          type: object
          properties:
            apiVersion: { type: string }
            kind: { type: string }
            metadata: { type: object }
            spec:
              description: What to send, and where. Mistakes in it are reported in status.errors.
              type: object
              properties:
                clusterSelectors:
                  description: A ManagedCluster is chosen if any selector matches. [] chooses none; [{}] chooses all.
                  type: array
                  items: &selector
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
                downsync:
                  description: An object is sent if it passes every test of any one clause. An absent test passes.
                  type: array
                  items:
                    type: object
                    properties:
                      apiGroup:
                        description: The object's API group. "" is the core group; absent or null is any group.
                        type: string
                        nullable: true
                      resources:
                        description: Lower-case plurals, such as deployments, or "*".
                        type: array
                        items: { type: string }
                      namespaces:
                        description: Namespace names, or "*". A name does not match the Namespace object itself.
                        type: array
                        items: { type: string }
                      namespaceSelectors:
                        description: One of these must match the labels of the object's Namespace.
                        type: array
                        items: *selector
                      objectSelectors:
                        description: One of these must match the object's labels.
                        type: array
                        items: *selector
                      objectNames:
                        description: Object names, or "*".
                        type: array
                        items: { type: string }
                      createOnly:
                        description: Create the object on each cluster, and never update it there.
                        type: boolean
                      statusCollectors:
                        description: Names of the StatusCollectors to run over the object.
                        type: array
                        items: { type: string }
                      wantSingletonReportedState:
                        description: Ask for the object's status on the hub when it goes to exactly one cluster.
                        type: boolean
                      wantMultiWECReportedState:
                        description: Ask for the object's status on the hub, combined over its clusters.
                        type: boolean
                wantSingletonReportedState:
                  description: The older way to set wantSingletonReportedState on every clause.
                  type: boolean
            status:
              description: What the controller made of the spec.
              type: object
              properties:
                observedGeneration:
                  description: The metadata.generation that this status is about.
                  type: integer
                  format: int64
                objects: { type: integer, description: How many objects are selected. }
                clusters: { type: integer, description: How many clusters are selected. }
                rollup:
                  description: How many of the selected clusters are in each state.
                  type: object
                  properties:
                    upToDate: { type: integer, description: Clusters that have applied everything. }
                    pending: { type: integer, description: Clusters that have yet to apply something. }
                    failing: { type: integer, description: Clusters where something could not be applied. }
                    unreachable: { type: integer, description: Clusters that do not answer. }
                health:
                  description: How many of the selected clusters are in each state, by the worst object on each.
                  type: object
                  properties:
                    healthy: { type: integer, description: Clusters where every object is healthy. }
                    progressing: { type: integer, description: Clusters where something is not healthy yet. }
                    failed: { type: integer, description: Clusters where something has failed. }
                    unknown: { type: integer, description: Clusters where the health of something cannot be told. }
                errors:
                  description: One line for each thing that is wrong.
                  type: array
                  items: { type: string }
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
                      lastTransitionTime: { type: string, format: date-time }
                      lastUpdateTime: { type: string, format: date-time }
