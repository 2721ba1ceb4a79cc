import type { KubeObject } from '../api/object.js';
import { recordsIn, withValue, type Path } from './field-path.js';
import { groupKind, nameOf } from './object-id.js';
import { otherManagers } from './ownership.js';

type Fields = Record<string, unknown>;

export const REPLICAS = ['spec', 'replicas'];

/** An autoscaler writes through the scale subresource. So does `kubectl scale`, which is an edit like any other. */
export function isScaledByAnother(live: KubeObject): boolean {
  return otherManagers(live, REPLICAS).some(
    ({ manager, subresource }) => subresource === 'scale' && !manager.startsWith('kubectl'),
  );
}

/** The manifest without what the cluster's own controllers keep, so that applying it starts no fight. */
export function withoutTheirs(manifest: Fields, live: KubeObject | undefined, autoscaled: boolean): Fields {
  let result = manifest;
  if (groupKind(nameOf(manifest)) === 'rbac.authorization.k8s.io/ClusterRole' && manifest.aggregationRule) {
    result = withValue(result, ['rules'], undefined);
  }
  if (live === undefined) return result;
  if (autoscaled || isScaledByAnother(live)) result = withValue(result, REPLICAS, undefined);
  for (const path of caBundlePaths(manifest)) {
    const isInjected = otherManagers(live, path).some(({ manager }) => !manager.startsWith('kubectl'));
    if (isInjected) result = withValue(result, path, undefined);
  }
  return result;
}

function caBundlePaths({ kind, webhooks }: Fields): Path[] {
  if (kind === 'APIService') return [['spec', 'caBundle']];
  if (kind === 'CustomResourceDefinition') return [['spec', 'conversion', 'webhook', 'clientConfig', 'caBundle']];
  return recordsIn(webhooks).map((hook) => ['webhooks', hook, 'clientConfig', 'caBundle']);
}
