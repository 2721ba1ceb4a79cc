import type { ObjectRef } from '../api/identity.js';
import { judgeDelivery, type Claim, type Facts } from '../binding/claim.js';
import { compareRevisions } from '../kube/revision.js';
import { markOf } from '../safety/clearances.js';
import { isApplied, type Slot, type Work } from './work.js';

/** What a removal is judged on, beyond one policy's own selection. */
export interface FleetFacts extends Facts {
  claim(name: string): Claim | 'unknown';
  /** At least every claim that selects the object. */
  claimsFor(ref: ObjectRef): Iterable<Claim> | 'unknown';
  carriers(objectKey: string, cluster: string): readonly Work[];
}

export type Release =
  /** Nothing wants it there, so it leaves the member. */
  | { readonly state: 'unwanted' }
  /** Another work carries it on. */
  | { readonly state: 'takenOver' }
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

/** Whether a work may drop an object. Asked of the caches first, and then of consistent reads. */
export function release(facts: FleetFacts, work: Work, slot: Slot): Release {
  const heirs = slot.opaque ? 'undecided' : wantedBy(facts, work.binding, slot.ref, work.cluster);
  if (heirs === 'undecided') return { state: 'undecided' };
  if (heirs.length === 0) return { state: 'unwanted' };
  const takenOver = facts
    .carriers(slot.ref.key, work.cluster)
    .some((other) => other.key !== work.key && heirs.includes(other.binding) && takesOver(other, work, slot));
  return takenOver ? { state: 'takenOver' } : { state: 'held', by: heirs };
}

function takesOver(heir: Work, work: Work, slot: Slot): boolean {
  const { key } = slot.ref;
  const copy = heir.slots.find(({ ref }) => ref.key === key);
  // Each side marks before it looks at the other, so two works cannot both let go on the strength of the other.
  if (copy === undefined || heir.removing.has(markOf(key))) return false;
  const older = copy.manifest !== slot.manifest && compareRevisions(copy.resourceVersion, slot.resourceVersion) < 0;
  // The agent knows no order between works. If none ever took up the old one, there is nothing on the member to lose.
  return !older && (!work.pulled || isApplied(heir, key));
}
