import type { Json } from './api.js';

export const CRDS = '/apis/apiextensions.k8s.io/v1/customresourcedefinitions';

/** A namespaced type with the status subresource, that stores any field. */
export const crdOf = (group: string, kind: string, plural = `${kind.toLowerCase()}s`, version = 'v1'): Json => ({
  apiVersion: 'apiextensions.k8s.io/v1',
  kind: 'CustomResourceDefinition',
  metadata: { name: `${plural}.${group}` },
  spec: {
    group,
    scope: 'Namespaced',
    names: { kind, plural },
    versions: [
      {
        name: version,
        served: true,
        storage: true,
        subresources: { status: {} },
        schema: { openAPIV3Schema: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true } },
      },
    ],
  },
});
