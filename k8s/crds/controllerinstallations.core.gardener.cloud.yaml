apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: controllerinstallations.core.gardener.cloud
  annotations:
    bindery.dev/schema-revision: '1'
spec:
  group: core.gardener.cloud
  scope: Cluster
  names:
    kind: ControllerInstallation
    listKind: ControllerInstallationList
    plural: controllerinstallations
    singular: controllerinstallation
    shortNames: [ctrlinst]
  versions:
    - name: v1beta1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - { name: Registration, type: string, jsonPath: .spec.registrationRef.name }
        - { name: Seed, type: string, jsonPath: .spec.seedRef.name }
        - { name: Valid, type: string, jsonPath: '.status.conditions[?(@.type=="Valid")].status' }
        - { name: Installed, type: string, jsonPath: '.status.conditions[?(@.type=="Installed")].status' }
        - { name: Healthy, type: string, jsonPath: '.status.conditions[?(@.type=="Healthy")].status' }
        - { name: Progressing, type: string, jsonPath: '.status.conditions[?(@.type=="Progressing")].status' }
        - { name: Required, type: string, jsonPath: '.status.conditions[?(@.type=="Required")].status', priority: 1 }
        - { name: Age, type: date, jsonPath: .metadata.creationTimestamp }
      schema:
        openAPIV3Schema:
          description: One add-on on one member.
          type: object
          required: [spec]
          properties:
            apiVersion: { type: string }
            kind: { type: string }
            metadata: { type: object }
            spec:
              type: object
              required: [registrationRef, seedRef]
              properties:
                registrationRef:
                  description: The ControllerRegistration.
                  type: object
                  required: [name]
                  x-kubernetes-map-type: atomic
                  x-kubernetes-validations:
                    - rule: self.name == oldSelf.name
                      message: name cannot change; make another ControllerInstallation
                  properties:
                    apiVersion: { type: string }
                    kind: { type: string }
                    namespace: { type: string }
                    name: { type: string, minLength: 1, maxLength: 253 }
                    uid: { type: string }
                    resourceVersion: { type: string }
                    fieldPath: { type: string }
                seedRef:
                  description: The member.
                  type: object
                  required: [name]
                  x-kubernetes-map-type: atomic
                  x-kubernetes-validations:
                    - rule: self.name == oldSelf.name
                      message: name cannot change; make another ControllerInstallation
                  properties:
                    apiVersion: { type: string }
                    kind: { type: string }
                    namespace: { type: string }
                    name: { type: string, minLength: 1, maxLength: 253 }
                    uid: { type: string }
                    resourceVersion: { type: string }
                    fieldPath: { type: string }
                deploymentRef:
                  description: The ControllerDeployment.
                  type: object
                  required: [name]
                  x-kubernetes-map-type: atomic
                  properties:
                    apiVersion: { type: string }
                    kind: { type: string }
                    namespace: { type: string }
                    name: { type: string, minLength: 1, maxLength: 253 }
                    uid: { type: string }
                    resourceVersion: { type: string }
                    fieldPath: { type: string }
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
                providerStatus:
                  description: What the installing controller records for itself.
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
