import { Catalog } from '../../../src/model/catalog.js';
import { manifestOf } from '../../../src/model/work/manifest.js';

const configMaps = { group: '', version: 'v1', resource: 'configmaps', kind: 'ConfigMap', namespaced: true, verbs: [] };

/** Serves ConfigMaps alone. The discovery of `down.example` has failed. */
export const catalog = new Catalog(
  { types: [configMaps], failedGroups: new Map([['down.example', '503']]) },
  undefined,
);

export const configMap = { apiVersion: 'v1', kind: 'ConfigMap', metadata: { namespace: 'shop', name: 'prices' } };
export const identifier = { group: '', resource: 'configmaps', namespace: 'shop', name: 'prices' };

/** A ManifestWork of one manifest. */
export function storedWork(spec = {}, annotations = {}, manifest: object = configMap) {
  const metadata = { namespace: 'tokyo', name: 'w', uid: 'w', resourceVersion: '9', generation: 1, annotations };
  return { apiVersion: 'v1', kind: 'ManifestWork', metadata, spec: { workload: { manifests: [manifest] }, ...spec } };
}

export const withRule = (change = {}, propagationPolicy = 'SelectivelyOrphan') => ({
  deleteOption: { propagationPolicy, selectivelyOrphans: { orphaningRules: [{ ...identifier, ...change }] } },
});

export const withStrategies = (...strategies: object[]) => ({
  manifestConfigs: strategies.map((updateStrategy) => ({ resourceIdentifier: identifier, updateStrategy })),
});

export const recordOf = (manifest: object, record: unknown) => ({
  'bindery.dev/objects': JSON.stringify({ [manifestOf(manifest).hash]: record }),
});
