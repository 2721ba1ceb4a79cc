apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: overrides.bindery.dev
  annotations:
    bindery.dev/schema-revision: '1'
spec:
  group: bindery.dev
  scope: Cluster
  names:
    kind: Override
    listKind: OverrideList
    plural: overrides
    singular: override
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - { name: Policies, type: integer, jsonPath: .status.policies }
        - { name: Error, type: string, jsonPath: '.status.errors[0]' }
        - { name: Age, type: date, jsonPath: .metadata.creationTimestamp }
      schema:
        openAPIV3Schema:
          description: Changes objects on their way to some clusters, in the policies whose bindery.dev/overrides names it.
          type: object
          required: [spec]
          properties:
            apiVersion: { type: string }
            kind: { type: string }
            metadata: { type: object }
            spec:
              type: object
              required: [rules]
              properties:
                rules:
                  description: Applied in order. Within a rule the order is images, merge, jsonPatch.
                  type: array
                  items:
                    type: object
                    properties:
                      clusterSelectors:
                        description: The rule applies on a cluster if any selector matches. Absent is every cluster.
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
                      objects:
                        description: The rule applies to an object that passes every test of any one entry. Absent is every object.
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
                              description: Namespace names, or "*".
                              type: array
                              items: { type: string }
                            namespaceSelectors:
                              description: One of these must match the labels of the object's Namespace.
                              type: array
                              items: *selector
                            objectSelectors:
                              description: One of these must match the object's labels on the hub.
                              type: array
                              items: *selector
                            objectNames:
                              description: Object names, or "*".
                              type: array
                              items: { type: string }
                      images:
                        description: Changes to the images of containers, applied in order.
                        type: array
                        items:
                          type: object
                          properties:
                            from:
                              description: Chooses the images of this registry, or under this path in it, such as docker.io or ghcr.io/shop.
                              type: string
                            name:
                              description: Chooses the images of this repository, such as shop/web. Without a registry, in any registry.
                              type: string
                            to:
                              description: Replaces what from matched or, without from, the registry.
                              type: string
                            newName: { type: string, description: Replaces the registry and the repository. }
                            tag: { type: string, description: 'Sets the tag, and removes the old digest.' }
                            digest: { type: string, description: Sets the digest. }
                      merge:
                        description: >-
                          Merged into the object. The lists of built-in types are merged by key, and other lists are
                          replaced. Write {$patch: delete} to remove a field or an item.
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      jsonPatch:
                        description: Operations of RFC 6902.
                        type: array
                        items:
                          type: object
                          properties:
                            op: { type: string, description: 'add, remove, replace, move, copy or test.' }
                            path: { type: string, description: 'A JSON pointer, such as /spec/replicas.' }
                            from: { type: string, description: What move and copy read. }
                            value:
                              description: Needed by add, replace and test.
                              nullable: true
                              x-kubernetes-preserve-unknown-fields: true
                            optional:
                              description: Skips the operation if its path leads nowhere. A test that fails skips the rest of the patch.
                              type: boolean
                      expandTemplates:
                        description: Expands the templates in this rule's values with the cluster's properties.
                        type: boolean
            status:
              type: object
              required: [observedGeneration]
              properties:
                observedGeneration: { type: integer, format: int64, description: The generation that was checked. }
                errors:
                  description: The objects that an invalid rule may be meant for stay as they were delivered.
                  type: array
                  items: { type: string }
                warnings:
                  description: Likely mistakes that hold nothing back.
                  type: array
                  items: { type: string }
                policies: { type: integer, description: How many policies name it. }
                rules:
                  description: What each rule matches, of what those policies deliver.
                  type: array
                  items:
                    type: object
                    properties:
                      objects: { type: integer, description: The objects that it applies to on some cluster. }
                      clusters: { type: integer, description: The clusters on which it applies to some object. }
