import { groupOf } from '../api/identity.js';
import { APPLIED } from '../api/marks.js';
import type { KubeObject } from '../api/object.js';
import { mayBeCustom } from '../model/catalog.js';
import { stringifyJson } from '../util/json.js';
import { digest } from '../util/text.js';
import type { DesiredObject } from './action.js';
import type { Attempt } from './attempt.js';
import type { Desired } from './desired.js';
import { hasItems, isItemKey, partsOf, type FieldSet } from './field-set.js';
import { fingerprintOf, isBlank, ownFields, ownsAll } from './ownership.js';

/** Whether an object that was applied from this wish needs no repair. */
export function isAsDesired({ action, memory }: Attempt<DesiredObject>, desired: Desired, live: KubeObject): boolean {
  if (desired.hasOldRecord || droppedField(action, desired, live) !== undefined) return false;
  if (memory.baseline === baselineOf(action, desired, live)) return true;
  return ownsAll(desired.body, live) && !lacksEmptyValue(action, desired, live);
}

/**
 * A field that the hub stores and the cluster accepted, but does not have: its CRD prunes it, a feature gate is off, or
 * admission removed it. Bindery still owns such a field, so only the values show this.
 */
export function droppedField(
  { source, updating }: DesiredObject,
  { body }: Desired,
  live: KubeObject,
): string | undefined {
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

/**
 * A custom resource stores `null`, `[]` and `{}` as they are written, but ownership says nothing of them. An apply that
 * empties a list or a map even removes it.
 */
export function lacksEmptyValue({ source, object }: DesiredObject, { body }: Desired, live: KubeObject): boolean {
  if (!source?.uid || live.apiVersion !== body.apiVersion || !mayBeCustom({ group: groupOf(object.apiVersion) }))
    return false;
  const lacks = (wanted: unknown, present: unknown, own: FieldSet | undefined): boolean => {
    if (wanted === null) return present !== null;
    if (typeof wanted !== 'object') return false;
    if (Object.keys(wanted).length === 0) return present === undefined || present === null;
    if (Array.isArray(wanted) && !hasItems(own)) return false;
    const parts = partsOf(own, present);
    return [...partsOf(own, wanted)].some(([key, part]) => lacks(part, parts.get(key), own?.[key]));
  };
  return lacks({ ...body, metadata: undefined }, live, ownFields(live));
}

export function rememberWrite({ action, memory }: Attempt<DesiredObject>, desired: Desired, written: KubeObject): void {
  memory.baseline = baselineOf(action, desired, written);
}

/** Differs whenever the verdict on the object could. A change of its status alone leaves it as it is. */
export function judgedState({ hash, options }: DesiredObject, live: KubeObject): string {
  const { uid, generation, annotations, managedFields = [] } = live.metadata;
  const others = managedFields.filter(({ subresource }) => subresource !== 'status');
  return digest(
    JSON.stringify([hash, options, uid, generation, annotations?.[APPLIED], others, fingerprintOf(live)]),
    32,
  );
}

function baselineOf(action: DesiredObject, desired: Desired, live: KubeObject): string {
  // What is ceded depends on the live object, so the hash does not stand for the content that is wanted.
  const wish = [action.hash, action.options, { ...desired.body, metadata: undefined }];
  return digest(
    stringifyJson([wish, live.metadata.uid, fingerprintOf(live), lacksEmptyValue(action, desired, live)]),
    32,
  );
}
