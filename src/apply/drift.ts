import { groupOf } from '../api/identity.js';
import { APPLIED } from '../api/marks.js';
import type { KubeObject } from '../api/object.js';
import { mayBeCustom } from '../model/catalog.js';
import { stringifyJson, type Fields } from '../util/json.js';
import { digest } from '../util/text.js';
import type { DesiredObject } from './action.js';
import type { Attempt } from './attempt.js';
import type { DesiredState } from './desired.js';
import { hasItems, isItemKey, partsOf, type FieldSet } from './field-set.js';
import type { Written } from './next-step.js';
import { fingerprintOf, isBlank, ownFields, ownsAll } from './ownership.js';

/** Whether an object that was applied from this manifest needs no repair. */
export function isAsDesired({ action, memory }: Attempt, desired: DesiredState, live: KubeObject): boolean {
  if (desired.hasOldRecord || droppedField(action, desired.body, live) !== undefined) return false;
  const stored = { object: live, lacksEmptyValue: lacksEmptyValue(action, desired.body, live) };
  if (memory.baseline === baselineOf(action, desired, stored, fingerprintOf(live))) return true;
  return !stored.lacksEmptyValue && ownsAll(desired.body, live);
}

/**
 * A field that the hub stores and the cluster accepted, but does not have: its CRD prunes it, a feature gate is off, or
 * admission removed it. Bindery still owns such a field, so only the values show this.
 */
export function droppedField({ source, updating }: DesiredObject, body: Fields, live: KubeObject): string | undefined {
  // Any other manifest has not been through a server, and may hold what every server drops.
  if (!source?.uid || updating || live.apiVersion !== body.apiVersion) return undefined;
  // The watch drops the data of ConfigMaps and Secrets.
  const unwatched = body.apiVersion === 'v1' && { data: undefined, binaryData: undefined };
  const isDropped: Mismatch = (wanted, present, key) => {
    if (isBlank(wanted) || !wanted) return false;
    // Admission may take an item out of a list, as it may change a value.
    return present === undefined ? !isItemKey(key) : 'descend';
  };
  return findMismatch(isDropped, { ...body, metadata: undefined, ...unwatched }, live, ownFields(live))?.slice(1);
}

/**
 * A custom resource stores `null`, `[]` and `{}` as they are written, but ownership says nothing of them. An apply that
 * empties a list or a map even removes it.
 */
export function lacksEmptyValue({ source, object }: DesiredObject, body: Fields, live: KubeObject): boolean {
  if (!source?.uid || live.apiVersion !== body.apiVersion || !mayBeCustom({ group: groupOf(object.apiVersion) }))
    return false;
  const isLacking: Mismatch = (wanted, present) => {
    if (wanted === null) return present !== null;
    const isEmpty = typeof wanted === 'object' && Object.keys(wanted).length === 0;
    return isEmpty ? present === undefined || present === null : 'descend';
  };
  return findMismatch(isLacking, { ...body, metadata: undefined }, live, ownFields(live)) !== undefined;
}

type Mismatch = (wanted: unknown, live: unknown, key: string) => boolean | 'descend';

/** The path of the first part of `wanted` that the test finds wrong in `live`. It does not look into atomic lists. */
function findMismatch(test: Mismatch, wanted: unknown, live: unknown, own?: FieldSet): string | undefined {
  if (typeof wanted !== 'object' || (Array.isArray(wanted) && !hasItems(own))) return undefined;
  const present = partsOf(own, live);
  for (const [key, part] of partsOf(own, wanted)) {
    const verdict = test(part, present.get(key), key);
    if (verdict === false) continue;
    const rest = verdict === true ? '' : findMismatch(test, part, present.get(key), own?.[key]);
    if (rest !== undefined) return `${isItemKey(key) ? '[*]' : `.${key.slice(2)}`}${rest}`;
  }
  return undefined;
}

/** Differs whenever the result of a comparison could. A change of the object's status alone leaves it as it is. */
export function stateDigest(action: DesiredObject, live: KubeObject, fingerprint = fingerprintOf(live)): string {
  const { uid, generation, annotations, managedFields = [] } = live.metadata;
  const others = managedFields.filter(({ subresource }) => subresource !== 'status');
  const state = [action.hash, action.options, uid, generation, annotations?.[APPLIED], others, fingerprint];
  return digest(JSON.stringify(state), 32);
}

export function baselineOf(action: DesiredObject, desired: DesiredState, stored: Written, fingerprint: string): string {
  // What is ceded depends on the live object, so the hash does not stand for the content that is wanted.
  const wanted = [action.hash, action.options, { ...desired.body, metadata: undefined }];
  return digest(stringifyJson([wanted, stored.object.metadata.uid, fingerprint, stored.lacksEmptyValue]), 32);
}
