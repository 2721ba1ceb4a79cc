import type { ObjectRef } from '../../api/identity.js';
import { compareRevisions } from '../../kube/revision.js';
import type { FleetFacts } from '../../model/facts.js';
import { matchDelivery, type CompiledPolicy } from '../../model/policy/compiled-policy.js';
import type { Verdict } from '../../model/policy/verdict.js';
import { markOf } from '../../model/work/names.js';
import { entryIn } from '../../model/work/packing.js';
import { isApplied, type ManifestEntry, type Work } from '../../model/work/work.js';

export type Release =
  /** Nothing wants it there, so it leaves the member. */
  | { readonly state: 'unwanted' }
  /** Another work carries it on. */
  | { readonly state: 'takenOver'; readonly by: Work }
  | { readonly state: 'undecided' }
  /** It is still wanted on that cluster, and no other work has taken it over yet. */
  | { readonly state: 'held'; readonly by: readonly string[] };

/** The names that want the object on the cluster: its own if that does, or else every other that does. */
export function wantedBy(facts: FleetFacts, binding: string, ref: ObjectRef, cluster: string): string[] | 'undecided' {
  const own = facts.policy(binding);
  if (own === 'unknown') return 'undecided';
  const verdict = matchDelivery(own, ref, cluster, facts);
  if (verdict !== 'no' || own.guards.suspended) return verdict === 'yes' ? [binding] : 'undecided';
  const others = facts.policiesFor(ref);
  if (others === 'unknown') return 'undecided';
  const newOwners: string[] = [];
  let unsure = false;
  for (const policy of others) {
    if (policy.name === binding) continue;
    // A broken policy will not come to carry it, so waiting for one would let it stall every other.
    const wish = matchDelivery(policy, ref, cluster, facts);
    if (wish === 'yes') newOwners.push(policy.name);
    unsure ||= wish === 'unknown';
  }
  return newOwners.length === 0 && unsure ? 'undecided' : newOwners;
}

/** Whether a work may drop an object, as far as the caches know. */
export function release(facts: FleetFacts, work: Work, entry: ManifestEntry): Release {
  return releaseAmong(facts, work, entry, facts.carriers(entry.ref.key, work.cluster));
}

/**
 * The same, asked of consistent reads. Any number of policies may share an object, and one work that takes it over is
 * proof enough, so only the one that the caches have named is read.
 */
export function confirmRelease(facts: FleetFacts, work: Work, entry: ManifestEntry, cached: Release): Release {
  const named = cached.state === 'takenOver' ? facts.carriers(entry.ref.key, work.cluster, cached.by.key) : [];
  return releaseAmong(facts, work, entry, named);
}

function releaseAmong(facts: FleetFacts, work: Work, entry: ManifestEntry, carriers: readonly Work[]): Release {
  if (entry.opaque) return { state: 'undecided' };
  const wishOf = (policy: CompiledPolicy | 'unknown'): Verdict =>
    policy === 'unknown' ? policy : matchDelivery(policy, entry.ref, work.cluster, facts);
  const own = facts.policy(work.binding);
  const wish = wishOf(own);
  const letsGo = wish === 'no' && own !== 'unknown' && !own.guards.suspended;
  const isNewOwner = ({ binding }: Work): boolean =>
    binding === work.binding ? wish === 'yes' : letsGo && wishOf(facts.policy(binding)) === 'yes';
  // From the end, since policies that are deleted together mostly go in the order in which they came.
  const by = carriers.findLast((other) => other.key !== work.key && isNewOwner(other) && takesOver(other, work, entry));
  if (by) return { state: 'takenOver', by };
  const newOwners = wantedBy(facts, work.binding, entry.ref, work.cluster);
  if (newOwners === 'undecided') return { state: 'undecided' };
  return newOwners.length === 0 ? { state: 'unwanted' } : { state: 'held', by: newOwners };
}

function takesOver(newOwner: Work, work: Work, entry: ManifestEntry): boolean {
  const { key } = entry.ref;
  const copy = entryIn(newOwner, key);
  // Each side marks before it looks at the other, so two works cannot both let go on the strength of the other.
  if (copy === undefined || newOwner.removing.has(markOf(key))) return false;
  const older = copy.manifest !== entry.manifest && compareRevisions(copy.resourceVersion, entry.resourceVersion) < 0;
  // The agent knows no order between works. If none ever took up the old one, there is nothing on the member to lose.
  return !older && (!work.pulled || isApplied(newOwner, key));
}
