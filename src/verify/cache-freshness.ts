import { REMOVING } from '../api/marks.js';
import type { Metadata } from '../api/object.js';
import type { Claim } from '../model/policy/compiled-policy.js';
import type { Entry } from '../stages/select/selection.js';
import type { Hub } from '../cache/caches.js';
import { compareRevisions } from '../kube/revision.js';
import type { Io, Tenure } from '../runtime/behaviour.js';
import { Lane } from '../runtime/task.js';
import { confirm } from './confirm.js';
import { stampOf, type Stamp } from '../model/work/stamp.js';

/**
 * Whether a writer may act on the caches alone. It may not after a takeover or someone else's write, because the
 * other writer's caches may have been ahead: until they have caught up with that moment, each difference is confirmed.
 */
export class Trust {
  private doubtedAt: number;
  /** Stamps that seemed newer than the claim, and that a consistent read has since shown are not. */
  private readonly overruled = new Set<string>();
  private readonly lane: Lane;

  constructor(
    private readonly hub: Hub,
    private readonly tenure: Tenure,
    io: Io,
  ) {
    this.doubtedAt = tenure.since;
    this.lane = new Lane(io);
  }

  get error(): string | undefined {
    return this.lane.error;
  }

  /** Confirmations that began under another value are void. */
  get era(): number {
    return this.doubtedAt;
  }

  doubt(): void {
    this.doubtedAt = performance.now();
    this.overruled.clear();
    this.hub.catchUp();
  }

  /** Whether another writer has changed what this one decides on. An agent's status or finalizer is no such change. */
  isForeign(before: Metadata | undefined, after: Metadata | undefined): boolean {
    if (after === undefined) return before !== undefined && before.deletionTimestamp === undefined;
    const { epoch } = stampOf(after);
    if (after.deletionTimestamp !== undefined) return before?.deletionTimestamp === undefined;
    if (epoch === this.tenure.epoch) return false;
    return (
      before?.uid !== after.uid ||
      before.generation !== after.generation ||
      stampOf(before).epoch !== epoch ||
      before.annotations?.[REMOVING] !== after.annotations?.[REMOVING]
    );
  }

  isFresh(asOf: number): boolean {
    return asOf > this.doubtedAt;
  }

  /** Whether the entry may replace the version that is stored, without a consistent read. */
  covers(entry: Entry, storedVersion: string | undefined): boolean {
    const forward = !storedVersion || compareRevisions(entry.object.resourceVersion, storedVersion) >= 0;
    return forward && this.isFresh(entry.asOf);
  }

  /** False while the stored object may come from a newer policy than the cache has. It then finds out. */
  mayOverwrite(stored: Stamp, claim: Claim): boolean {
    if (this.tenure.meet(stored.epoch)) return false;
    const behind = stored.uid === '' || (stored.uid === claim.uid && stored.generation <= claim.generation);
    const question = `${stored.uid}/${stored.generation} ${claim.version}`;
    if (behind || this.overruled.has(question)) return true;
    if (this.lane.free) {
      const { era } = this;
      this.lane.run(
        confirm(this.hub, (facts) => facts.claim(claim.name)),
        ({ result, error }) => {
          if (result !== 'unknown' && result.version === claim.version) {
            if (era === this.era) this.overruled.add(question);
          } else {
            this.lane.backOff(error);
          }
        },
      );
    }
    return false;
  }

  stamp(claim: Claim, stored: Stamp | undefined): Stamp {
    const { uid, generation } = claim.uid === '' && stored ? stored : claim;
    return { uid, generation, epoch: this.tenure.epoch };
  }
}
