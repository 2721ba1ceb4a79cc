import { APPLIED } from '../api/marks.js';
import type { KubeObject } from '../api/object.js';
import { digest } from '../runtime/text.js';
import type { Attempt } from './attempt.js';
import type { Desired } from './desired.js';
import { hasItems, isItemKey, partsOf, type FieldSet } from './field-set.js';
import type { Wish } from './goal.js';
import { fingerprintOf, isBlank, ownFields, ownsAll } from './ownership.js';

/** Whether an object that was applied from this wish needs no repair. */
export function isAsDesired({ goal, memory }: Attempt<Wish>, desired: Desired, live: KubeObject): boolean {
  if (droppedField(goal, desired, live) !== undefined) return false;
  return memory.baseline === baselineOf(goal, desired, live) || ownsAll(desired.body, live);
}

/**
 * A field that the hub stores and the cluster accepted, but does not have: its CRD prunes it, a feature gate is off, or
 * admission removed it. Bindery still owns such a field, so only the values show this.
 */
export function droppedField({ source, updating }: Wish, { body }: Desired, live: KubeObject): string | undefined {
  // Any other manifest has not been through a server, and may hold what every server drops.
  if (!source?.uid || updating || live.apiVersion !== body.apiVersion) return undefined;
  // The watch drops the data of ConfigMaps and Secrets.
  const unwatched = body.apiVersion === 'v1' && { data: undefined, binaryData: undefined };
  return firstMissing({ ...body, metadata: undefined, ...unwatched }, live, ownFields(live))?.slice(1);
}

function firstMissing(wanted: unknown, live: unknown, own: FieldSet | undefined): string | undefined {
  if (isBlank(wanted) || !wanted) return undefined;
  if (live === undefined) return '';
  if (typeof wanted !== 'object' || (Array.isArray(wanted) && !hasItems(own))) return undefined;
  const present = partsOf(own, live);
  for (const [key, part] of partsOf(own, wanted)) {
    // Admission may take an item out of a list, as it may change a value.
    const rest = isItemKey(key) && !present.has(key) ? undefined : firstMissing(part, present.get(key), own?.[key]);
    if (rest !== undefined) return `${isItemKey(key) ? '[*]' : `.${key.slice(2)}`}${rest}`;
  }
  return undefined;
}

export function rememberWrite({ goal, memory }: Attempt<Wish>, desired: Desired, written: KubeObject): void {
  memory.baseline = baselineOf(goal, desired, written);
}

/** Differs whenever the verdict on the object could. A change of its status alone leaves it as it is. */
export function judgedState({ hash, options }: Wish, live: KubeObject): string {
  const { uid, generation, annotations, managedFields = [] } = live.metadata;
  const others = managedFields.filter(({ subresource }) => subresource !== 'status');
  return digest(
    JSON.stringify([hash, options, uid, generation, annotations?.[APPLIED], others, fingerprintOf(live)]),
    32,
  );
}

function baselineOf({ hash, options }: Wish, { count }: Desired, live: KubeObject): string {
  return digest(JSON.stringify([hash, options, count?.ceded, live.metadata.uid, fingerprintOf(live)]), 32);
}
