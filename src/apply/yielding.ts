import { isDeepStrictEqual } from 'node:util';
import type { KubeObject } from '../api/object.js';
import { amountOf } from '../api/quantity.js';
import type { Pattern } from '../model/ignore-fields.js';
import { groupKind, nameOf } from '../model/object-id.js';
import { recordsIn, valueAt, withValue, type Path } from '../util/field-path.js';
import type { Fields } from '../util/json.js';
import { cede } from './cede.js';
import { isBlank, isOwned, otherManagers } from './ownership.js';
import { appliedOf } from './stamps.js';

/** Managers that write what a person asked for. At adoption the hub's value replaces theirs. */
const INSTALLER = /^(helm|before-first-apply|(argocd|kustomize|helm)-controller)$/;
const SIZES = new Map([
  ['/PersistentVolumeClaim', ['spec', 'resources', 'requests', 'storage']],
  ['/PersistentVolume', ['spec', 'capacity', 'storage']],
]);
const TOLERATIONS = ['spec', 'tolerations'];
const GATES = ['spec', 'schedulingGates'];

/**
 * The manifest without what the cluster's own controllers keep, so that applying it starts no fight. `isSameObject`
 * says that the live object was made from this very hub object.
 */
export function withoutTheirs(manifest: Fields, live: KubeObject | undefined, isSameObject: boolean): Fields {
  const kind = groupKind(nameOf(manifest));
  if (kind === 'rbac.authorization.k8s.io/ClusterRole' && manifest.aggregationRule) {
    return withValue(manifest, ['rules'], undefined);
  }
  if (live === undefined) return manifest;
  if (kind === '/Pod') return isSameObject ? asScheduled(manifest, live) : manifest;
  const isInjector = ({ manager }: { manager: string }): boolean =>
    !manager.startsWith('kubectl') && !(appliedOf(live) === undefined && INSTALLER.test(manager));
  const isInjected = (path: Path): boolean => !isOwned(live, path) && otherManagers(live, path).some(isInjector);
  const size = SIZES.get(kind);
  // Storage cannot shrink.
  const isGrown = size && (amountOf(valueAt(live, size)) ?? 0) > (amountOf(valueAt(manifest, size)) ?? Infinity);
  return cede(manifest, live, isGrown ? [size] : injectablePaths(manifest).filter(isInjected).map(patternOf));
}

/** A webhook's selectors count only where the hub has just their default, which selects everything. */
function injectablePaths({ kind, webhooks }: Fields): Path[] {
  if (kind === 'APIService') return [['spec', 'caBundle']];
  if (kind === 'CustomResourceDefinition') return [['spec', 'conversion', 'webhook', 'clientConfig', 'caBundle']];
  return recordsIn(webhooks).flatMap((hook) => [
    ['webhooks', hook, 'clientConfig', 'caBundle'],
    ...['namespaceSelector', 'objectSelector'].flatMap((name) =>
      isBlank(hook[name]) ? [['webhooks', hook, name]] : [],
    ),
  ]);
}

export function patternOf(path: Path): Pattern {
  return path.map((step) => (typeof step === 'string' ? step : { field: 'name', value: String(step.name) }));
}

/** A Pod can lose no toleration and gain no scheduling gate, so whatever differs that way is the member's doing. */
function asScheduled(manifest: Fields, live: KubeObject): Fields {
  const [wanted = [], present = []] = [manifest, live].map((pod) => recordsIn(valueAt(pod, TOLERATIONS)));
  const isAlike = (a: Fields) => (b: Fields) =>
    isDeepStrictEqual({ ...a, tolerationSeconds: 0 }, { ...b, tolerationSeconds: 0 });
  const tolerations = [
    ...present.map((toleration) => wanted.find(isAlike(toleration)) ?? toleration),
    ...wanted.filter((toleration) => !present.some(isAlike(toleration))),
  ];
  const gates = recordsIn(valueAt(manifest, GATES)).filter((gate) => valueAt(live, [...GATES, gate]) !== undefined);
  const tolerating = wanted.length > 0 ? withValue(manifest, TOLERATIONS, tolerations) : manifest;
  return withValue(tolerating, GATES, gates.length > 0 ? gates : undefined);
}
