import { isDeepStrictEqual } from 'node:util';
import type { KubeObject } from '../api/object.js';
import { amountOf } from '../api/quantity.js';
import { EVERY, type Pattern, type PatternStep } from '../model/ignore-fields.js';
import { groupKind, nameOf } from '../model/object-id.js';
import { obtain } from '../util/collections.js';
import { recordsIn, valueAt, withValue, type Path } from '../util/field-path.js';
import { isRecord, stringifyJson, type Fields } from '../util/json.js';
import { childOf, extract, extractItem, hasItems, isLeaf, itemKeys, type FieldSet } from './field-set.js';
import { allFields, isBlank, isOwned, otherManagers, ownFields } from './ownership.js';
import { appliedOf } from './stamps.js';

/** Who owns what below a node. Inside an atomic value, ownership is of the whole. */
type Owners = { readonly own: FieldSet | undefined; readonly all: FieldSet | undefined } | 'atomic';

/**
 * The manifest, changed so that applying it leaves these fields as the member has them. What others own is left out.
 * What is in `own` is sent with its live value, since leaving it out would remove it.
 */
export function cede(manifest: Fields, live: KubeObject, patterns: readonly Pattern[], own = ownFields(live)): Fields {
  if (patterns.length === 0) return manifest;
  return cedeBelow(manifest, live, { own, all: allFields(live) }, patterns) as Fields;
}

function cedeBelow(wanted: unknown, live: unknown, given: Owners, patterns: readonly Pattern[]): unknown {
  if (patterns.length === 0) return wanted;
  if (patterns.some(isAtEnd)) return given === 'atomic' ? live : extract(live, given.own, given.all);
  const isList = Array.isArray(wanted ?? live);
  const owners = given === 'atomic' || (isList ? !hasItems(given.all) : isLeaf(given.all)) ? 'atomic' : given;
  // To send a part of another's atomic value would remove the rest of it.
  if (given !== 'atomic' && wanted === undefined && given.own === undefined) return undefined;
  if (isList) return cedeItems(wanted, Array.isArray(live) ? live : [], owners, patterns);
  if (!isRecord(wanted ?? live)) return wanted;
  const byStep = new Map<PatternStep | undefined, Pattern[]>();
  for (const [step, ...rest] of patterns) obtain(byStep, step, () => []).push(rest);
  const fields = Object.keys({ ...(wanted as object), ...(live as object) }).flatMap((name) => {
    const inner = [...(byStep.get(name) ?? []), ...(byStep.get(EVERY) ?? [])];
    const value = cedeBelow(childOf(wanted, name), childOf(live, name), ownersOf(owners, `f:${name}`), inner);
    return value === undefined ? [] : [[name, value] as const];
  });
  const wasEmpty = isRecord(wanted) && Object.keys(wanted).length === 0;
  return fields.length > 0 || wasEmpty ? Object.fromEntries(fields) : undefined;
}

function cedeItems(given: unknown, live: unknown[], owners: Owners, patterns: readonly Pattern[]): unknown {
  const wanted = Array.isArray(given) ? (given as unknown[]) : [];
  const field = patterns.flatMap(([step]) => (typeof step === 'object' ? [step.field] : []))[0] ?? 'name';
  const keysOf = (list: unknown[]): string[] =>
    owners === 'atomic' ? keysBy(field, list) : itemKeys(owners.all, list);
  const [wantedKeys, liveKeys] = [keysOf(wanted), keysOf(live)];
  const counterparts = new Map(liveKeys.map((key, index) => [key, live[index]]));
  const patternsFor = (item: unknown, index: number): Pattern[] =>
    patterns.flatMap(([step = EVERY, ...rest]) => {
      // A field's name straight after a list means that field of every item.
      if (typeof step === 'string' && !/^\d+$/.test(step)) return [[step, ...rest]];
      return matches(step, item, index) ? [rest] : [];
    });
  const asLive = (item: unknown, key: string): unknown =>
    owners === 'atomic' ? item : extractItem(item, key, owners.own, owners.all);
  const items = wantedKeys.map((key, index) => {
    const [item, inner] = [wanted[index], patternsFor(wanted[index], index)];
    if (inner.some(isAtEnd)) return asLive(counterparts.get(key), key);
    // An item that is new to the member arrives as it is written.
    return counterparts.has(key) ? cedeBelow(item, counterparts.get(key), ownersOf(owners, key), inner) : item;
  });
  const isWanted = new Set(wantedKeys);
  const added = liveKeys.map((key, index) =>
    !isWanted.has(key) && patternsFor(live[index], index).some(isAtEnd) ? asLive(live[index], key) : undefined,
  );
  const kept = [...items, ...added].filter((item) => item !== undefined);
  return kept.length > 0 || given !== undefined ? kept : undefined;
}

/** The items of an atomic list have no keys, so they are paired by one field, and among equals by their order. */
function keysBy(field: string, list: readonly unknown[]): string[] {
  const seen = new Map<unknown, number>();
  return list.map((item) => {
    const value = childOf(item, field);
    seen.set(value, (seen.get(value) ?? 0) + 1);
    return `${seen.get(value)} ${stringifyJson(value)}`;
  });
}

function isAtEnd(pattern: Pattern): boolean {
  return pattern.length === 0;
}

function matches(step: PatternStep, item: unknown, index: number): boolean {
  if (typeof step === 'object') return String(childOf(item, step.field)) === step.value;
  return step === EVERY || step === String(index);
}

function ownersOf(owners: Owners, key: string): Owners {
  return owners === 'atomic' ? owners : { own: owners.own?.[key], all: owners.all?.[key] };
}

/** Managers that write what a person asked for. At adoption the hub's value replaces theirs. */
const INSTALLER = /^(helm|before-first-apply|(argocd|kustomize|helm)-controller)$/;
const SIZES = new Map([
  ['/PersistentVolumeClaim', ['spec', 'resources', 'requests', 'storage']],
  ['/PersistentVolume', ['spec', 'capacity', 'storage']],
]);
const SELECTORS = ['namespaceSelector', 'objectSelector'];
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
    ...SELECTORS.filter((name) => isBlank(hook[name])).map((name) => ['webhooks', hook, name]),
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
