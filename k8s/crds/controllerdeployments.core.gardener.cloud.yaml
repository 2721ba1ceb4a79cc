apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: controllerdeployments.core.gardener.cloud
  annotations:
    bindery.dev/schema-revision: '2'
spec:
  group: core.gardener.cloud
  scope: Cluster
  names:
    kind: ControllerDeployment
    listKind: ControllerDeploymentList
    plural: controllerdeployments
    singular: controllerdeployment
    shortNames: [ctrldeploy]
  versions:
    - name: v1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - { name: Ref, type: string, jsonPath: .helm.ociRepository.ref, priority: 1 }
        - { name: Age, type: date, jsonPath: .metadata.creationTimestamp }
      schema:
        openAPIV3Schema:
          description: The Helm chart of an add-on, and its values.
          type: object
          required: [helm]
          properties:
            apiVersion: { type: string }
            kind: { type: string }
            metadata: { type: object }
            helm:
              type: object
              x-kubernetes-validations:
                - rule: has(self.rawChart) != has(self.ociRepository)
                  message: give exactly one of rawChart and ociRepository
              properties:
                rawChart:
                  description: Base64 of the archive that "helm package" makes.
                  type: string
                  minLength: 1
                values:
                  description: The chart's values. The member's identity is added under gardener.seed.
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                ociRepository:
                  type: object
                  x-kubernetes-validations:
                    - rule: >-
                        has(self.ref)
                        ? !has(self.repository) && !has(self.tag) && !has(self.digest)
                        : has(self.repository) && (has(self.tag) || has(self.digest))
                      message: give either ref alone, or repository with tag or digest
                  properties:
                    ref:
                      description: The registry and repository, then ":tag", "@digest" or both.
                      type: string
                      minLength: 1
                      maxLength: 1024
                    repository: { type: string, minLength: 1, maxLength: 512 }
                    tag: { type: string, minLength: 1, maxLength: 128 }
                    digest:
                      description: Wins over tag.
                      type: string
                      maxLength: 128
                      pattern: '^sha256:'
                    pullSecretRef:
                      description: A Secret with the key .dockerconfigjson.
                      type: object
                      required: [name]
                      properties:
                        name: { type: string, minLength: 1, maxLength: 253 }
                    caBundleSecretRef:
                      description: A Secret with the key bundle.crt.
                      type: object
                      required: [name]
                      properties:
                        name: { type: string, minLength: 1, maxLength: 253 }
            injectGardenKubeconfig:
              description: Accepted, and has no effect.
              type: boolean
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
