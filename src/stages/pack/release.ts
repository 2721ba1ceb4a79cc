import type { ObjectRef } from '../../api/identity.js';
import { compareRevisions } from '../../kube/revision.js';
import type { FleetFacts } from '../../model/facts.js';
import type { CompiledPolicy } from '../../model/policy/compiled-policy.js';
import { both, either, type Verdict } from '../../model/policy/verdict.js';
import { isWithdrawn } from '../../model/rollout/state.js';
import { markOf } from '../../model/work/names.js';
import { entryIn } from '../../model/work/packing.js';
import { renderedAt } from '../../model/work/patch-record.js';
import { isOfTarget } from '../../model/work/rollout-mark.js';
import { isApplied, type ManifestEntry, type Work } from '../../model/work/work.js';

/** Who is responsible for an object on a cluster if one work stops carrying it. */
export type Release =
  | { readonly state: 'unwanted' }
  /** Another work carries it already. */
  | { readonly state: 'takenOver'; readonly by: Work }
  /** These policies want it on the cluster, and no other work has taken it over yet. */
  | { readonly state: 'wanted'; readonly by: readonly string[] }
  | { readonly state: 'undecided' };

/** Whether the policy places this object on this cluster, because it selects it or as a dependency. */
export function isWanted(policy: CompiledPolicy, ref: ObjectRef, cluster: string, facts: FleetFacts): Verdict {
  const placement = facts.placementOf(policy, cluster);
  if (placement === 'no') return 'no';
  const { verdict } = policy.matchObject(ref, facts);
  const isSettled = verdict === 'yes' || policy.dependencies === undefined;
  return both(placement, isSettled ? verdict : either(verdict, facts.follows(policy, ref, cluster)));
}

/**
 * As `isWanted`, for the policy's own works, from which a rollback may take what the hub still has. To other policies it
 * goes on wanting the object, or one that is handing the object over would delete it.
 */
function keeps(policy: CompiledPolicy, ref: ObjectRef, cluster: string, facts: FleetFacts): Verdict {
  const verdict = isWanted(policy, ref, cluster, facts);
  return verdict === 'yes' && isWithdrawn(facts, policy, ref.key, cluster) ? 'no' : verdict;
}

/** The policies that want the object on the cluster: the named one if it does, or else every other that does. */
export function wantedBy(facts: FleetFacts, binding: string, ref: ObjectRef, cluster: string): string[] | 'undecided' {
  const own = facts.policy(binding);
  if (own === 'unknown') return 'undecided';
  const verdict = keeps(own, ref, cluster, facts);
  if (verdict !== 'no' || own.guards.suspended) return verdict === 'yes' ? [binding] : 'undecided';
  const others = facts.policiesFor(ref);
  if (others === 'unknown') return 'undecided';
  // Two policies that both roll the object back would otherwise each wait for the other to take it over.
  const wouldCarry = isWithdrawn(facts, own, ref.key, cluster) ? keeps : isWanted;
  const newOwners: string[] = [];
  let unsure = false;
  for (const policy of others) {
    if (policy.name === binding) continue;
    // A broken policy will not come to carry it, so waiting for one would let it stall every other. Of a frozen
    // one it is known what it wants, as of a suspended one.
    const wants = wouldCarry(policy.unfrozen ?? policy, ref, cluster, facts);
    if (wants === 'yes') newOwners.push(policy.name);
    unsure ||= wants === 'unknown';
  }
  return newOwners.length === 0 && unsure ? 'undecided' : newOwners;
}

/** `carriers` are the works that might take the object over. */
export function release(
  facts: FleetFacts,
  work: Work,
  entry: ManifestEntry,
  carriers = facts.knownCarriers(entry.ref.key, work.cluster),
): Release {
  if (entry.opaque) return { state: 'undecided' };
  const own = facts.policy(work.binding);
  const wants = own === 'unknown' ? own : keeps(own, entry.ref, work.cluster, facts);
  // Whichever policy `wantedBy` waits for must be able to take the object over, and that includes a frozen one.
  const isHeir = (policy: CompiledPolicy | 'unknown'): boolean =>
    policy !== 'unknown' && isWanted(policy.unfrozen ?? policy, entry.ref, work.cluster, facts) === 'yes';
  const letsGo = wants === 'no' && own !== 'unknown' && !own.guards.suspended;
  // A cluster's revision may have an object that the hub has dropped, and that one too can move between works.
  const movesInRevision = (other: Work): boolean =>
    letsGo && hasInRevision(other, entry) && facts.placementOf(own, work.cluster) === 'yes';
  const isNewOwner = (other: Work): boolean =>
    other.binding === work.binding
      ? wants === 'yes' || movesInRevision(other)
      : letsGo && isHeir(facts.policy(other.binding)) && !mayRollBack(facts, other, entry);
  // Policies that are deleted together mostly go in the order in which they came, so the last is likeliest to stay.
  const by = carriers.findLast((other) => other.key !== work.key && isNewOwner(other) && takesOver(other, work, entry));
  if (by) return { state: 'takenOver', by };
  const newOwners = wantedBy(facts, work.binding, entry.ref, work.cluster);
  if (newOwners === 'undecided') return { state: 'undecided' };
  return newOwners.length === 0 ? { state: 'unwanted' } : { state: 'wanted', by: newOwners };
}

/** A rollback takes away what its revision added, and must not take along an object that was there before. */
function mayRollBack(facts: FleetFacts, work: Work, entry: ManifestEntry): boolean {
  const { binding, rollout } = work;
  if (rollout === undefined) return false;
  const policy = facts.policy(binding);
  // One whose annotation has vanished goes on when that is back. One that has opted out takes the mark off its works.
  const state = policy === 'unknown' ? policy : facts.stateOf?.(policy);
  return typeof state !== 'object' || state.rollout?.stable !== rollout.revision || !hasInRevision(work, entry);
}

/** False if the work only has a copy that waits for its removal. */
function hasInRevision(work: Work, { ref }: ManifestEntry): boolean {
  const copy = entryIn(work, ref.key);
  return copy !== undefined && isOfTarget(work, copy);
}

function takesOver(newOwner: Work, work: Work, entry: ManifestEntry): boolean {
  const { key } = entry.ref;
  const copy = entryIn(newOwner, key);
  // Two works could each see the other carry the object, and both drop it. Each is marked before it reads the other, so
  // at least one of them sees a mark here.
  if (copy === undefined || newOwner.removing.has(markOf(key))) return false;
  const order = compareRevisions(copy.resourceVersion, entry.resourceVersion) || renderedAt(copy) - renderedAt(entry);
  const older = copy.manifest.hash !== entry.manifest.hash && order < 0;
  // An agent handles works in any order, and would delete the object if it saw the removal before the new work. If no
  // agent has taken up the old work, there is nothing on the member to lose.
  return !older && (!work.pulled || isApplied(newOwner, key));
}
