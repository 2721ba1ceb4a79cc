import { isDeepStrictEqual } from 'node:util';
import { DRIFT, IGNORE_FIELDS, INVENTORY, RECREATE, WDS_LABEL, WORK_FINALIZER } from '../../api/marks.js';
import type { KubeObject, Metadata } from '../../api/object.js';
import { sameAction, type DesiredObject, type DesiredOptions } from '../../apply/action.js';
import type { Catalog } from '../../model/catalog.js';
import { idOf } from '../../model/object-id.js';
import { decodeWorkManifests, manifestsOf, matchWithWildcards } from '../../model/work/decode.js';
import { hubOf } from '../../model/work/hub-mark.js';
import { parseInventory, type Inventory } from '../../model/work/inventory.js';
import type { Manifest } from '../../model/work/manifest.js';
import { partIn, type Part } from '../../model/work/packed.js';
import { renderedAt } from '../../model/work/patch-record.js';
import { decisionOf } from '../../model/work/rollout-mark.js';
import type { AgentStatus, ManifestWork } from '../../model/work/wire.js';
import { parseJson } from '../../util/json.js';

/** What one manifest of a work asks of the member. */
export interface ObjectRequest {
  readonly id: string;
  readonly desired: DesiredObject;
  readonly orphan: boolean;
  /** Its status is asked for. */
  readonly reported: boolean;
  /** Orders the manifests that were made from one version of the object. */
  readonly renderedAt: number;
  /** The rollout's decision that it was made for, if it is from a revision. */
  readonly decision?: number | undefined;
  /** Set if the manifest is a stub. Only the `WorkIndex` can then give the object. */
  readonly packed?: Manifest | undefined;
}

/** A ManifestWork as a member's actor reads it: of any author, not only Bindery's. */
export interface MemberWork {
  readonly key: string;
  readonly resourceVersion: string;
  readonly metadata: Metadata;
  /** The versions of objects can be compared only between works of the same author. */
  readonly author: string;
  /** In the order of its manifests. */
  readonly requests: readonly ObjectRequest[];
  /** Set if it only holds a part of a packed object. It then has no requests. */
  readonly part?: Part | undefined;
  readonly inventory: Inventory;
  /** It has the finalizer that keeps it until its inventory is empty. */
  readonly finalized: boolean;
  readonly terminating: boolean;
  readonly orphansAll: boolean;
  /** It names an executor, whose rights Bindery cannot take on, so nothing of it is applied or removed. */
  readonly refused: boolean;
  readonly unsupported: readonly string[];
  readonly status: AgentStatus;
}

export function parseMemberWork(object: KubeObject, catalog: Catalog): MemberWork {
  const { spec = {}, status = {} }: ManifestWork = object;
  const metadata = { ...object.metadata, managedFields: undefined };
  const annotations = metadata.annotations ?? {};
  const { manifestConfigs: configs = [], deleteOption, executor } = spec;
  const orphansAll = deleteOption?.propagationPolicy === 'Orphan';
  const orphansByRule = deleteOption?.propagationPolicy === 'SelectivelyOrphan';
  // KubeStellar's transport does not say which objects to report on, and its status add-on reports them all.
  const reportsAll = hubOf(annotations) === undefined && metadata.labels?.[WDS_LABEL] !== undefined;
  const options: DesiredOptions = {
    strict: annotations[DRIFT] === 'strict',
    ignoreFields: annotations[IGNORE_FIELDS] ? [annotations[IGNORE_FIELDS]] : [],
    recreate: annotations[RECREATE] === 'true',
    kept: false,
  };
  const part = partIn(manifestsOf(object));
  const requests = (part ? [] : decodeWorkManifests(object, catalog, matchWithWildcards)).map(
    (decoded): ObjectRequest => {
      const { manifest, uid, resourceVersion } = decoded;
      const { type, serverSideApply } = decoded.configs[0]?.updateStrategy ?? {};
      const strategy = type === 'CreateOnly' ? 'createOnly' : type === 'ReadOnly' ? 'readOnly' : 'update';
      const orphan = orphansAll || strategy === 'readOnly' || (orphansByRule && decoded.hasOrphaningRule);
      const desired: DesiredObject = {
        type: 'apply',
        object: decoded.object,
        hash: manifest.hash,
        manifest: () => parseJson(manifest.text) as Record<string, unknown>,
        strategy,
        force: type !== 'ServerSideApply' || (serverSideApply?.force ?? false),
        source: uid === undefined ? undefined : { uid, resourceVersion, hub: hubOf(annotations) },
        options: orphan ? { ...options, kept: true } : options,
      };
      const packed = manifest.packed && manifest;
      const reported = reportsAll || decoded.reported;
      const [id, decision] = [idOf(decoded.object), decisionOf(decoded)];
      return { id, desired, orphan, reported, renderedAt: renderedAt(decoded), decision, packed };
    },
  );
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
    author: hubOf(annotations) ?? metadata.labels?.[WDS_LABEL] ?? `work ${metadata.name}`,
    requests,
    part,
    inventory: parseInventory(annotations[INVENTORY]),
    finalized: metadata.finalizers?.includes(WORK_FINALIZER) ?? false,
    terminating: metadata.deletionTimestamp !== undefined,
    orphansAll,
    refused: executor !== undefined,
    unsupported: unsupported.flatMap(([field, used]) => (used ? [field] : [])),
    status,
  };
}

/** If so, nothing that is decided about its objects can differ. Its requests also depend on the types that are known. */
export function differsOnlyInStatus(before: MemberWork | undefined, after: MemberWork | undefined): boolean {
  if (!before || !after || before.metadata.generation !== after.metadata.generation) return false;
  return (
    isDeepStrictEqual({ ...before.metadata, resourceVersion: after.resourceVersion }, after.metadata) &&
    before.requests.every(({ desired }, ordinal) => sameAction(desired, after.requests[ordinal]?.desired))
  );
}
