import { REMOVING } from '../api/marks.js';
import type { Metadata } from '../api/object.js';
import type { CacheReader } from '../cache/caches.js';
import { compareRevisions } from '../kube/revision.js';
import type { FleetFacts } from '../model/facts.js';
import type { CompiledPolicy } from '../model/policy/compiled-policy.js';
import type { SelectedObject } from '../model/resolution.js';
import { stampOf, type Stamp } from '../model/work/stamp.js';
import type { ShardContext } from '../runtime/behaviour.js';
import { Confirmations } from './confirmations.js';
import type { Verifier } from './verifier.js';

interface FreshnessDependencies extends Pick<ShardContext, 'io' | 'lease'> {
  readonly verifier: Pick<Verifier, 'confirm'>;
  readonly caches: CacheReader<'catchUp'>;
}

/**
 * Whether a writer may act on the caches alone. Suppose that replica A sees version 2 of an object and writes it, and
 * replica B takes over with a cache that still has version 1. B would see a difference and write version 1 back. So
 * after a takeover or another's write, each difference is confirmed until the caches have caught up with that moment.
 */
export class CacheFreshness {
  /** Confirmations that began under another value are void. */
  validSince: number;
  /** Confirms that a cached policy is the latest, although a stored stamp seems to come from a newer one. */
  private readonly latestPolicies: Confirmations<string, CompiledPolicy>;

  constructor(private readonly deps: FreshnessDependencies) {
    this.validSince = deps.lease.since;
    this.latestPolicies = new Confirmations(deps.io, {
      read: async (policies) => {
        const answers = await deps.verifier.confirm((facts) => policies.map((policy) => isLatest(policy, facts)));
        if (answers.result.every(Boolean)) this.latestPolicies.recover();
        return answers;
      },
    });
  }

  get error(): string | undefined {
    return this.latestPolicies.error;
  }

  invalidate(): void {
    this.validSince = performance.now();
    this.latestPolicies.revokeAll();
    this.deps.caches.catchUp();
  }

  /** Whether another writer has changed what this one decides on. An agent's status or finalizer is no such change. */
  isForeign(before: Metadata | undefined, after: Metadata | undefined): boolean {
    if (after === undefined) return before !== undefined && before.deletionTimestamp === undefined;
    const { epoch } = stampOf(after);
    if (after.deletionTimestamp !== undefined) return before?.deletionTimestamp === undefined;
    if (epoch === this.deps.lease.epoch) return false;
    return (
      before?.uid !== after.uid ||
      before.generation !== after.generation ||
      stampOf(before).epoch !== epoch ||
      before.annotations?.[REMOVING] !== after.annotations?.[REMOVING]
    );
  }

  isFresh(asOf: number): boolean {
    return asOf > this.validSince;
  }

  /** Whether the entry may replace the version that is stored, without a consistent read. */
  covers(entry: SelectedObject, storedVersion: string | undefined): boolean {
    const forward = !storedVersion || compareRevisions(entry.object.resourceVersion, storedVersion) >= 0;
    return forward && this.isFresh(entry.asOf);
  }

  /** False while the stored object may come from a newer policy than the cache has. It then starts a read. */
  mayOverwrite(stored: Stamp, policy: CompiledPolicy): boolean {
    if (this.deps.lease.meet(stored.epoch)) return false;
    const behind = stored.uid === '' || (stored.uid === policy.uid && stored.generation <= policy.generation);
    const key = `${stored.uid}/${stored.generation} ${policy.version}`;
    if (behind || this.latestPolicies.isConfirmed(key)) return true;
    if (this.latestPolicies.idle) {
      this.latestPolicies.ask(key, policy);
      this.latestPolicies.reconcile();
    }
    return false;
  }

  stamp(policy: CompiledPolicy, stored: Stamp | undefined): Stamp {
    const { uid, generation } = policy.uid === '' && stored ? stored : policy;
    return { uid, generation, epoch: this.deps.lease.epoch };
  }
}

/** Whether the facts show the policy at the very version that was compiled. */
export function isLatest(policy: CompiledPolicy, facts: Pick<FleetFacts, 'policy'>): boolean {
  const found = facts.policy(policy.name);
  return found !== 'unknown' && found.version === policy.version;
}
