import { groupOf, refTo, type ObjectRef } from '../../api/identity.js';
import { OBJECTS, REPORT } from '../../api/marks.js';
import { obtain } from '../../util/collections.js';
import { isRecord, parseOrUndefined } from '../../util/json.js';
import type { Catalog } from '../catalog.js';
import { nameOf, type Named } from '../object-id.js';
import { storedHashOf, type Manifest } from './manifest.js';
import { storedManifestOf } from './packed.js';
import { parseRenderWords } from './patch-record.js';
import type { RenderHash } from './render-hash.js';
import { keyOfIdentifier, type ManifestConfig, type ManifestWork, type ResourceIdentifier } from './wire.js';

/** One manifest of a work, with everything that the rest of the work says about it. */
export interface DecodedManifest {
  readonly manifest: Manifest;
  readonly object: Named;
  readonly ref: ObjectRef;
  /** Neither its record nor discovery gives its resource, so the one in `ref` is made up from its kind. */
  readonly guessed: boolean;
  /** The hub object that it was made from. Undefined if the work has no record of it. */
  readonly uid: string | undefined;
  readonly resourceVersion: string;
  readonly renderHash: RenderHash | undefined;
  /** The configs that name it, in the work's order. They hold its update strategy. */
  readonly configs: readonly ManifestConfig[];
  /** An orphaning rule names it, whatever the work's propagation policy is. */
  readonly hasOrphaningRule: boolean;
  /** Its status is asked for. */
  readonly reported: boolean;
}

/** Turns a work's configs, or its orphaning rules, into a function that finds those which name an object. */
export type Matcher = <T>(
  rules: readonly T[],
  identifierOf: (rule: T) => ResourceIdentifier,
) => (ref: ObjectRef, guessed: boolean) => readonly T[];

const NONE: readonly never[] = [];

/** For Bindery's own works, whose rules spell each object out. Any other rule matches nothing, and shows as an edit. */
export const matchExactly: Matcher = (rules, identifierOf) => {
  const byKey = new Map<string, (typeof rules)[number][]>();
  for (const rule of rules) obtain(byKey, keyOfIdentifier(identifierOf(rule)), () => []).push(rule);
  return (ref) => byKey.get(ref.key) ?? NONE;
};

/**
 * For works of any author: a name or a namespace may end in `*`. If an object's resource is not known, a rule for its
 * name is taken to mean it. That errs on the safe side, since a rule only ever makes Bindery do less.
 */
export const matchWithWildcards: Matcher = (rules, identifierOf) => (ref, guessed) => {
  const first = rules.find((rule) => {
    const { group, resource, namespace, name } = identifierOf(rule);
    return (
      (group ?? '') === ref.group &&
      (guessed || resource === ref.resource) &&
      isLike(namespace || 'default', ref.namespace || 'default') &&
      isLike(name, ref.name)
    );
  });
  // Only the first rule that matches counts.
  return first === undefined ? NONE : [first];
};

export function decodeWorkManifests(work: ManifestWork, catalog: Catalog, match: Matcher): DecodedManifest[] {
  const { metadata, spec } = work;
  const records = parseRecords(metadata.annotations?.[OBJECTS]);
  const reportedOrdinals = new Set(metadata.annotations?.[REPORT]?.match(/\d+/g)?.map(Number));
  const configsFor = match(spec?.manifestConfigs ?? NONE, (config) => config.resourceIdentifier);
  const rulesFor = match(spec?.deleteOption?.selectivelyOrphans?.orphaningRules ?? NONE, (rule) => rule);
  return manifestsOf(work).map((content, ordinal) => {
    const manifest = storedManifestOf(content);
    const object = nameOf(manifest.packed ? { ...content, apiVersion: manifest.apiVersion } : content);
    const [recorded, uid, resourceVersion = '', ...words] = records.get(storedHashOf(manifest)) ?? [];
    const resource = recorded ?? catalog.findKind(object.apiVersion, object.kind)?.resource;
    const ref = refOfManifest(object, resource);
    const guessed = resource === undefined;
    const renderHash = parseRenderWords(words);
    const configs = configsFor(ref, guessed);
    const hasOrphaningRule = rulesFor(ref, guessed).length > 0;
    const reported = reportedOrdinals.has(ordinal);
    return { manifest, object, ref, guessed, uid, resourceVersion, renderHash, configs, hasOrphaningRule, reported };
  });
}

export function manifestsOf({ spec }: ManifestWork): readonly Record<string, unknown>[] {
  return spec?.workload?.manifests ?? NONE;
}

/** A resource that is not known is guessed from the kind. */
export function refOfManifest({ apiVersion, kind, namespace, name }: Named, resource: string | undefined): ObjectRef {
  return refTo({ group: groupOf(apiVersion), resource: resource ?? `${kind.toLowerCase()}s` }, namespace, name);
}

/** Reads what `recordsText` wrote. A damaged record is skipped: its object is read again, and the next write mends it. */
function parseRecords(text: string | undefined): Map<string, string[]> {
  const parsed = parseOrUndefined(text);
  const isSound = (entry: [string, unknown]): entry is [string, string[]] =>
    Array.isArray(entry[1]) && entry[1].every((item) => typeof item === 'string');
  return new Map(Object.entries(isRecord(parsed) ? parsed : {}).filter(isSound));
}

function isLike(pattern: string, text: string): boolean {
  return pattern.endsWith('*') ? text.startsWith(pattern.slice(0, -1)) : pattern === text;
}
