import { typeKey, type ObjectRef } from '../../api/identity.js';
import { BINDING_LABEL, BINDING_NAME, INVENTORY, NEW_RULES, ON_DELETE, PARTS, REMOVING } from '../../api/marks.js';
import type { KubeObject, Metadata } from '../../api/object.js';
import type { Catalog } from '../catalog.js';
import { healthReportsIn, type HealthReports } from '../health/reported.js';
import { applyOptionsOf, type ApplyOptions } from '../policy/options.js';
import { appliedOf, failuresOf, rejectionOf, remarksOf, replacementsIn, type AppliedKeys } from './agent-status.js';
import { decodeWorkManifests, matchExactly, type DecodedManifest } from './decode.js';
import { withDependencyMarks, type DependencyMarks } from './dependency-marks.js';
import { hubOf } from './hub-mark.js';
import { withInherited } from './inherited.js';
import { parseInventory } from './inventory.js';
import { bytesOf, type Manifest } from './manifest.js';
import { shortName, workKey } from './names.js';
import { partsText } from './packed.js';
import type { RenderHash } from './render-hash.js';
import { rolloutMarkOf, type RolloutMark } from './rollout-mark.js';
import { stampOf, type Stamp } from './stamp.js';
import type { ManifestConfig, ManifestWork, WorkSpec } from './wire.js';

/** One object in a work. */
export interface ManifestEntry extends DependencyMarks {
  readonly ref: ObjectRef;
  readonly manifest: Manifest;
  /** The hub object that it was made from. Both are "" if the work does not say. */
  readonly uid: string;
  readonly resourceVersion: string;
  readonly renderHash?: RenderHash | undefined;
  readonly createOnly: boolean;
  /** An agent is to update it by server-side apply, unless it is `createOnly`. */
  readonly serverSide: boolean;
  /** It stays on the member when it leaves the work, or when the work is deleted. */
  readonly orphan: boolean;
  /** Its status is asked for. */
  readonly reported: boolean;
  /** The cluster had it before the revision that brought it, so no rollback or undo deletes it. */
  readonly inherited?: boolean | undefined;
  /** Discovery cannot tell its resource at present, so it can be neither matched against a policy nor removed. */
  readonly opaque?: boolean;
}

/** A ManifestWork that is labelled with this WDS's name, as the hub's side reads it. */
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
  /** Set if it was written for a revision of a staged policy. */
  readonly rollout?: RolloutMark | undefined;
  readonly entries: readonly ManifestEntry[];
  /** The size of all its manifests together. */
  readonly bytes: number;
  /** The mark (see `markOf`) of each object that its writer is about to remove. */
  readonly removing: ReadonlySet<string>;
  /** The mark of each object whose orphaning rule was added after its delivery, and may not have reached the member yet. */
  readonly newRules: ReadonlySet<string>;
  /** Its objects are to stay on the member when its policy is deleted. */
  readonly orphans: boolean;
  readonly applyOptions: ApplyOptions;
  /** It holds a setting or a label that Bindery would not have written. */
  readonly edited: boolean;
  readonly terminating: boolean;
  /** An agent has taken it up, so its objects may be on the member. */
  readonly pulled: boolean;
  /** The agent has reported on this generation, well or ill. */
  readonly observed: boolean;
  /** What the agent has applied at this generation. */
  readonly applied: AppliedKeys;
  /** What the agent could not apply or remove at this generation, each with the object and the reason. */
  readonly failures: readonly string[];
  /** Those of the failures that no retry can mend, in one message. */
  readonly rejection?: string | undefined;
  /** Counts that the member has kept, each with the object and the reason. */
  readonly remarks: readonly string[];
  /** Keys of the objects that a direct member must delete and make anew, once `max-removals` allows it. */
  readonly replacing: readonly string[];
  /** What a direct member's actor has stored, at any generation. Read it through `objectHealth`. */
  readonly health?: HealthReports;
}

const NO_MARKS: ReadonlySet<string> = new Set();

export function isApplied(work: Work, key: string): boolean {
  return work.applied === 'all' || work.applied.has(key);
}

export function parseWork(object: KubeObject, catalog: Catalog): Work {
  const { spec, status }: ManifestWork = object;
  const metadata = { ...object.metadata, managedFields: undefined };
  const annotations = metadata.annotations ?? {};
  const plain = decodeWorkManifests(object, catalog, matchExactly).map((decoded) => entryOf(decoded, catalog));
  const entries = withInherited(withDependencyMarks(plain, annotations), annotations);
  const label = metadata.labels?.[BINDING_LABEL] ?? '';
  const binding = annotations[BINDING_NAME] ?? label;
  return {
    key: workKey(metadata.namespace ?? '', metadata.name),
    cluster: metadata.namespace ?? '',
    name: metadata.name,
    resourceVersion: metadata.resourceVersion,
    metadata,
    binding,
    hub: hubOf(annotations),
    stamp: stampOf(metadata),
    rollout: rolloutMarkOf(annotations),
    entries,
    bytes: bytesOf(entries),
    removing: new Set(annotations[REMOVING]?.split(',')),
    newRules: annotations[NEW_RULES] ? new Set(annotations[NEW_RULES].split(',')) : NO_MARKS,
    orphans: annotations[ON_DELETE] === 'orphan',
    applyOptions: applyOptionsOf(metadata),
    edited:
      label !== shortName(binding) || annotations[PARTS] !== partsText(entries) || hasForeignSettings(spec, entries),
    terminating: metadata.deletionTimestamp !== undefined,
    pulled: Boolean(metadata.finalizers?.length) || Boolean(status?.conditions?.length),
    observed: status?.conditions?.some((each) => each.observedGeneration === metadata.generation) ?? false,
    applied: withoutReruns(appliedOf(status, metadata.generation), entries, annotations[INVENTORY]),
    remarks: remarksOf(status),
    failures: failuresOf(status, metadata.generation),
    rejection: rejectionOf(status, metadata.generation),
    replacing: replacementsIn(status),
    health: healthReportsIn(status),
  };
}

function entryOf(decoded: DecodedManifest, catalog: Catalog): ManifestEntry {
  const { ref, manifest, uid = '', resourceVersion, renderHash, configs, hasOrphaningRule: orphan, reported } = decoded;
  const createOnly = configs.some((config) => config.updateStrategy?.type === 'CreateOnly');
  const serverSide = configs.some(isForcedApply);
  const opaque = decoded.guessed && catalog.failedGroups.has(ref.group);
  return { ref, manifest, uid, resourceVersion, renderHash, createOnly, serverSide, orphan, reported, opaque };
}

/** The only form of server-side apply that Bindery writes. */
function isForcedApply({ updateStrategy: { type, serverSideApply } = {} }: ManifestConfig): boolean {
  return type === 'ServerSideApply' && Boolean(serverSideApply?.force) && !serverSideApply?.ignoreFields;
}

/**
 * A Job that is deleted and created again on the hub has the same manifest, so the work's generation does not change
 * and its status still says applied. Only a direct member's inventory shows whether the new Job has been run.
 */
function withoutReruns(applied: AppliedKeys, entries: ManifestEntry[], inventory: string | undefined): AppliedKeys {
  const jobs = entries.filter(({ ref, uid, createOnly }) => uid !== '' && !createOnly && typeKey(ref) === 'jobs.batch');
  if (jobs.length === 0 || inventory === undefined) return applied;
  const ran = new Set([...parseInventory(inventory).values()].map((entry) => entry.ranForUid));
  const pending = jobs.filter(({ uid }) => !ran.has(uid));
  if (pending.length === 0) return applied;
  const keys = new Set(applied === 'all' ? entries.map(({ ref }) => ref.key) : applied);
  for (const { ref } of pending) keys.delete(ref.key);
  return keys;
}

function hasForeignSettings(spec: WorkSpec | undefined, entries: readonly ManifestEntry[]): boolean {
  const { executor, manifestConfigs = [], deleteOption } = spec ?? {};
  const rules = deleteOption?.selectivelyOrphans?.orphaningRules ?? [];
  return (
    executor !== undefined ||
    manifestConfigs.length > entries.filter((entry) => entry.createOnly || entry.serverSide).length ||
    rules.length > entries.filter((entry) => entry.orphan).length ||
    deleteOption?.ttlSecondsAfterFinished !== undefined ||
    (deleteOption?.propagationPolicy ?? 'SelectivelyOrphan') !== 'SelectivelyOrphan'
  );
}
