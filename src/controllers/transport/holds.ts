import { CLUSTERS } from '../../api/well-known.js';
import { writeThrough } from '../../cache/write-through.js';
import type { Hold } from '../../model/gates.js';
import type { Wait } from '../../model/wait.js';
import { wakeKey } from '../../model/wake-keys.js';
import type { Requeue } from '../../runtime/requeue.js';
import { Task } from '../../runtime/task.js';
import type { Plan } from '../../stages/pack/plan.js';
import type { TransportDependencies } from './dependencies.js';

const MOST_SHOWN = 3;

/** Remembers what the plans of one mailbox hold back, and has it planned again when one of its wake keys changes. */
export class Holds {
  /** By work: each reason why it keeps entries that it does not need. A gate's name comes with its hold. */
  readonly removals = new Map<string, Map<string, Hold | undefined>>();
  /** The additions and updates that gates hold back, by the object's key. */
  readonly changes = new Map<string, Hold>();
  private readonly annotators: Record<keyof Plan['holds'], { readonly task: Task; failed?: string }>;

  constructor(
    private readonly deps: TransportDependencies,
    private readonly cluster: string,
    private readonly requeue: Requeue,
    onRecorded: () => void,
  ) {
    const annotator = (): { task: Task } => ({ task: new Task(deps.io, onRecorded) });
    this.annotators = { removals: annotator(), changes: annotator() };
  }

  /** Why a removal's record could not be stored. */
  get problem(): string | undefined {
    const { task, failed } = this.annotators.removals;
    return this.removals.size > 0 && task.error !== undefined ? `${failed} ${task.error}` : undefined;
  }

  /** True while something is held, and it cannot be said yet why. */
  get checking(): boolean {
    const holds = [...this.ofChanges(), ...this.ofRemovals()];
    return this.keepsFor('listing') || holds.some(({ state }) => state === 'checking');
  }

  ofRemovals(): Hold[] {
    return [...this.removals.values()].flatMap((reasons) => [...reasons.values()].flatMap((hold) => hold ?? []));
  }

  keepsFor(reason: 'handover' | 'orphaning' | 'listing'): boolean {
    return [...this.removals.values()].some((reasons) => reasons.has(reason));
  }

  /** Failures come first, and the order is one that a restart repeats. */
  waits(): Wait[] {
    const shown = this.waitsOf(this.ofChanges())
      .sort((a, b) => Number(b.failed) - Number(a.failed) || (a.message < b.message ? -1 : 1))
      .slice(0, MOST_SHOWN);
    const ofRemovals = this.ofRemovals().filter(({ state, message }) => state !== 'paused' || message !== undefined);
    return [...shown, ...this.waitsOf(ofRemovals.filter(({ isRemark }) => !isRemark))];
  }

  /** One at most, and the same after a restart. */
  remarks(): Wait[] {
    const remarks = this.waitsOf(this.ofRemovals().filter(({ isRemark }) => isRemark));
    return remarks.sort((a, b) => (a.message < b.message ? -1 : 1)).slice(0, 1);
  }

  update({ removals, changes }: Plan['holds']): void {
    for (const [work, entries] of removals) {
      const reasons = new Map<string, Hold | undefined>();
      for (const kept of entries) {
        const hold = 'hold' in kept ? kept.hold : undefined;
        reasons.set(hold?.gate ?? (kept.action === 'keep' ? kept.reason : 'orphaning'), hold);
        this.requeue.on(kept.wakeOn);
        this.annotateCluster('removals', kept.action === 'recordContainers' ? kept.record : hold?.record);
      }
      if (reasons.size > 0) this.removals.set(work, reasons);
      else this.removals.delete(work);
    }
    for (const [key, hold] of changes) {
      this.changes.delete(key);
      if (hold === 'allowed') continue;
      this.changes.set(key, hold);
      // Another policy's work may take the object to the cluster meanwhile.
      this.requeue.on([...hold.wakeOn, wakeKey.object({ key })]);
      this.annotateCluster('changes', hold.record);
    }
  }

  /** A hold whose record cannot be stored counts as failed. */
  private ofChanges(): Hold[] {
    const { error } = this.annotators.changes.task;
    return [...this.changes.values()].map((hold) => {
      if (hold.record === undefined || error === undefined) return hold;
      return { ...hold, state: 'failed', message: `${hold.record.failed} ${error}` };
    });
  }

  /** The record was computed in this turn from the cached ManagedCluster, so the patch is conditional on that version. */
  private annotateCluster(purpose: keyof Plan['holds'], record: Hold['record']): void {
    const { caches, its, io } = this.deps;
    const annotator = this.annotators[purpose];
    if (record === undefined || !annotator.task.free) return;
    const cluster = caches.cluster(this.cluster);
    if (typeof cluster === 'string') return;
    const metadata = { resourceVersion: cluster.resourceVersion, annotations: record.annotations };
    const write = writeThrough(caches.clusters, cluster, cluster, its.mergePatch(CLUSTERS, cluster, { metadata }));
    annotator.failed = record.failed;
    annotator.task.run(write, () => io.note(record.done));
  }

  /** What the policy's status shows of these holds: each message once. */
  private waitsOf(holds: readonly Hold[]): Wait[] {
    const shown = holds.filter(({ state }) => state !== 'checking');
    const states = new Map(shown.map(({ message = '', state }) => [message, state]));
    return [...states].map(([message, state]) => ({ cluster: this.cluster, message, failed: state === 'failed' }));
  }
}
