import type { KubeObject } from '../api/object.js';
import { isRecord } from '../kube/json.js';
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
    result = without(result, ['rules']);
  }
  if (live === undefined) return result;
  if (autoscaled || isScaledByAnother(live)) result = without(result, REPLICAS);
  for (const path of caBundlePaths(manifest)) {
    if (otherManagers(live, path).some(({ manager }) => !manager.startsWith('kubectl'))) result = without(result, path);
  }
  return result;
}

function caBundlePaths({ kind, webhooks }: Fields): unknown[][] {
  if (kind === 'APIService') return [['spec', 'caBundle']];
  if (kind === 'CustomResourceDefinition') return [['spec', 'conversion', 'webhook', 'clientConfig', 'caBundle']];
  return Array.isArray(webhooks) ? webhooks.map((hook: unknown) => ['webhooks', hook, 'clientConfig', 'caBundle']) : [];
}

/** A copy that lacks the field. A step is a field's name, or a list's item. */
export function without<T>(value: T, [step, ...rest]: readonly unknown[]): T {
  if (Array.isArray(value)) return value.map((item: unknown) => (item === step ? without(item, rest) : item)) as T;
  if (!isRecord(value) || typeof step !== 'string' || !Object.hasOwn(value, step)) return value;
  const { [step]: child, ...others } = value;
  return (rest.length === 0 ? others : { ...others, [step]: without(child, rest) }) as T;
}
