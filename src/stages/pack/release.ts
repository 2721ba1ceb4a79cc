import type { ObjectRef } from '../../api/identity.js';
import { judgeDelivery, type Claim, type Facts } from '../../model/policy/compiled-policy.js';
import type { Verdict } from '../../model/policy/verdict.js';
import { compareRevisions } from '../../kube/revision.js';
import { markOf } from '../../verify/removal-verifier.js';
import { slotIn } from '../../model/work/packing.js';
import { isApplied, type Slot, type Work } from '../../model/work/work.js';

/** What a removal is judged on, beyond one policy's own selection. */
export interface FleetFacts extends Facts {
  claim(name: string): Claim | 'unknown';
  /** At least every claim that selects the object. */
  claimsFor(ref: ObjectRef): Iterable<Claim> | 'unknown';
  /** With `only`, the key of the one work that is of interest: the others may be left out, and are not read. */
  carriers(objectKey: string, cluster: string, only?: string): readonly Work[];
}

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
  const own = facts.claim(binding);
  if (own === 'unknown') return 'undecided';
  const verdict = judgeDelivery(own, ref, cluster, facts);
  if (verdict !== 'no' || own.guards.suspended) return verdict === 'yes' ? [binding] : 'undecided';
  const others = facts.claimsFor(ref);
  if (others === 'unknown') return 'undecided';
  const heirs: string[] = [];
  let unsure = false;
  for (const claim of others) {
    if (claim.name === binding) continue;
    // A broken policy will not come to carry it, so waiting for one would let it stall every other.
    const wish = judgeDelivery(claim, ref, cluster, facts);
    if (wish === 'yes') heirs.push(claim.name);
    unsure ||= wish === 'unknown';
  }
  return heirs.length === 0 && unsure ? 'undecided' : heirs;
}

/** Whether a work may drop an object, as far as the caches know. */
export function release(facts: FleetFacts, work: Work, slot: Slot): Release {
  return releaseAmong(facts, work, slot, facts.carriers(slot.ref.key, work.cluster));
}

/**
 * The same, asked of consistent reads. Any number of policies may share an object, and one work that takes it over is
 * proof enough, so only the one that the caches have named is read.
 */
export function confirmRelease(facts: FleetFacts, work: Work, slot: Slot, cached: Release): Release {
  const named = cached.state === 'takenOver' ? facts.carriers(slot.ref.key, work.cluster, cached.by.key) : [];
  return releaseAmong(facts, work, slot, named);
}

function releaseAmong(facts: FleetFacts, work: Work, slot: Slot, carriers: readonly Work[]): Release {
  if (slot.opaque) return { state: 'undecided' };
  const wishOf = (claim: Claim | 'unknown'): Verdict =>
    claim === 'unknown' ? claim : judgeDelivery(claim, slot.ref, work.cluster, facts);
  const own = facts.claim(work.binding);
  const wish = wishOf(own);
  const letsGo = wish === 'no' && own !== 'unknown' && !own.guards.suspended;
  const isHeir = ({ binding }: Work): boolean =>
    binding === work.binding ? wish === 'yes' : letsGo && wishOf(facts.claim(binding)) === 'yes';
  // From the end, since policies that are deleted together mostly go in the order in which they came.
  const by = carriers.findLast((other) => other.key !== work.key && isHeir(other) && takesOver(other, work, slot));
  if (by) return { state: 'takenOver', by };
  const heirs = wantedBy(facts, work.binding, slot.ref, work.cluster);
  if (heirs === 'undecided') return { state: 'undecided' };
  return heirs.length === 0 ? { state: 'unwanted' } : { state: 'held', by: heirs };
}

function takesOver(heir: Work, work: Work, slot: Slot): boolean {
  const { key } = slot.ref;
  const copy = slotIn(heir, key);
  // Each side marks before it looks at the other, so two works cannot both let go on the strength of the other.
  if (copy === undefined || heir.removing.has(markOf(key))) return false;
  const older = copy.manifest !== slot.manifest && compareRevisions(copy.resourceVersion, slot.resourceVersion) < 0;
  // The agent knows no order between works. If none ever took up the old one, there is nothing on the member to lose.
  return !older && (!work.pulled || isApplied(heir, key));
}
