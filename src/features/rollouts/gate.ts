import { describe } from '../../api/identity.js';
import type { Caches } from '../../cache/caches.js';
import type { FleetFacts } from '../../model/facts.js';
import type { DeliveryGate, Destination, Hold } from '../../model/gates.js';
import { holdUntilRecorded } from '../../model/left-data.js';
import { mayLeave, recordOf } from '../../model/rollout/state.js';
import { wakeKey } from '../../model/wake-keys.js';
import type { ManifestEntry } from '../../model/work/work.js';
import { whyFrozen } from '../../stages/rollout/view.js';
import { LeftInPlace } from './left-in-place.js';

const GATE = 'rollout';

/**
 * A staged policy takes an object off one of its clusters only once its PolicyState says so. A cluster that it no longer
 * selects needs no stage, and a policy that is being deleted names no strategy.
 */
export function removalGate(caches: Caches): DeliveryGate {
  const left = new LeftInPlace(caches);

  const holdForRules = (user: ManifestEntry, from: Destination): Hold | undefined => {
    const refs = left.neededBy(user, from).flatMap(({ ref, orphan }) => (orphan ? [] : ref));
    if (refs.length === 0) return undefined;
    const message = `${describe(user.ref)} is to stay, so it waits until what it refers to is marked to stay too.`;
    const awaitsRules = refs.map(({ key }) => key);
    return { gate: GATE, state: 'waiting', message, awaitsRules, wakeOn: refs.map(wakeKey.object) };
  };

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
    leavesInPlace: (entry, from) => left.has(entry, from),
    holdRemoval: (entry, from, cause, facts = caches) => {
      if (cause !== 'unwanted') return undefined;
      const hold = holdUntilLast(entry, from, facts) ?? holdForRules(entry, from);
      return hold ?? (left.has(entry, from) ? holdUntilRecorded(caches, GATE, entry, from) : undefined);
    },
  };
}
