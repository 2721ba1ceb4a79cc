// What a revision holds, and which of that makes it differ from another.
import { refTo, type ObjectRef } from '../../api/identity.js';
import type { Labels } from '../../api/object.js';
import type { Override } from '../../api/override.js';
import type { Modulation } from '../../api/policy.js';
import { obtain } from '../../util/collections.js';
import { valueAt, withValue } from '../../util/field-path.js';
import { canonicalJson, parseJson, type Fields } from '../../util/json.js';
import { digest } from '../../util/text.js';
import { isSecret, type ObjectInfo } from '../object-info.js';
import type { Path } from '../transform-paths.js';
import { manifestOf, type Manifest } from '../work/manifest.js';

const REPLICAS = ['spec', 'replicas'];

/** One object of a revision. */
export interface RevisionObject {
  /** As it was when this content was first stored. For a Secret, its name and the `digestOfUid` in place of its UID. */
  readonly object: ObjectInfo;
  /** Stripped and not rendered. A Secret has none, and neither has an object that is known only as `delivered`. */
  readonly manifest?: Manifest | undefined;
  /** Only in a first stable revision: the forms in which clusters held a version that the hub no longer had. */
  readonly delivered?: readonly Delivered[] | undefined;
  readonly createOnly: boolean;
  /** It goes only to the clusters where another object of the revision refers to it. */
  readonly followed: boolean;
}

export interface Delivered {
  readonly clusters: readonly string[];
  /** Undefined if it was split into parts. Those clusters then keep what they have. */
  readonly manifest?: Manifest | undefined;
}

/** What a revision's objects are rendered with, apart from the clusters' labels and properties. */
export interface RevisionSettings {
  /** In the order in which they apply. */
  readonly overrides: readonly { readonly name: string; readonly spec: Override['spec'] }[];
  /** By type key, what CustomTransforms remove. */
  readonly transforms: Readonly<Record<string, { readonly paths: readonly Path[]; readonly hash: string }>>;
  /** The labels of the objects' Namespaces, if a rule of the Overrides tests them. */
  readonly namespaces: Readonly<Record<string, Labels>>;
}

export interface RevisionContent {
  readonly objects: ReadonlyMap<string, RevisionObject>;
  readonly settings: RevisionSettings;
}

/** A revision that has been read from the hub, and found whole. */
export interface StoredRevision extends RevisionContent {
  readonly name: string;
  readonly number: number;
  readonly digest: string;
  readonly hub: string;
  readonly chunks: readonly string[];
}

/** `body` is not looked at for a Secret. */
export function revisionObjectOf(
  { object, modulation, followed }: { object: ObjectInfo; modulation: Modulation; followed?: unknown },
  body: Manifest | undefined,
): RevisionObject {
  const flags = { createOnly: modulation.createOnly ?? false, followed: Boolean(followed) };
  if (!isSecret(object)) return { object, manifest: body, ...flags };
  return { object: bareInfo(object, { version: object.version, uid: digestOfUid(object.uid) }), ...flags };
}

export function deliveredTo({ delivered }: RevisionObject, cluster: string): Delivered | undefined {
  return delivered?.find(({ clusters }) => clusters.includes(cluster));
}

/** A Secret's UID salts the digests of its data on Pod templates, so a revision must not reveal it. */
export function digestOfUid(uid: string): string {
  return digest(uid, 16);
}

/** An object of which only this much is known. */
export function bareInfo(ref: ObjectRef, known: Pick<ObjectInfo, 'version' | 'uid'> & Partial<ObjectInfo>): ObjectInfo {
  return {
    ...refTo(ref, ref.namespace, ref.name),
    ...{ resourceVersion: '', generation: undefined, labels: {}, options: {}, terminating: false },
    ...{ finalizers: undefined, controller: undefined, serviceAccountToken: false, reported: false },
    ...known,
  };
}

const counts = new WeakMap<Manifest, number | undefined>();
const recounted = new WeakMap<Manifest, { count: number; manifest: Manifest }>();
const uncountedHashes = new WeakMap<Manifest, string>();
const fingerprints = new WeakMap<RevisionObject, string>();

/** Its `spec.replicas`. */
export function replicasOf(manifest: Manifest): number | undefined {
  if (!counts.has(manifest)) {
    const count = manifest.text.includes('"replicas":') ? valueAt(parseJson(manifest.text), REPLICAS) : undefined;
    counts.set(manifest, typeof count === 'number' ? count : undefined);
  }
  return counts.get(manifest);
}

/** A manifest that has no count gains none. */
export function withReplicas(manifest: Manifest, count: number | undefined): Manifest {
  if (count === undefined || (replicasOf(manifest) ?? count) === count) return manifest;
  const last = recounted.get(manifest);
  if (last?.count === count) return last.manifest;
  const made = manifestOf(withValue(parseJson(manifest.text) as Fields, REPLICAS, count));
  recounted.set(manifest, { count, manifest: made });
  return made;
}

function uncountedHash(manifest: Manifest): string {
  if (replicasOf(manifest) === undefined) return manifest.hash;
  const text = (): string => canonicalJson(withValue(parseJson(manifest.text), REPLICAS, 0));
  return obtain(uncountedHashes, manifest, () => digest(text(), 24));
}

/** Equal for two that need no rollout between them. An object that was deleted and created again needs one. */
export function fingerprintOf(item: RevisionObject): string {
  return obtain(fingerprints, item, () => {
    const { object, manifest, delivered, createOnly, followed } = item;
    const content = isSecret(object) ? [] : [object.uid, manifest && uncountedHash(manifest)];
    const forms = delivered?.map((each) => [each.clusters, each.manifest?.hash]);
    return JSON.stringify([object.key, createOnly, followed, ...content, forms]);
  });
}

export function digestOf({ objects, settings }: RevisionContent): string {
  return digest([canonicalJson(settings), ...[...objects.values()].map(fingerprintOf).sort()].join('\n'), 32);
}

/** The same content, with every unchanged object as `earlier` stored it, so that their chunks stay the same. */
export function reusing(content: RevisionContent, earlier: RevisionContent | undefined): RevisionContent {
  const objects = [...content.objects].map(([key, item]): [string, RevisionObject] => {
    const old = earlier?.objects.get(key);
    return [key, old?.object.uid === item.object.uid && fingerprintOf(old) === fingerprintOf(item) ? old : item];
  });
  return { settings: content.settings, objects: new Map(objects) };
}
