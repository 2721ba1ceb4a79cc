import { SHARD_LABEL, SUPERSEDED } from '../../api/marks.js';
import { WORK_STATUSES } from '../../api/well-known.js';
import type { CacheReader } from '../../cache/caches.js';
import { writeThrough } from '../../cache/write-through.js';
import { LabelQueue } from '../../controllers/label-queue.js';
import type { Services } from '../../controllers/services.js';
import { matchDelivery, type CompiledPolicy } from '../../model/policy/compiled-policy.js';
import { labelledShard, policyShard } from '../../model/shard.js';
import { lastObserved } from '../../model/status/currency.js';
import type { WorkStatus } from '../../model/status/work-status.js';
import { entryIn } from '../../model/work/packing.js';
import type { ActorContext, Behaviour, Inspection } from '../../runtime/behaviour.js';
import { askersOf } from './placement.js';
import type { RequestCaches } from './status-request.js';

export type ReportMessage =
  /** The key is that of a WorkStatus. */
  { readonly type: 'reportHidden'; readonly key: string } | { readonly type: 'shardsListed' };

type LabelerCaches = RequestCaches & CacheReader<'works' | 'workStatuses' | 'partition'>;

/**
 * Whether this replica must take the shard label off a WorkStatus, since it hides it from a policy that asks for it, or
 * that judges health by it. An agent copies the label from one work and never changes it, although the object may move
 * or be shared. A direct member's actor keeps the labels of its own WorkStatuses right.
 */
export function isHidden(caches: LabelerCaches, { metadata, observation, ref, cluster, status }: WorkStatus): boolean {
  const shard = labelledShard(metadata);
  if (observation || shard === undefined || !caches.partition.owns(shard) || !caches.works.shards.has(shard))
    return false;
  const deliversIt = (policy: CompiledPolicy): boolean =>
    policyShard(policy.name) !== shard && matchDelivery(policy, ref, cluster, caches) === 'yes';
  if (status !== undefined && [...caches.policiesFor(ref)].some(deliversIt)) return true;
  return askersOf(caches, ref).some((name) => policyShard(name) !== shard);
}

/** Every replica watches a WorkStatus that has no shard label. */
export class ReportLabeler implements Behaviour<ReportMessage> {
  private readonly queue: LabelQueue;

  constructor(private readonly deps: ActorContext & Pick<Services, 'its'> & { readonly caches: LabelerCaches }) {
    this.queue = new LabelQueue(deps.io);
    this.receive({ type: 'shardsListed' });
  }

  receive(message: ReportMessage): void {
    if (message.type === 'reportHidden') this.queue.add(message.key);
    else for (const key of this.deps.caches.workStatuses.items.keys()) this.queue.add(key);
  }

  reconcile(): void {
    const { caches, its } = this.deps;
    const { workStatuses } = caches;
    for (const key of this.queue.take()) {
      const report = workStatuses.items.get(key);
      if (report === undefined || !workStatuses.isOfThisWds(report) || !isHidden(caches, report)) {
        this.queue.forget(key);
        continue;
      }
      const { metadata, resourceVersion } = report;
      const annotations = { [SUPERSEDED]: this.recordFor(report) };
      const patch = { metadata: { resourceVersion, labels: { [SHARD_LABEL]: null }, annotations } };
      const sent = its.mergePatch(WORK_STATUSES, metadata, patch);
      this.queue.write(key, writeThrough(workStatuses, metadata, report, sent), resourceVersion);
    }
  }

  inspect(): Inspection {
    return this.queue.inspect();
  }

  /** Which content the status is about. Only this replica has the work that tells, and that is about to let go. */
  private recordFor(report: WorkStatus): string | undefined {
    const { ref, cluster, metadata } = report;
    const carriers = this.deps.caches.works.carriers(ref.key, cluster);
    const work = carriers.find(({ binding }) => policyShard(binding) === labelledShard(metadata));
    const entry = work && entryIn(work, ref.key);
    const record = work && entry && lastObserved(report, { work, entry });
    return record && JSON.stringify(record);
  }
}
