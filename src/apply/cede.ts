import type { KubeObject } from '../api/object.js';
import { isRecord } from '../kube/json.js';
import { childOf, extract, extractItem, hasItems, isLeaf, itemKeys, type FieldSet } from './field-set.js';
import { EVERY, type Pattern, type PatternStep } from './ignore-fields.js';
import { allFields, ownFields } from './ownership.js';

type Fields = Record<string, unknown>;

/** Who owns what below a node. Inside an atomic value, ownership is of the whole. */
type Owners = { readonly own: FieldSet | undefined; readonly all: FieldSet | undefined } | 'atomic';

/**
 * The manifest, changed so that applying it leaves these fields as the member has them. What others own is left out.
 * What is in `own` is sent with its live value, since leaving it out would remove it.
 */
export function cede(manifest: Fields, live: KubeObject, patterns: readonly Pattern[], own = ownFields(live)): Fields {
  if (patterns.length === 0) return manifest;
  const owners = { own, all: allFields(live) };
  return patterns.reduce((result, pattern) => cedeBelow(result, live, owners, pattern) as Fields, manifest);
}

function cedeBelow(wanted: unknown, live: unknown, given: Owners, [step, ...rest]: Pattern): unknown {
  if (step === undefined) return given === 'atomic' ? live : extract(live, given.own, given.all);
  const isList = Array.isArray(wanted ?? live);
  const owners = given === 'atomic' || (isList ? !hasItems(given.all) : isLeaf(given.all)) ? 'atomic' : given;
  if (isList) return cedeItems(wanted, Array.isArray(live) ? live : [], owners, step, rest);
  if (!isRecord(wanted ?? live) || typeof step === 'object') return wanted;
  const names = step === EVERY ? Object.keys({ ...(wanted as object), ...(live as object) }) : [step];
  const changes = names.map((name) => {
    const inner = ownersOf(owners, `f:${name}`);
    return [name, cedeBelow(childOf(wanted, name), childOf(live, name), inner, rest)] as const;
  });
  const fields = Object.entries({ ...(wanted as object), ...Object.fromEntries(changes) });
  const kept = fields.filter(([, value]) => value !== undefined);
  const wasEmpty = isRecord(wanted) && Object.keys(wanted).length === 0;
  return kept.length > 0 || wasEmpty ? Object.fromEntries(kept) : undefined;
}

function cedeItems(given: unknown, live: unknown[], owners: Owners, step: PatternStep, rest: Pattern): unknown {
  const wanted = Array.isArray(given) ? (given as unknown[]) : [];
  const keysOf = (list: unknown[]): string[] =>
    owners === 'atomic'
      ? list.map((item, index) => JSON.stringify(childOf(item, 'name') ?? index))
      : itemKeys(owners.all, list);
  const [wantedKeys, liveKeys] = [keysOf(wanted), keysOf(live)];
  const counterparts = new Map(liveKeys.map((key, index) => [key, live[index]]));
  const asLive = (item: unknown, key: string): unknown =>
    owners === 'atomic' ? item : extractItem(item, key, owners.own, owners.all);
  const items = wanted.map((item, index) => {
    const key = wantedKeys[index] ?? '';
    if (!matches(step, item, index)) return item;
    if (rest.length === 0) return asLive(counterparts.get(key), key);
    // An item that is new to the member arrives as it is written.
    return counterparts.has(key) ? cedeBelow(item, counterparts.get(key), ownersOf(owners, key), rest) : item;
  });
  const isWanted = new Set(wantedKeys);
  const added = liveKeys.map((key, index) =>
    rest.length === 0 && !isWanted.has(key) && matches(step, live[index], index) ? asLive(live[index], key) : undefined,
  );
  const kept = [...items, ...added].filter((item) => item !== undefined);
  return kept.length > 0 || given !== undefined ? kept : undefined;
}

function matches(step: PatternStep, item: unknown, index: number): boolean {
  if (typeof step === 'object') return String(childOf(item, step.field)) === step.value;
  return step === EVERY || step === String(index);
}

function ownersOf(owners: Owners, key: string): Owners {
  return owners === 'atomic' ? owners : { own: owners.own?.[key], all: owners.all?.[key] };
}
