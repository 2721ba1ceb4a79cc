// The manual's rules for what a member's copy may hold besides the hub's object, and for when it is made anew.
import type { Json } from '../support/api.js';
import { isAddition } from './additions.js';
import { differences, NODE, type Additions, type Fields } from './fields.js';
import { comparable } from './oracle.js';

export const STORAGE = 'spec.resources.requests.storage';

const COUNTS: Record<string, string> = { HorizontalPodAutoscaler: 'minReplicas', Job: 'parallelism' };

/** The field of `spec` that says how many Pods run, and that the hub sets to 1 if its author does not. */
export const countFieldOf = ({ kind }: Json) => COUNTS[kind] ?? 'replicas';
export const countOf = (object: Json) => object?.spec?.[countFieldOf(object)];

/** What the member should hold once a step has gone through. */
export interface Expectation {
  /** The hub's object as its author wrote it, and as the empty server created it. */
  manifest: Json;
  fields: Fields;
  additions: Additions;
  /** Paths that are the member's, each with the values that it may have. */
  ceded: ReadonlyMap<string, readonly (string | undefined)[]>;
  /** That of the copy before the step. Additions and ceded values go with it if it is made anew. */
  uid: string | undefined;
  identity: 'same' | 'new' | 'either';
}

export function judge(expected: Expectation, live: Json): string[] {
  if (live === undefined) return ['It is not on the member.'];
  const isSame = live.metadata.uid === expected.uid;
  if (!isSame && expected.identity === 'same') return ['It was deleted and made anew, for no reason.'];
  const actual = comparable(live, expected.manifest);
  if (!isSame) return differences(expected.fields, actual);
  const values = new Map(expected.fields.values);
  for (const [path, allowed] of expected.ceded) {
    const value = allowed.includes(actual.values.get(path)) ? actual.values.get(path) : allowed[0];
    if (value === undefined) values.delete(path);
    else values.set(path, value);
  }
  const lines = differences({ ...expected.fields, values }, actual, expected.additions);
  return expected.identity === 'new' ? ['It was not made anew.', ...lines] : lines;
}

/** A deselected object goes if Bindery created it. Otherwise it stays as it was `before`, without Bindery's marks. */
export function judgeDeselected(before: Json, isCreated: boolean, manifest: Json, live: Json): string[] {
  if (isCreated) return live === undefined ? [] : ['Bindery created it, and it is still on the member.'];
  if (live?.metadata.uid !== before.metadata.uid) return ['It was there before Bindery, and has been deleted.'];
  const marks = Object.keys({ ...live.metadata.labels, ...live.metadata.annotations }).filter(
    (key) => key.startsWith('bindery.dev/') && manifest.metadata.annotations[key] === undefined,
  );
  const lines = differences(comparable(before, manifest), comparable(live, manifest));
  return [...marks.map((mark) => `It still has ${mark}.`), ...lines];
}

/**
 * The additions once another manager has `written` the member's copy. With `isUndone`, which is kubectl's lot under
 * strict drift, it can change an earlier addition, but adds nothing except a Secret's data.
 */
export function additionsAfterWrite(earlier: Additions, hub: Fields, written: Fields, isUndone: boolean): Additions {
  const isSecret = hub.values.get('kind') === '"Secret"';
  const additions = new Map<string, { value: string; mustStay: boolean }>();
  for (const [path, value] of written.values) {
    // A second item with a key that the hub has would override the hub's, so it is no addition.
    const repeated = /^(.*)#\d+\]/.exec(path)?.[1];
    if (
      (hub.values.has(path) && hub.orders.get(path)?.length !== 0) ||
      (repeated !== undefined && hub.values.has(`${repeated}]`))
    )
      continue;
    const known = earlier.get(path);
    if (known?.value === value) additions.set(path, known);
    else if (known || !isUndone || (isSecret && /^data\b/.test(path)))
      additions.set(path, { value, mustStay: isAddition(path) });
  }
  return withoutInvalid(additions, hub);
}

/** What the hub has once had is the hub's, and goes when the hub drops it. */
export function additionsAfterEdit(earlier: Additions, hub: Fields): Additions {
  const additions = new Map([...earlier].filter(([path]) => !hub.values.has(path)));
  // Nobody owns an empty keyed list, so it stays if the hub drops it. The manual states this limit.
  for (const [path, keys] of hub.orders) if (keys.length === 0) additions.set(path, { value: NODE, mustStay: false });
  return withoutInvalid(additions, hub);
}

/** A Service with two ports must name both, so an added port may give way to one of the hub's that has no name. */
function withoutInvalid(additions: Additions, hub: Fields): Additions {
  const ports = hub.orders.get('spec.ports');
  if (ports?.every((key) => hub.values.has(`spec.ports[${key}].name`))) return additions;
  return new Map(
    [...additions].map(([path, { value, mustStay }]) => [
      path,
      { value, mustStay: mustStay && !path.startsWith('spec.ports') },
    ]),
  );
}

/** The paths of the webhooks' selectors that the hub leaves empty. A controller on the member may set these. */
export function openSelectors(hub: Fields): string[] {
  return [...hub.values.keys()].filter((path) => /^webhooks.*Selector$/.test(path) && hub.values.get(path) === '{}');
}

/** Whether Bindery makes its own copy anew, unasked, when the hub's was replaced by one that it cannot be changed to. */
export function isRemadeUnasked({ kind, spec }: Json, additions: Additions): boolean {
  if (kind === 'Service') return !['LoadBalancer', 'NodePort'].includes(spec.type);
  if ([...additions.keys()].some((path) => /^(data|binaryData)\./.test(path))) return false;
  return !['PersistentVolumeClaim', 'ServiceAccount', 'StatefulSet', 'Widget'].includes(kind);
}

/** The way out that a policy's status names for this object. */
export function wayOutIn(policy: Json, name: string): 'recreate' | 'delete' | undefined {
  const ready = conditionOf(policy, 'Ready');
  if (ready?.status !== 'False' || !new RegExp(`\\b${name}\\b`).test(ready.message)) return undefined;
  if (ready.message.includes('bindery.dev/recreate')) return 'recreate';
  return ready.message.includes('delete it on the cluster') ? 'delete' : undefined;
}

export function conditionOf(policy: Json, type: string): Json {
  return policy?.status?.conditions?.find((condition: Json) => condition.type === type);
}
