import type { StoredCondition } from '../../api/conditions.js';
import { groupOf } from '../../api/identity.js';
import {
  DRIFT,
  HUB,
  IGNORE_FIELDS,
  INVENTORY,
  OBJECTS,
  RECREATE,
  REPORT,
  WDS_LABEL,
  WORK_FINALIZER,
} from '../../api/marks.js';
import type { KubeObject, Metadata } from '../../api/object.js';
import type { DesiredObject, DesiredOptions } from '../../apply/action.js';
import type { Catalog } from '../../model/catalog.js';
import { idOf, nameOf, type Named } from '../../model/object-id.js';
import { parseInventory, type InventoryEntry } from '../../model/work/inventory.js';
import { manifestOf } from '../../model/work/manifest.js';
import { recordsOf, reportedOrdinals } from '../../model/work/work-records.js';
import { parseJson } from '../../util/json.js';

interface Identifier {
  group?: string;
  resource: string;
  namespace?: string;
  name: string;
}

interface ManifestConfig {
  resourceIdentifier: Identifier;
  updateStrategy?: { type?: string; serverSideApply?: { force?: boolean; ignoreFields?: unknown[] } };
  feedbackRules?: unknown[];
  conditionRules?: unknown[];
}

interface Spec {
  workload?: { manifests?: Record<string, unknown>[] };
  manifestConfigs?: ManifestConfig[];
  deleteOption?: {
    propagationPolicy?: string;
    selectivelyOrphans?: { orphaningRules?: Identifier[] };
    ttlSecondsAfterFinished?: number;
  };
  executor?: unknown;
}

export interface ManifestStatus {
  resourceMeta: Partial<Identifier> & { ordinal: number; version?: string; kind?: string };
  conditions: StoredCondition[];
}

export interface AgentReport {
  conditions?: StoredCondition[];
  resourceStatus?: { manifests?: ManifestStatus[] };
}

export interface Request {
  readonly id: string;
  readonly wish: DesiredObject;
  readonly orphan: boolean;
  /** Its status is asked for. */
  readonly reported: boolean;
}

/** A ManifestWork as a member's actor reads it: of any author, not only Bindery's. */
export interface MemberWork {
  readonly key: string;
  readonly resourceVersion: string;
  readonly metadata: Metadata;
  /** Works of one author are ordered by their objects' versions. Those of two are not. */
  readonly author: string;
  /** In the order of its manifests. */
  readonly requests: readonly Request[];
  readonly inventory: ReadonlyMap<string, InventoryEntry>;
  readonly finalized: boolean;
  readonly terminating: boolean;
  readonly orphansAll: boolean;
  /** It names an executor, whose rights Bindery cannot take on, so nothing of it is applied or removed. */
  readonly refused: boolean;
  readonly unsupported: readonly string[];
  readonly status: AgentReport;
}

const STRATEGIES = new Map<string | undefined, DesiredObject['strategy']>([
  ['CreateOnly', 'createOnly'],
  ['ReadOnly', 'readOnly'],
]);

export function parseMemberWork(object: KubeObject, catalog: Catalog | undefined): MemberWork {
  const { spec = {}, status = {} } = object as { spec?: Spec; status?: AgentReport };
  const metadata = { ...object.metadata, managedFields: undefined };
  const annotations = metadata.annotations ?? {};
  const records = recordsOf(annotations[OBJECTS]);
  const { manifestConfigs: configs = [], deleteOption, executor } = spec;
  const orphansAll = deleteOption?.propagationPolicy === 'Orphan';
  const rules =
    deleteOption?.propagationPolicy === 'SelectivelyOrphan' ? deleteOption.selectivelyOrphans?.orphaningRules : [];
  const asked = reportedOrdinals(annotations[REPORT]);
  // KubeStellar's transport does not say which, and its status add-on reports them all.
  const reportsAll = annotations[HUB] === undefined && metadata.labels?.[WDS_LABEL] !== undefined;
  const options: DesiredOptions = {
    strict: annotations[DRIFT] === 'strict',
    ignoreFields: annotations[IGNORE_FIELDS] ? [annotations[IGNORE_FIELDS]] : [],
    recreate: annotations[RECREATE] === 'true',
    kept: false,
  };
  const requests = (spec.workload?.manifests ?? []).map((content, ordinal): Request => {
    const manifest = manifestOf(content);
    const named = nameOf(content);
    const [recorded, uid, resourceVersion = ''] = records.get(manifest.hash) ?? [];
    const resource = recorded ?? catalog?.findKind(named.apiVersion, named.kind)?.resource;
    const { updateStrategy } = configs.find((config) => matches(config.resourceIdentifier, named, resource)) ?? {};
    const strategy = STRATEGIES.get(updateStrategy?.type) ?? 'update';
    const orphan =
      orphansAll || strategy === 'readOnly' || (rules ?? []).some((rule) => matches(rule, named, resource));
    const wish: DesiredObject = {
      type: 'apply',
      object: named,
      hash: manifest.hash,
      manifest: () => parseJson(manifest.text) as Record<string, unknown>,
      strategy,
      force: updateStrategy?.type !== 'ServerSideApply' || (updateStrategy.serverSideApply?.force ?? false),
      source: uid === undefined ? undefined : { uid, resourceVersion, hub: annotations[HUB] },
      options: orphan ? { ...options, kept: true } : options,
    };
    return { id: idOf(named), wish, orphan, reported: reportsAll || asked.has(ordinal) };
  });
  const unsupported = Object.entries({
    executor: executor !== undefined,
    feedbackRules: configs.some((config) => config.feedbackRules?.length),
    conditionRules: configs.some((config) => config.conditionRules?.length),
    ignoreFields: configs.some((config) => config.updateStrategy?.serverSideApply?.ignoreFields?.length),
    ttlSecondsAfterFinished: deleteOption?.ttlSecondsAfterFinished !== undefined,
  });
  return {
    key: metadata.name,
    resourceVersion: metadata.resourceVersion,
    metadata,
    author: annotations[HUB] ?? metadata.labels?.[WDS_LABEL] ?? `work ${metadata.name}`,
    requests,
    inventory: parseInventory(annotations[INVENTORY]),
    finalized: metadata.finalizers?.includes(WORK_FINALIZER) ?? false,
    terminating: metadata.deletionTimestamp !== undefined,
    orphansAll,
    refused: executor !== undefined,
    unsupported: unsupported.flatMap(([field, used]) => (used ? [field] : [])),
    status,
  };
}

/** With its resource unknown, a rule for the same name is taken to mean it: every rule makes Bindery do less. */
function matches(identifier: Identifier, object: Named, resource: string | undefined): boolean {
  const like = (pattern: string, text: string): boolean =>
    pattern.endsWith('*') ? text.startsWith(pattern.slice(0, -1)) : pattern === text;
  return (
    (identifier.group ?? '') === groupOf(object.apiVersion) &&
    identifier.resource === (resource ?? identifier.resource) &&
    like(identifier.namespace || 'default', object.namespace || 'default') &&
    like(identifier.name, object.name)
  );
}
