import { isDeepStrictEqual } from 'node:util';
import { amountOf } from '../../../api/quantity.js';
import { fieldSchema, retainsKeys, type Schema } from '../../../kube/schemas.js';
import { itemsOf } from '../../../model/strip/fields.js';
import { isRecord, type Fields } from '../../../util/json.js';

/** One field as the file has it, as it was last applied, and as the server has it. */
interface Versions {
  readonly file: unknown;
  readonly last: unknown;
  readonly live: unknown;
}

/** What servers fill in inside lists that are replaced whole. Their schemas do not say. */
const ITEM_DEFAULTS = new Map<string, unknown>([
  ['apiGroup', 'rbac.authorization.k8s.io'],
  ['apiVersion', 'v1'],
  ['kind', 'PersistentVolumeClaim'],
  ['protocol', 'TCP'],
  ['scope', '*'],
  ['status', { phase: 'Pending' }],
  ['volumeMode', 'Filesystem'],
]);

/**
 * The three-way merge of `kubectl apply`, as the server would store it. A value that the server would only spell
 * differently stays as it is live. Only `builtIn` types merge lists by key and leave out empty values.
 */
export function merge({ file, last, live }: Versions, schema: Schema | undefined, builtIn: boolean): unknown {
  if (isRecord(file)) {
    const merged = mergeMaps(file, isRecord(last) ? last : {}, isRecord(live) ? live : {}, schema, builtIn);
    return builtIn && retainsKeys(schema) ? withRetainedKeys(merged, file, live) : merged;
  }
  if (!Array.isArray(file)) return isSameQuantity(file, live, schema) ? live : file;
  const [earlier, present] = [itemsOf(last), itemsOf(live)];
  if (builtIn && schema?.['x-kubernetes-patch-strategy']?.includes('merge')) {
    return mergeLists(file, earlier, present, schema);
  }
  if (builtIn ? isStoredAs(file, live, schema, isDeepStrictEqual(file, last)) : isDeepStrictEqual(file, live))
    return live;
  return file.map((item: unknown) => merge({ file: item, last: undefined, live: undefined }, schema?.items, builtIn));
}

function mergeMaps(file: Fields, last: Fields, live: Fields, schema: Schema | undefined, builtIn: boolean): Fields {
  const [earlier, present] = [new Map(Object.entries(last)), new Map(Object.entries(live))];
  const merged = new Map(present);
  for (const [field, value] of earlier) if (value !== null && !Object.hasOwn(file, field)) merged.delete(field);
  for (const [field, value] of Object.entries(file)) {
    const child = fieldSchema(schema, field);
    const versions = { file: value, last: earlier.get(field), live: present.get(field) };
    if (value === null) {
      if (versions.live !== null) merged.delete(field);
      continue;
    }
    const result = merge(versions, child, builtIn);
    const omitted = builtIn && versions.live === undefined && isOmitted(result, versions.last, field, schema);
    if (!omitted) merged.set(field, result);
  }
  for (const [field, child] of builtIn ? [] : Object.entries(schema?.properties ?? {})) {
    if (merged.has(field) || child.default === undefined || child.definition !== undefined) continue;
    merged.set(field, merge({ file: child.default, last: undefined, live: undefined }, child, false));
  }
  return Object.fromEntries(merged);
}

/** A map of exclusive choices, such as a Deployment's strategy, loses the earlier choice when the file makes another. */
function withRetainedKeys(merged: Fields, file: Fields, live: unknown): Fields {
  if (!isRecord(live)) return merged;
  const isSameChoice = Object.keys(file).every(
    (field) => merged[field] === live[field] || (isRecord(merged[field]) && isRecord(live[field])),
  );
  if (isSameChoice) return merged;
  return Object.fromEntries(Object.entries(merged).filter(([field]) => Object.hasOwn(file, field)));
}

/** Whether the server drops this value, which the live object lacks. An entry of a map, such as a label, is kept. */
function isOmitted(value: unknown, last: unknown, field: string, parent: Schema | undefined): boolean {
  if (!isEmpty(value) || parent?.properties === undefined) return false;
  // Some fields tell false, 0 or {} from absent. One that was applied before and is absent now does not.
  const plain = value === '' || Array.isArray(value) || fieldSchema(parent, field)?.additionalProperties !== undefined;
  return plain || isDeepStrictEqual(value, last);
}

/** Items are matched by their merge key, and those that share a key by their order. */
function mergeLists(file: unknown[], last: unknown[], live: unknown[], schema: Schema): unknown[] {
  const mergeKey = schema['x-kubernetes-patch-merge-key'];
  const byKey = (items: unknown[]): Map<string, unknown> => {
    const seen = new Map<string, number>();
    return new Map(
      items.map((item) => {
        const key = String(mergeKey !== undefined && isRecord(item) ? item[mergeKey] : item);
        seen.set(key, (seen.get(key) ?? 0) + 1);
        return [`${seen.get(key)} ${key}`, item];
      }),
    );
  };
  const [wanted, earlier, present] = [byKey(file), byKey(last), byKey(live)];
  const queue = [...wanted].map(([key, item]) => {
    const merged = merge({ file: item, last: earlier.get(key), live: present.get(key) }, schema.items, true);
    const isChoice = retainsKeys(schema) && isRecord(merged) && isRecord(item);
    return isChoice ? withRetainedKeys(merged, item, present.get(key)) : merged;
  });
  // The file's items take the places of the live items with the same keys, in the file's order. Others' items stay where they are.
  const placed = [...present].flatMap(([key, item]) =>
    wanted.has(key) ? queue.splice(0, 1) : earlier.has(key) ? [] : [item],
  );
  return [...placed, ...queue];
}

/** Whether `live` is what the server makes of `file`. If this very value was applied before, all else is a default. */
function isStoredAs(file: unknown, live: unknown, schema: Schema | undefined, appliedBefore: boolean): boolean {
  if (Array.isArray(file) && Array.isArray(live)) {
    const same = (item: unknown, index: number): boolean => isStoredAs(item, live[index], schema?.items, appliedBefore);
    return file.length === live.length && file.every(same);
  }
  if (!isRecord(file) || !isRecord(live)) return file === live || isSameQuantity(file, live, schema);
  const isDefault = ([field, value]: [string, unknown]): boolean =>
    appliedBefore || value === null || isDeepStrictEqual(ITEM_DEFAULTS.get(field), value);
  const isStored = ([field, value]: [string, unknown]): boolean =>
    Object.hasOwn(live, field)
      ? isStoredAs(value, live[field], fieldSchema(schema, field), appliedBefore)
      : value === null || isOmitted(value, appliedBefore ? value : undefined, field, schema);
  const extras = Object.entries(live).filter(([field]) => !Object.hasOwn(file, field));
  return Object.entries(file).every(isStored) && extras.every(isDefault);
}

function isEmpty(value: unknown): boolean {
  if (typeof value === 'object' && value !== null) return Object.keys(value).length === 0;
  return value === '' || value === false || value === 0;
}

function isSameQuantity(file: unknown, live: unknown, schema: Schema | undefined): boolean {
  if (!schema?.definition?.endsWith('.Quantity')) return false;
  const amount = amountOf(file);
  return amount !== undefined && amount === amountOf(live);
}
