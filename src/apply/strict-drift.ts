import { KEEP_MARKS } from '../api/keep-marks.js';
import { OWN_PREFIX } from '../api/marks.js';
import type { KubeObject, ManagedFieldsEntry } from '../api/object.js';
import type { Pattern } from '../model/ignore-fields.js';
import { groupKind } from '../model/object-id.js';
import type { Fields } from '../util/json.js';
import { digest } from '../util/text.js';
import { cede } from './cede.js';
import { REPLICAS } from './counts.js';
import { childrenOf, isLeaf, itemKeys, partsOf, remainder, SELF, type FieldSet } from './field-set.js';
import { allFields, fieldsOf } from './ownership.js';

const DIGEST_LENGTH = 8;
// Annotations have 256 KiB between them.
const MAX_FOUND = 2_000;
const TOO_MANY = '*';
const RESTARTED_AT = ['metadata', 'annotations', 'kubectl.kubernetes.io/restartedAt'];
const ALWAYS_KEPT: readonly Pattern[] = [
  ['metadata', 'finalizers'],
  ['metadata', 'ownerReferences'],
  ['spec', 'template', ...RESTARTED_AT],
  REPLICAS,
  ...KEEP_MARKS.map((path) => ['metadata', ...path]),
];

/**
 * The value of `bindery.dev/adopted`: a digest of each field that the object has beyond the manifest. managedFields
 * cannot tell later which fields these were, since a manager's entry has one time for all of them.
 */
export function foundFields(manifest: Fields, live: KubeObject): string {
  const found = (set: FieldSet | undefined, wanted: unknown, path: string): string[] => {
    const parts = partsOf(set, wanted);
    return childrenOf(set).flatMap(([key, child]) => [
      ...(parts.has(key) ? [] : [digest(`${path}/${key}`, DIGEST_LENGTH)]),
      ...found(child, parts.get(key), `${path}/${key}`),
    ]);
  };
  const digests = found(allFields(live), manifest, '');
  return digests.length > MAX_FOUND ? TOO_MANY : digests.sort().join(' ');
}

/** The record without the fields that have gone since, which would count as added if they came back. */
export function stillFound(record: string, manifest: Fields, live: KubeObject): string {
  const now = foundFields(manifest, live);
  if (record === TOO_MANY || now === TOO_MANY) return record;
  const present = new Set(now.split(' '));
  const fields = record.split(' ');
  return fields.filter((field) => present.has(field)).join(' ');
}

/** What only kubectl owns, the manifest lacks, and is not in the record of what was found at adoption. */
export function addedByHand(
  manifest: Fields,
  live: KubeObject,
  record: string | undefined,
  ceded: readonly Pattern[],
): FieldSet | undefined {
  const { annotations = {} } = live.metadata;
  const isByHand = ({ manager = '', subresource }: ManagedFieldsEntry): boolean =>
    manager.startsWith('kubectl') && !subresource;
  const byHand = fieldsOf(live, isByHand);
  if (byHand === undefined || record === TOO_MANY) return undefined;
  const found = new Set(record?.split(' '));
  const marks = Object.keys(annotations).filter((key) => key.startsWith(OWN_PREFIX));
  const kept = [...ALWAYS_KEPT, ...ceded, ...marks.map((key) => ['metadata', 'annotations', key])];

  const holdsFound = (set: FieldSet, path: string): boolean =>
    found.has(digest(path, DIGEST_LENGTH)) ||
    childrenOf(set).some(([key, child]) => holdsFound(child, `${path}/${key}`));
  type Owners = Record<'others' | 'all', FieldSet | undefined>;
  const added = (set: FieldSet, at: Owners, wanted: unknown, path: string): FieldSet => {
    const parts = partsOf(at.all, wanted);
    const children = childrenOf(set).flatMap(([key, child]): [string, FieldSet][] => {
      const [others, inner] = [at.others?.[key], `${path}/${key}`];
      if (!parts.has(key) && others === undefined && !holdsFound(child, inner)) return [[key, child]];
      const rest = added(child, { others, all: at.all?.[key] }, parts.get(key), inner);
      return isLeaf(rest) ? [] : [[key, rest]];
    });
    return Object.fromEntries(children);
  };
  const all = allFields(live);
  const others = fieldsOf(live, (entry) => !isByHand(entry));
  const removable = groupKind(live) === '/Secret' ? { ...byHand, 'f:data': undefined } : byHand;
  const fields = added(removable, { others, all }, cede(manifest, live, kept, all), '');
  return isLeaf(fields) ? undefined : fields;
}

/** The whole object for a plain update that removes these fields, and takes them out of managedFields. */
export function withoutAdded(live: KubeObject, added: FieldSet): Fields {
  const all = allFields(live);
  const object = without(live, added, all) as KubeObject;
  const managedFields = (live.metadata.managedFields ?? [])
    .map((entry) => ({ ...entry, fieldsV1: remainder(entry.fieldsV1 as FieldSet, added, all, object) }))
    .filter(({ fieldsV1 }) => fieldsV1 !== undefined);
  return { ...object, metadata: { ...object.metadata, managedFields } };
}

/** A map or list goes with the last thing in it. */
function without(value: unknown, set: FieldSet | undefined, all: FieldSet | undefined): unknown {
  if (set === undefined) return value;
  if (isLeaf(set) || SELF in set) return undefined;
  if (Array.isArray(value)) {
    const items = itemKeys(all, value).map((key, index) => without(value[index], set[key], all?.[key]));
    const kept = items.filter((item) => item !== undefined);
    return kept.length > 0 ? kept : undefined;
  }
  const restOf = (name: string, child: unknown): unknown => without(child, set[`f:${name}`], all?.[`f:${name}`]);
  const fields = Object.entries(value ?? {}).map(([name, child]) => [name, restOf(name, child)] as const);
  const kept = fields.filter(([, child]) => child !== undefined);
  return kept.length > 0 ? Object.fromEntries(kept) : undefined;
}
