import { WDS_LABEL } from '../api/marks.js';
import { WORK_STATUSES } from '../api/well-known.js';
import type { KubeClient } from '../kube/client.js';
import { compareRevisions } from '../kube/revision.js';
import { labelledShard } from '../model/shard.js';
import { parseWorkStatus, type WorkStatus } from '../model/status/work-status.js';
import { SetMap } from '../util/collections.js';
import { ShardedCache } from './sharded-cache.js';

/** The WorkStatuses in the ITS, whoever wrote them. Without status return, the first restore gate starts its watch. */
export class WorkStatusCache extends ShardedCache<WorkStatus> {
  private readonly byCluster = new SetMap<string, WorkStatus>();
  private readonly byObject = new SetMap<string, WorkStatus>();
  /** Those that agents wrote with a shard label, by the object's key. */
  private readonly labelledByAgents = new SetMap<string, WorkStatus>();
  private readonly ownById = new SetMap<string, WorkStatus>();
  private readonly ownByCluster = new SetMap<string, WorkStatus>();

  constructor(
    client: KubeClient,
    private readonly wdsName: string,
  ) {
    super({ client, type: WORK_STATUSES, slim: parseWorkStatus });
  }

  /** This WDS's, in one mailbox. */
  inCluster(cluster: string): ReadonlySet<WorkStatus> {
    return this.byCluster.get(cluster);
  }

  /** If there are several, as after a member has changed agents, the one written last. */
  reportFor(objectKey: string, cluster: string): WorkStatus | undefined {
    let latest: WorkStatus | undefined;
    for (const report of this.byObject.get(`${cluster}/${objectKey}`)) {
      if (latest === undefined || isPreferred(report, latest)) latest = report;
    }
    return latest;
  }

  /** Those that Bindery wrote in a mailbox, of one object or of all. */
  own(cluster: string, id?: string): ReadonlySet<WorkStatus> {
    return id === undefined ? this.ownByCluster.get(cluster) : this.ownById.get(`${cluster}/${id}`);
  }

  labelledByAgentsFor(objectKey: string): ReadonlySet<WorkStatus> {
    return this.labelledByAgents.get(objectKey);
  }

  get hasLabelledByAgents(): boolean {
    return this.labelledByAgents.size > 0;
  }

  isOfThisWds({ metadata }: WorkStatus): boolean {
    return (metadata.labels?.[WDS_LABEL] ?? this.wdsName) === this.wdsName;
  }

  protected override reindex(before: WorkStatus | undefined, after: WorkStatus | undefined): void {
    if (before) this.index(before, 'delete');
    if (after) this.index(after, 'add');
  }

  private index(report: WorkStatus, change: 'add' | 'delete'): void {
    const { cluster, ref: subject, id, observation } = report;
    if (this.isOfThisWds(report)) {
      this.byObject[change](`${cluster}/${subject.key}`, report);
      this.byCluster[change](cluster, report);
      if (!observation && labelledShard(report.metadata) !== undefined)
        this.labelledByAgents[change](subject.key, report);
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
