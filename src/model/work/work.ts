import { groupOf, refTo, type ObjectRef } from '../../api/identity.js';
import {
  BINDING_LABEL,
  BINDING_NAME,
  HUB,
  INVENTORY,
  NEW_RULES,
  OBJECTS,
  ON_DELETE,
  REMOVING,
  REPORT,
} from '../../api/marks.js';
import type { KubeObject, Metadata } from '../../api/object.js';
import type { Catalog } from '../catalog.js';
import { applyOptionsOf, type ApplyOptions } from '../policy/options.js';
import {
  appliedOf,
  failuresOf,
  keyOf,
  remarksOf,
  replacementsIn,
  withoutReruns,
  type AgentStatus,
  type Identifier,
} from './agent-status.js';
import { manifestOf, type Manifest } from './manifest.js';
import { shortName, workKey } from './names.js';
import { bytesOf } from './packing.js';
import type { RenderHash } from './render-hash.js';
import { stampOf, type Stamp } from './stamp.js';
import { recordsOf, reportedOrdinals } from './work-records.js';

/** One object in a work. */
export interface ManifestEntry {
  readonly ref: ObjectRef;
  readonly manifest: Manifest;
  /** The hub object that it was made from. Both are "" if the work does not say. */
  readonly uid: string;
  readonly resourceVersion: string;
  readonly renderHash?: RenderHash | undefined;
  readonly createOnly: boolean;
  /** An agent is to update it by server-side apply, unless it is `createOnly`. */
  readonly serverSide: boolean;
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
  readonly entries: readonly ManifestEntry[];
  /** Of all its manifests. */
  readonly bytes: number;
  /** Marks of the objects that its writer is about to remove. */
  readonly removing: ReadonlySet<string>;
  /** Marks of the objects whose orphaning rule came after they did, and may not have reached the member yet. */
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
  /** `all`, or the keys of those objects that the agent has applied at this generation. */
  readonly applied: 'all' | ReadonlySet<string>;
  /** What the agent could not apply or remove at this generation, each with the object and the reason. */
  readonly failures: readonly string[];
  /** Counts that the member has kept, each with the object and the reason. */
  readonly remarks: readonly string[];
  /** Keys of the objects that a direct member must delete and make anew, once `max-removals` lets it. */
  readonly replacing: readonly string[];
}

interface StoredWork {
  spec?: {
    workload?: { manifests?: Partial<KubeObject>[] };
    manifestConfigs?: {
      resourceIdentifier: Identifier;
      updateStrategy?: { type?: string; serverSideApply?: { force?: boolean; ignoreFields?: unknown } };
    }[];
    deleteOption?: {
      propagationPolicy?: string;
      selectivelyOrphans?: { orphaningRules?: Identifier[] };
      ttlSecondsAfterFinished?: number;
    };
    executor?: unknown;
  };
  status?: AgentStatus;
}

const NO_MARKS: ReadonlySet<string> = new Set();

export function isApplied(work: Work, key: string): boolean {
  return work.applied === 'all' || work.applied.has(key);
}

export function parseWork(object: KubeObject, catalog: Catalog): Work {
  const { spec, status } = object as StoredWork;
  const metadata = { ...object.metadata, managedFields: undefined };
  const annotations = metadata.annotations ?? {};
  const configs = (spec?.manifestConfigs ?? []).filter((config) => config.updateStrategy?.type === 'CreateOnly');
  const createOnlyKeys = new Set(configs.map((config) => keyOf(config.resourceIdentifier)));
  const forced = (spec?.manifestConfigs ?? []).filter(
    ({ updateStrategy: { type, serverSideApply: how } = {} }) =>
      type === 'ServerSideApply' && how?.force && !how.ignoreFields,
  );
  const serverSideKeys = new Set(forced.map((config) => keyOf(config.resourceIdentifier)));
  const orphanKeys = new Set(spec?.deleteOption?.selectivelyOrphans?.orphaningRules?.map(keyOf));
  const records = recordsOf(annotations[OBJECTS]);
  const reported = reportedOrdinals(annotations[REPORT]);
  const entries = (spec?.workload?.manifests ?? []).map((content, ordinal): ManifestEntry => {
    const manifest = manifestOf(content);
    const group = groupOf(manifest.apiVersion);
    const kind = content.kind ?? '';
    const [recorded, uid = '', resourceVersion = '', hash, ...reads] = records.get(manifest.hash) ?? [];
    const resource = recorded ?? catalog.findKind(manifest.apiVersion, kind)?.resource;
    const type = { group, resource: resource ?? `${kind.toLowerCase()}s` };
    const ref = refTo(type, content.metadata?.namespace, content.metadata?.name ?? '');
    const entry = { ref, manifest, uid, resourceVersion, renderHash: hash ? { hash, reads } : undefined };
    const opaque = resource === undefined && catalog.failedGroups.has(group);
    const [createOnly, orphan] = [createOnlyKeys.has(ref.key), orphanKeys.has(ref.key)];
    return {
      ...entry,
      createOnly,
      serverSide: serverSideKeys.has(ref.key),
      orphan,
      reported: reported.has(ordinal),
      opaque,
    };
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
    entries,
    bytes: bytesOf(entries),
    removing: new Set(annotations[REMOVING]?.split(',')),
    newRules: annotations[NEW_RULES] ? new Set(annotations[NEW_RULES].split(',')) : NO_MARKS,
    orphans: annotations[ON_DELETE] === 'orphan',
    applyOptions: applyOptionsOf(metadata),
    edited: label !== shortName(binding) || hasStrangeSettings(spec, entries),
    terminating: metadata.deletionTimestamp !== undefined,
    pulled: Boolean(metadata.finalizers?.length) || Boolean(status?.conditions?.length),
    observed: status?.conditions?.some((each) => each.observedGeneration === metadata.generation) ?? false,
    applied: withoutReruns(appliedOf(status, metadata.generation), entries, annotations[INVENTORY]),
    remarks: remarksOf(status),
    failures: failuresOf(status, metadata.generation),
    replacing: replacementsIn(status),
  };
}

function hasStrangeSettings(spec: StoredWork['spec'], entries: readonly ManifestEntry[]): boolean {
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
