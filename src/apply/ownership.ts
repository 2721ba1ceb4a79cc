import type { KubeObject } from '../api/object.js';
import { isRecord } from '../kube/json.js';

export const FIELD_MANAGER = 'bindery';

type FieldSet = Record<string, unknown>;

/** The fields that Bindery's last apply set, and that nobody has changed or removed since. */
export function ownFields(live: KubeObject): FieldSet | undefined {
  return live.metadata.managedFields?.find(
    ({ manager, operation, subresource }) => manager === FIELD_MANAGER && operation === 'Apply' && !subresource,
  )?.fieldsV1;
}

export function isUpdatedBy(updater: string, live: KubeObject): boolean {
  return (live.metadata.managedFields ?? []).some(
    ({ manager, operation }) => manager === updater && operation !== 'Apply',
  );
}

/**
 * Whether the object is still as the manifest says. Values need no comparing, which defaults and normal forms would
 * confuse: the server takes a field from its manager as soon as another changes or removes it.
 */
export function ownsAll(manifest: Record<string, unknown>, live: KubeObject): boolean {
  const { labels, annotations } = (manifest.metadata ?? {}) as Record<string, unknown>;
  const content = { ...manifest, apiVersion: null, kind: null, status: null, metadata: { labels, annotations } };
  const fields = ownFields(live);
  return fields !== undefined && covers(fields, content, live);
}

function covers(set: unknown, wanted: unknown, live: unknown): boolean {
  if (wanted === null || wanted === undefined) return true;
  // An empty value can mean much: `podSelector: {}` selects every Pod.
  if (isBlank(wanted)) return isRecord(set) || (live === undefined ? Array.isArray(wanted) : isBlank(live));
  if (!isRecord(set)) return false;
  if (typeof wanted !== 'object') return true;
  // Either it is owned as a whole, or it has lost every child. Only the values can tell.
  if (Object.keys(set).length === 0) return contains(live, wanted);
  if (Array.isArray(wanted)) {
    return wanted.every((item) => {
      const key = Object.keys(set).find((candidate) => identifies(candidate, item));
      const counterpart: unknown =
        key && Array.isArray(live) ? live.find((other) => identifies(key, other)) : undefined;
      return key !== undefined && covers(set[key], item, counterpart);
    });
  }
  return Object.entries(wanted as FieldSet).every(([key, value]) => covers(set[`f:${key}`], value, childOf(live, key)));
}

/** Whether a field set's `k:` or `v:` key names this list item. A key field that the item omits was defaulted. */
function identifies(key: string, item: unknown): boolean {
  if (key.startsWith('v:')) return JSON.parse(key.slice(2)) === item;
  if (!key.startsWith('k:') || !isRecord(item)) return false;
  return Object.entries(JSON.parse(key.slice(2)) as FieldSet).every(
    ([field, value]) => (item[field] ?? value) === value,
  );
}

function contains(live: unknown, wanted: unknown): boolean {
  if (isBlank(wanted)) return true;
  if (Array.isArray(wanted)) return Array.isArray(live) && wanted.every((item, index) => contains(live[index], item));
  if (!isRecord(wanted)) return live === wanted;
  return Object.entries(wanted).every(([key, value]) => contains(childOf(live, key), value));
}

function isBlank(value: unknown): boolean {
  if (value === null || value === undefined) return true;
  return Array.isArray(value) ? value.length === 0 : isRecord(value) && Object.values(value).every(isBlank);
}

export function childOf(value: unknown, key: string): unknown {
  return isRecord(value) && Object.hasOwn(value, key) ? value[key] : undefined;
}

function step(set: unknown, part: unknown): unknown {
  if (!isRecord(set)) return undefined;
  return set[typeof part === 'string' ? `f:${part}` : (Object.keys(set).find((key) => identifies(key, part)) ?? '')];
}

/** Whether an apply that left the field out would remove it. */
export function isOwnedAlone(live: KubeObject, path: readonly unknown[]): boolean {
  return path.reduce(step, ownFields(live)) !== undefined && otherManagers(live, path).length === 0;
}

/** The other managers of a field. A step is a field's name, or a list's item. */
export function otherManagers(live: KubeObject, path: readonly unknown[]): { manager: string; subresource?: string }[] {
  return (live.metadata.managedFields ?? [])
    .filter(({ manager, fieldsV1 }) => manager !== FIELD_MANAGER && path.reduce(step, fieldsV1) !== undefined)
    .map(({ manager = '', subresource }) => ({ manager, subresource }));
}
