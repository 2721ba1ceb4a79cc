apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: revisionchunks.bindery.dev
  annotations:
    bindery.dev/schema-revision: '1'
spec:
  group: bindery.dev
  scope: Cluster
  names:
    kind: RevisionChunk
    listKind: RevisionChunkList
    plural: revisionchunks
    singular: revisionchunk
  versions:
    - name: v1alpha1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          description: A piece of one or more Revisions, named after its data. Bindery writes and collects these.
          type: object
          required: [spec]
          properties:
            apiVersion: { type: string }
            kind: { type: string }
            metadata: { type: object }
            spec:
              type: object
              required: [data]
              properties:
                data:
                  description: Brotli-compressed JSON in base64, or a piece of that.
                  type: string
                  maxLength: 524288
                  x-kubernetes-validations:
                    - { rule: self == oldSelf, message: a RevisionChunk cannot be changed }
