import { describe } from '../../api/identity.js';
import type { Caches } from '../../cache/caches.js';
import type { FleetFacts } from '../../model/facts.js';
import type { DeliveryGate, Destination, Hold } from '../../model/gates.js';
import { holdUntilRecorded, isData } from '../../model/left-data.js';
import { isWithdrawn, mayLeave, recordOf } from '../../model/rollout/state.js';
import { wakeKey } from '../../model/wake-keys.js';
import type { ManifestEntry } from '../../model/work/work.js';
import { whyFrozen } from '../../stages/rollout/view.js';

const GATE = 'rollout';

/**
 * A staged policy takes an object off one of its clusters only once its PolicyState says so. A cluster that it no longer
 * selects needs no stage, and a policy that is being deleted names no strategy.
 */
export function removalGate(caches: Caches): DeliveryGate {
  const isLeftAsData = (entry: ManifestEntry, { policy, cluster }: Destination): boolean =>
    isWithdrawn(caches, policy, entry.ref.key, cluster) && isData(entry, caches.profiles);

  const holdUntilLast = (entry: ManifestEntry, from: Destination, facts: FleetFacts): Hold | undefined => {
    const { cluster } = from;
    // The edit that deselects an object may come just after the one that adds the annotation.
    const policy = facts.policy(from.policy.name);
    if (policy !== 'unknown' && policy.strategies.rollout.length === 0) return undefined;
    const hold = { gate: GATE, wakeOn: [wakeKey.rollout(from.policy.name), wakeKey.mailbox(cluster)] };
    if (policy === 'unknown' || caches.rollouts.strategyOf(policy) === 'unknown') return { ...hold, state: 'checking' };
    if (whyFrozen(caches, policy) !== undefined)
      return { ...hold, state: 'failed', message: 'Nothing is removed until its RolloutStrategy can be used.' };
    if (facts.placementOf(policy, cluster) === 'no') return undefined;
    const state = facts.stateOf?.(policy) ?? 'unknown';
    if (state === 'unknown') return { ...hold, state: 'checking' };
    // What used the object must have been replaced on this cluster, and not only on the others.
    const held = caches.revisions?.holds(policy.name, cluster);
    const isDue = state !== 'absent' && mayLeave(state, entry.ref.key, cluster);
    if (isDue && typeof held === 'object' && held.decision === recordOf(state.rollout, cluster)?.decision)
      return undefined;
    return { ...hold, state: 'waiting', message: `${describe(entry.ref)} is removed when the rollout is complete.` };
  };

  return {
    leavesInPlace: isLeftAsData,
    holdRemoval: (entry, from, cause, facts = caches) => {
      if (cause !== 'unwanted') return undefined;
      const hold = holdUntilLast(entry, from, facts);
      return hold ?? (isLeftAsData(entry, from) ? holdUntilRecorded(caches, GATE, entry, from) : undefined);
    },
  };
}
