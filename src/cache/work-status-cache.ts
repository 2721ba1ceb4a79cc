import { apiVersionOf, refTo, type ObjectRef } from '../api/identity.js';
import { OBSERVED, WDS_LABEL } from '../api/marks.js';
import type { KubeObject, Metadata } from '../api/object.js';
import { WORK_STATUSES } from '../api/well-known.js';
import type { KubeClient } from '../kube/client.js';
import { compareRevisions } from '../kube/revision.js';
import { idOf } from '../model/object-id.js';
import { SetMap } from '../util/collections.js';
import { isRecord } from '../util/json.js';
import { OnDemandCache } from './on-demand-cache.js';

export interface SourceRef {
  group: string;
  version: string;
  resource: string;
  kind: string;
  namespace: string;
  name: string;
}

/** What a direct member's copy was when its status was read. */
export interface Observation {
  /** Of the manifest that was applied last. */
  readonly hash: string;
  /** The member's own. */
  readonly generation: number;
  /** Of the hub object, for a copy that stands for no other of that name. */
  readonly uid: string | undefined;
}

/** A WorkStatus. */
export interface WorkStatus {
  readonly key: string;
  readonly resourceVersion: string;
  readonly metadata: Metadata;
  readonly cluster: string;
  readonly subject: ObjectRef;
  /** The subject as a member's actor knows it. */
  readonly id: string;
  readonly status: Record<string, unknown> | undefined;
  readonly updatedAt: Date;
  /** `performance.now()` when this replica learned of it. */
  readonly heardAt: number;
  /** Only those that Bindery wrote have one. */
  readonly observation: Observation | undefined;
}

export function observationText({ uid, hash, generation }: Observation): string {
  return [generation, hash, uid].join(' ').trimEnd();
}

/** Every WorkStatus in the ITS, whoever wrote it. With transport alone, the first restore gate is their first use. */
export class WorkStatusCache extends OnDemandCache<WorkStatus> {
  private readonly byCluster = new SetMap<string, WorkStatus>();
  private readonly bySubject = new SetMap<string, WorkStatus>();
  private readonly ownById = new SetMap<string, WorkStatus>();
  private readonly ownByCluster = new SetMap<string, WorkStatus>();

  constructor(
    client: KubeClient,
    private readonly wdsName: string,
  ) {
    super({ client, type: WORK_STATUSES, slim: parseReport });
  }

  /** This WDS's, in one mailbox. */
  on(cluster: string): ReadonlySet<WorkStatus> {
    return this.byCluster.get(cluster);
  }

  /** If there are several, as after a member has changed agents, the one written last. */
  reportFor(objectKey: string, cluster: string): WorkStatus | undefined {
    let latest: WorkStatus | undefined;
    for (const report of this.bySubject.get(`${cluster}/${objectKey}`)) {
      if (latest === undefined || isPreferred(report, latest)) latest = report;
    }
    return latest;
  }

  /** Those that Bindery wrote in a mailbox, of one object or of all. */
  own(cluster: string, id?: string): ReadonlySet<WorkStatus> {
    return id === undefined ? this.ownByCluster.get(cluster) : this.ownById.get(`${cluster}/${id}`);
  }

  isOfThisWds({ metadata }: WorkStatus): boolean {
    return (metadata.labels?.[WDS_LABEL] ?? this.wdsName) === this.wdsName;
  }

  protected override reindex(before: WorkStatus | undefined, after: WorkStatus | undefined): void {
    if (before) this.file(before, 'delete');
    if (after) this.file(after, 'add');
  }

  private file(report: WorkStatus, change: 'add' | 'delete'): void {
    const { cluster, subject, id, observation } = report;
    if (this.isOfThisWds(report)) {
      this.bySubject[change](`${cluster}/${subject.key}`, report);
      this.byCluster[change](cluster, report);
    }
    if (observation === undefined) return;
    this.ownById[change](`${cluster}/${id}`, report);
    this.ownByCluster[change](cluster, report);
  }
}

function isPreferred(a: WorkStatus, b: WorkStatus): boolean {
  // A WorkStatus is born without a status, and must not hide the one that it replaces.
  if ((a.status === undefined) !== (b.status === undefined)) return b.status === undefined;
  return compareRevisions(a.resourceVersion, b.resourceVersion) > 0;
}

function parseReport(object: KubeObject): WorkStatus {
  const { sourceRef } = (object.spec ?? {}) as { sourceRef?: Partial<SourceRef> };
  const { group = '', version = '', resource = '', kind = '', namespace = '', name = '' } = sourceRef ?? {};
  const { managedFields = [], ...metadata } = object.metadata;
  const [generation, hash = '', uid] = metadata.annotations?.[OBSERVED]?.split(' ') ?? [];
  const times = managedFields.flatMap(({ subresource, time }) => (subresource === 'status' && time ? [time] : []));
  return {
    key: `${metadata.namespace}/${metadata.name}`,
    resourceVersion: metadata.resourceVersion,
    metadata,
    cluster: metadata.namespace ?? '',
    subject: refTo({ group, resource }, namespace, name),
    id: idOf({ apiVersion: apiVersionOf({ group, version }), kind, namespace, name }),
    status: isRecord(object.status) ? object.status : undefined,
    updatedAt: new Date(times.sort().at(-1) ?? metadata.creationTimestamp ?? 0),
    heardAt: performance.now(),
    observation: generation === undefined ? undefined : { uid, hash, generation: Number(generation) || 0 },
  };
}
