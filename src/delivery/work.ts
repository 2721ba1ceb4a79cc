import { describe, groupOf, refTo, typeKey, type ObjectRef } from '../api/identity.js';
import { BINDING_LABEL, BINDING_NAME, HUB, INVENTORY, OBJECTS, ON_DELETE, REMOVING, REPORT } from '../api/marks.js';
import type { KubeObject, Metadata } from '../api/object.js';
import type { Recipe } from '../customise/recipe.js';
import { isRecord } from '../kube/json.js';
import { parseInventory } from '../member/inventory.js';
import { stampOf, type Stamp } from '../safety/stamp.js';
import type { Catalog } from '../store/catalog.js';
import { manifestOf, type Manifest } from './manifest.js';
import { shortName, workKey } from './names.js';

/** One object in a work. */
export interface Slot {
  readonly ref: ObjectRef;
  readonly manifest: Manifest;
  /** The hub object that it was made from. Both are "" if the work does not say. */
  readonly uid: string;
  readonly resourceVersion: string;
  readonly recipe?: Recipe | undefined;
  readonly createOnly: boolean;
  /** The member keeps it when the work lets go. */
  readonly orphan: boolean;
  /** Its status is asked for. */
  readonly reported: boolean;
  /** Discovery cannot tell its resource at present, so it can be neither judged nor removed. */
  readonly opaque?: boolean;
}

/** A ManifestWork that carries this WDS's name. */
export interface Work {
  readonly key: string;
  readonly cluster: string;
  readonly name: string;
  readonly resourceVersion: string;
  readonly metadata: Metadata;
  readonly binding: string;
  /** The identity of the hub that wrote it. KubeStellar's works carry none. */
  readonly hub: string | undefined;
  readonly stamp: Stamp;
  readonly slots: readonly Slot[];
  /** Marks of the objects that its writer is about to remove. */
  readonly removing: ReadonlySet<string>;
  /** Its objects are to stay on the member when its policy is deleted. */
  readonly orphans: boolean;
  /** It holds a setting or a label that Bindery would not have written. */
  readonly edited: boolean;
  readonly terminating: boolean;
  /** An agent has taken it up, so its objects may be on the member. */
  readonly pulled: boolean;
  /** The agent has reported on this generation, well or ill. */
  readonly observed: boolean;
  /** `all`, or the keys of those objects that the agent has applied at this generation. */
  readonly applied: 'all' | ReadonlySet<string>;
  /** What the agent could not apply or remove at this generation, each with the object and the reason. */
  readonly failures: readonly string[];
}

interface Identifier {
  group?: string;
  resource: string;
  namespace?: string;
  name: string;
}

interface WorkCondition {
  type: string;
  status: string;
  message?: string;
  observedGeneration?: number;
}

interface StoredWork {
  spec?: {
    workload?: { manifests?: Partial<KubeObject>[] };
    manifestConfigs?: { resourceIdentifier: Identifier; updateStrategy?: { type?: string } }[];
    deleteOption?: {
      propagationPolicy?: string;
      selectivelyOrphans?: { orphaningRules?: Identifier[] };
      ttlSecondsAfterFinished?: number;
    };
    executor?: unknown;
  };
  status?: {
    conditions?: WorkCondition[];
    resourceStatus?: {
      manifests?: { resourceMeta: Partial<Identifier> & { kind?: string }; conditions: WorkCondition[] }[];
    };
  };
}

const DATA_HOLDERS = new Set([
  'namespaces',
  'persistentvolumeclaims',
  'customresourcedefinitions.apiextensions.k8s.io',
]);

/** Deleting one of these takes other things with it, and OCM's agent cannot tell whether it made them. */
export function holdsData(ref: ObjectRef): boolean {
  return DATA_HOLDERS.has(typeKey(ref));
}

export function isApplied(work: Work, key: string): boolean {
  return work.applied === 'all' || work.applied.has(key);
}

export function parseWork(object: KubeObject, catalog: Catalog): Work {
  const { spec, status } = object as StoredWork;
  const metadata = { ...object.metadata, managedFields: undefined };
  const annotations = metadata.annotations ?? {};
  const configs = (spec?.manifestConfigs ?? []).filter((config) => config.updateStrategy?.type === 'CreateOnly');
  const createOnlyKeys = new Set(configs.map((config) => keyOf(config.resourceIdentifier)));
  const orphanKeys = new Set(spec?.deleteOption?.selectivelyOrphans?.orphaningRules?.map(keyOf));
  const records = recordsOf(annotations[OBJECTS]);
  const reported = reportedOrdinals(annotations[REPORT]);
  const slots = (spec?.workload?.manifests ?? []).map((content, ordinal): Slot => {
    const manifest = manifestOf(content);
    const group = groupOf(manifest.apiVersion);
    const kind = content.kind ?? '';
    const [recorded, uid = '', resourceVersion = '', hash, ...reads] = records.get(manifest.hash) ?? [];
    const resource = recorded ?? catalog.findKind(manifest.apiVersion, kind)?.resource;
    const type = { group, resource: resource ?? `${kind.toLowerCase()}s` };
    const ref = refTo(type, content.metadata?.namespace, content.metadata?.name ?? '');
    const slot = { ref, manifest, uid, resourceVersion, recipe: hash ? { hash, reads } : undefined };
    const opaque = resource === undefined && catalog.failedGroups.has(group);
    const [createOnly, orphan] = [createOnlyKeys.has(ref.key), orphanKeys.has(ref.key)];
    return { ...slot, createOnly, orphan, reported: reported.has(ordinal), opaque };
  });
  const label = metadata.labels?.[BINDING_LABEL] ?? '';
  const binding = annotations[BINDING_NAME] ?? label;
  return {
    key: workKey(metadata.namespace ?? '', metadata.name),
    cluster: metadata.namespace ?? '',
    name: metadata.name,
    resourceVersion: metadata.resourceVersion,
    metadata,
    binding,
    hub: annotations[HUB],
    stamp: stampOf(metadata),
    slots,
    removing: new Set(annotations[REMOVING]?.split(',')),
    orphans: annotations[ON_DELETE] === 'orphan',
    edited: label !== shortName(binding) || hasStrangeSettings(spec, slots),
    terminating: metadata.deletionTimestamp !== undefined,
    pulled: Boolean(metadata.finalizers?.length) || Boolean(status?.conditions?.length),
    observed: status?.conditions?.some((each) => each.observedGeneration === metadata.generation) ?? false,
    applied: withoutReruns(appliedOf(status, metadata.generation), slots, annotations[INVENTORY]),
    failures: failuresOf(status, metadata.generation),
  };
}

function hasStrangeSettings(spec: StoredWork['spec'], slots: readonly Slot[]): boolean {
  const { executor, manifestConfigs = [], deleteOption } = spec ?? {};
  const rules = deleteOption?.selectivelyOrphans?.orphaningRules ?? [];
  return (
    executor !== undefined ||
    manifestConfigs.length > slots.filter((slot) => slot.createOnly).length ||
    rules.length > slots.filter((slot) => slot.orphan).length ||
    deleteOption?.ttlSecondsAfterFinished !== undefined ||
    (deleteOption?.propagationPolicy ?? 'SelectivelyOrphan') !== 'SelectivelyOrphan'
  );
}

/** By content hash, so that a manifest edited by hand no longer has a record. */
export function recordsText(slots: readonly Slot[]): string {
  const recorded = slots.filter((slot) => slot.uid !== '');
  return JSON.stringify(
    Object.fromEntries(
      recorded.map(({ manifest, ref, uid, resourceVersion, recipe }) => [
        manifest.hash,
        [ref.resource, uid, resourceVersion, ...(recipe ? [recipe.hash, ...recipe.reads] : [])],
      ]),
    ),
  );
}

export function recordsOf(text: string | undefined): Map<string, string[]> {
  let parsed: unknown;
  try {
    parsed = JSON.parse(text ?? '{}');
  } catch {
    // Damaged by hand. Without records each object is read again, and the next write mends them.
  }
  const isStrings = (value: unknown): value is string[] =>
    Array.isArray(value) && value.every((item) => typeof item === 'string');
  const entries = Object.entries(isRecord(parsed) ? parsed : {});
  return new Map(entries.flatMap(([hash, record]) => (isStrings(record) ? [[hash, record] as const] : [])));
}

/** The places, from 0, of the manifests whose status is asked for. */
export function reportedText(slots: readonly Slot[]): string | undefined {
  return slots.flatMap(({ reported }, ordinal) => (reported ? [ordinal] : [])).join(',') || undefined;
}

export function reportedOrdinals(text: string | undefined): Set<number> {
  return new Set(text?.match(/\d+/g)?.map(Number));
}

function appliedOf(status: StoredWork['status'], generation: number | undefined): Work['applied'] {
  const overall = status?.conditions?.find((condition) => condition.type === 'Applied');
  if (overall === undefined || overall.observedGeneration !== generation) return new Set();
  if (overall.status === 'True') return 'all';
  const applied = (status?.resourceStatus?.manifests ?? []).filter(({ conditions }) =>
    conditions.some((condition) => condition.type === 'Applied' && condition.status === 'True'),
  );
  return new Set(applied.map(({ resourceMeta }) => keyOf(resourceMeta)));
}

/** A Job that is made again on the hub changes no spec, so only a direct member's inventory shows whether it has come. */
function withoutReruns(
  applied: Work['applied'],
  slots: readonly Slot[],
  inventory: string | undefined,
): Work['applied'] {
  const jobs = slots.filter(({ ref, uid, createOnly }) => uid !== '' && !createOnly && typeKey(ref) === 'jobs.batch');
  if (jobs.length === 0 || inventory === undefined) return applied;
  const had = new Set([...parseInventory(inventory).values()].map((entry) => entry.had));
  const pending = jobs.filter(({ uid }) => !had.has(uid));
  if (pending.length === 0) return applied;
  const keys = new Set(applied === 'all' ? slots.map(({ ref }) => ref.key) : applied);
  for (const { ref } of pending) keys.delete(ref.key);
  return keys;
}

function failuresOf(status: StoredWork['status'], generation: number | undefined): string[] {
  const current = (status?.conditions ?? []).filter((condition) => condition.observedGeneration === generation);
  const hasFailed = ({ type, status: holds }: WorkCondition): boolean => type === 'Applied' && holds === 'False';
  const removals = current
    .filter(({ type }) => type === 'RemovalFailed')
    .map(({ message }) => `cannot remove ${message}`);
  const overall = current.find(hasFailed);
  if (overall === undefined) return removals;
  const applies = (status?.resourceStatus?.manifests ?? []).flatMap(({ resourceMeta, conditions }) => {
    const { group = '', resource, namespace, name = '' } = resourceMeta;
    const ref = refTo({ group, resource: resource || (resourceMeta.kind ?? '') }, namespace, name);
    return conditions.filter(hasFailed).map(({ message }) => `cannot apply ${describe(ref)}: ${message}`);
  });
  return [...(applies.length > 0 ? applies : [overall.message ?? 'not applied']), ...removals];
}

function keyOf({ group = '', resource = '', namespace, name = '' }: Partial<Identifier>): string {
  return refTo({ group, resource }, namespace, name).key;
}
