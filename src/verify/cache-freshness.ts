import { REMOVING } from '../api/marks.js';
import type { Metadata } from '../api/object.js';
import type { CacheReader } from '../cache/caches.js';
import { compareRevisions } from '../kube/revision.js';
import type { CompiledPolicy } from '../model/policy/compiled-policy.js';
import type { SelectedObject } from '../model/resolution.js';
import { stampOf, type Stamp } from '../model/work/stamp.js';
import type { Io, ShardLease } from '../runtime/behaviour.js';
import { Task } from '../runtime/task.js';
import type { Verifier } from './verifier.js';

/**
 * Whether a writer may act on the caches alone. It may not after a takeover or someone else's write, because the
 * other writer's caches may have been ahead: until they have caught up with that moment, each difference is confirmed.
 */
export class CacheFreshness {
  private invalidatedAt: number;
  /** Stamps that seemed newer than the claim, and that a consistent read has since shown are not. */
  private readonly overruled = new Set<string>();
  private readonly task: Task;

  private readonly lease: ShardLease;

  constructor(
    private readonly deps: { io: Io; lease: ShardLease; verifier: Verifier; caches: CacheReader<'catchUp'> },
  ) {
    this.lease = deps.lease;
    this.invalidatedAt = deps.lease.since;
    this.task = new Task(deps.io);
  }

  get error(): string | undefined {
    return this.task.error;
  }

  /** Confirmations that began under another value are void. */
  get validSince(): number {
    return this.invalidatedAt;
  }

  invalidate(): void {
    this.invalidatedAt = performance.now();
    this.overruled.clear();
    this.deps.caches.catchUp();
  }

  /** Whether another writer has changed what this one decides on. An agent's status or finalizer is no such change. */
  isForeign(before: Metadata | undefined, after: Metadata | undefined): boolean {
    if (after === undefined) return before !== undefined && before.deletionTimestamp === undefined;
    const { epoch } = stampOf(after);
    if (after.deletionTimestamp !== undefined) return before?.deletionTimestamp === undefined;
    if (epoch === this.lease.epoch) return false;
    return (
      before?.uid !== after.uid ||
      before.generation !== after.generation ||
      stampOf(before).epoch !== epoch ||
      before.annotations?.[REMOVING] !== after.annotations?.[REMOVING]
    );
  }

  isFresh(asOf: number): boolean {
    return asOf > this.invalidatedAt;
  }

  /** Whether the entry may replace the version that is stored, without a consistent read. */
  covers(entry: SelectedObject, storedVersion: string | undefined): boolean {
    const forward = !storedVersion || compareRevisions(entry.object.resourceVersion, storedVersion) >= 0;
    return forward && this.isFresh(entry.asOf);
  }

  /** False while the stored object may come from a newer policy than the cache has. It then finds out. */
  mayOverwrite(stored: Stamp, policy: CompiledPolicy): boolean {
    if (this.lease.meet(stored.epoch)) return false;
    const behind = stored.uid === '' || (stored.uid === policy.uid && stored.generation <= policy.generation);
    const question = `${stored.uid}/${stored.generation} ${policy.version}`;
    if (behind || this.overruled.has(question)) return true;
    if (this.task.free) {
      const { validSince } = this;
      this.task.run(
        this.deps.verifier.confirm((facts) => facts.policy(policy.name)),
        ({ result, error }) => {
          if (result !== 'unknown' && result.version === policy.version) {
            if (validSince === this.validSince) this.overruled.add(question);
          } else {
            this.task.backOff(error);
          }
        },
      );
    }
    return false;
  }

  stamp(policy: CompiledPolicy, stored: Stamp | undefined): Stamp {
    const { uid, generation } = policy.uid === '' && stored ? stored : policy;
    return { uid, generation, epoch: this.lease.epoch };
  }
}
