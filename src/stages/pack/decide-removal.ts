import { isDeepStrictEqual } from 'node:util';
import { describe } from '../../api/identity.js';
import type { FleetFacts } from '../../model/facts.js';
import type { Destination, Gates, Hold, RemovalCause } from '../../model/gates.js';
import type { CompiledPolicy } from '../../model/policy/compiled-policy.js';
import { deliveryKeys, wakeKey, type WakeKey } from '../../model/wake-keys.js';
import { holdsData } from '../../model/work/data.js';
import { entryIn } from '../../model/work/packing.js';
import type { ManifestEntry, Work } from '../../model/work/work.js';
import type { RemovalVerdict } from '../../verify/removal-verifier.js';
import {
  containerRecord,
  isDirectCluster,
  isKeptByAnother,
  isRuleApplied,
  isRuleInForce,
  mustStay,
  orphansOnDelete,
  type MailboxFacts,
} from './orphaning.js';
import { release, wantedBy } from './release.js';

export interface RemovalFacts extends MailboxFacts {
  /** The work that holds the entry. */
  readonly work: Work;
  readonly from: Destination;
  /** Set when the caches have said `remove`, and live reads are asked in their place. */
  readonly live?: { readonly reads: FleetFacts; readonly newOwner: Work | undefined };
}

/** Why an entry stays in its work for now. */
type Keep =
  /** Some fact is `unknown`, or the policy is broken or suspended. */
  | { readonly action: 'keep'; readonly reason: 'undecided' }
  /** Other policies' works decide whether the member keeps the object, and the mailbox is being listed for them. */
  | { readonly action: 'keep'; readonly reason: 'listing' }
  /** It is still wanted on the cluster, and stays until another work has taken it over. */
  | { readonly action: 'keep'; readonly reason: 'handover'; readonly newOwners: readonly string[] }
  | { readonly action: 'keep'; readonly reason: 'heldByGate'; readonly hold: Hold }
  /** The member is to keep the object, so it stays until it has an orphaning rule and that is in force. */
  | { readonly action: 'addOrphaningRule'; readonly cause: RemovalCause }
  /** See `containerRecord`. There is no record to store while the ManagedCluster is `unknown`. */
  | { readonly action: 'recordContainers'; readonly record: Hold['record'] };

export type Kept = Keep & { readonly wakeOn: readonly WakeKey[] };

type Remove = { readonly action: 'remove'; readonly newOwner?: Work };

const LISTING: Keep = { action: 'keep', reason: 'listing' };

/** An entry that the caches would remove. `marked` says whether the stored work has its removal mark. */
export interface Removal {
  readonly key: string;
  readonly marked: boolean;
  readonly entry: ManifestEntry;
  readonly newOwner: Work | undefined;
}

/**
 * Whether an entry may leave a work that no longer needs it. To leave it out deletes the object from the cluster, so
 * this is asked twice:
 *
 * 1. `planWorks` asks it of the caches. On `remove` the entry stays, and the work is written with a removal mark.
 * 2. Once the mark is stored, `confirmRemoval` asks it of live reads.
 * 3. If both say `remove`, `planWorks` leaves the entry out, in a write that is conditional on the marked version.
 *
 * `nextRemovalStep` tells why the mark comes first. The gates are asked both times.
 */
export function decideRemoval(entry: ManifestEntry, facts: RemovalFacts, gates: Gates): Remove | Kept {
  const decision = decide(entry, facts, gates);
  if (decision.action === 'remove') return decision;
  const { cluster, binding } = facts.work;
  // Whatever keeps it, it may come to be wanted or taken over.
  const wakeOn = [...deliveryKeys(entry.ref, cluster), wakeKey.policy(binding)];
  if (decision.action !== 'keep' || decision.reason === 'listing') wakeOn.push(wakeKey.mailbox(cluster));
  else if (decision.reason === 'heldByGate') wakeOn.push(...decision.hold.wakeOn);
  return { ...decision, wakeOn };
}

/**
 * Asks live reads about a removal that was planned under the policy `planned`. `mustStay` is a `stay` that the caller
 * adds to `readAsKept`, so that the next plan gives the object its orphaning rule.
 */
export function confirmRemoval(
  { entry, newOwner }: Removal,
  planned: CompiledPolicy,
  reads: FleetFacts,
  facts: RemovalFacts,
  gates: Gates,
): RemovalVerdict | 'mustStay' {
  const decision = decide(entry, { ...facts, live: { reads, newOwner } }, gates);
  const policy = reads.policy(facts.work.binding);
  // A user may have set a guard or `keep-data` a moment ago, or the moment before deleting the policy.
  if (policy === 'unknown' || !isDeepStrictEqual(policy.guards, planned.guards)) return 'undecided';
  if (policy.keepData !== planned.keepData) return 'undecided';
  switch (decision.action) {
    case 'remove':
    case 'recordContainers':
      // The record is decided from the caches alone, and they are asked again before the entry is left out.
      return 'go';
    case 'addOrphaningRule':
      return decision.cause === 'moved' ? 'stay' : 'mustStay';
    case 'keep':
      // Keep marks are not read while a gate holds the entry, so this answer must not outlast the hold.
      return decision.reason === 'handover' ? 'stay' : 'undecided';
  }
}

function decide(entry: ManifestEntry, facts: RemovalFacts, gates: Gates): Remove | Keep {
  const { caches, live, work, from } = facts;
  const { key } = entry.ref;
  const fleet = live?.reads ?? caches;
  // Until the works are listed, an empty list of carriers does not mean that there are none.
  if (caches.worksOf(work.binding, work.cluster, key) === 'unknown') return { action: 'keep', reason: 'undecided' };
  // Any number of policies may share an object, and one work that takes it over is proof enough. So the only work that
  // is read live is the one that the caches have named.
  const named = live && (live.newOwner ? fleet.knownCarriers(key, work.cluster, live.newOwner.key) : []);
  const released = release(fleet, work, entry, named);
  if (released.state === 'undecided') return { action: 'keep', reason: 'undecided' };
  if (released.state === 'wanted') {
    // A new owner may run on another replica. Asking for its works has this one follow them while it waits.
    for (const name of live ? [] : released.by) caches.worksOf(name, work.cluster, key);
    return { action: 'keep', reason: 'handover', newOwners: released.by };
  }

  if (released.state === 'takenOver') {
    // An agent deletes an object when the last work that owns it lets go, and a work with a rule does not own it.
    const unowned = !isDirectCluster(caches, work.cluster) && entryIn(released.by, key)?.orphan;
    if (unowned && !isRuleInForce(caches, work, entry)) return { action: 'addOrphaningRule', cause: 'moved' };
    return heldBy(gates.holdRemoval(entry, from, 'moved')) ?? { action: 'remove', newOwner: released.by };
  }

  if (from.policy.source === 'none' && orphansOnDelete(from.policy, work)) {
    const addRule = { action: 'addOrphaningRule', cause: 'orphaned' } as const;
    if (!entry.orphan || !isRuleApplied(caches, work, key)) return addRule;
    // A policy that is deleted along with this one would otherwise inherit the object, and remove it.
    const carriers = facts.carriers(key);
    if (carriers === 'unknown') return LISTING;
    if (!carriers.every((other) => other.orphans || other.binding === work.binding)) return addRule;
    return heldBy(gates.holdRemoval(entry, from, 'orphaned')) ?? removeOrRecord(entry, facts);
  }

  const hold = gates.holdRemoval(entry, from, 'unwanted', fleet);
  if (hold !== undefined && hold.state !== 'waiting') return whilePaused(entry, facts, hold);
  const needsRule =
    !isRuleInForce(caches, work, entry) &&
    (gates.leavesInPlace(entry, from) || mustStay(entry, work, from.policy, facts, fleet));
  if (needsRule === 'unknown') return LISTING;
  if (needsRule) return { action: 'addOrphaningRule', cause: 'unwanted' };
  return heldBy(hold) ?? (live ? undefined : awaitOtherRules(entry, facts)) ?? removeOrRecord(entry, facts);
}

/**
 * A paused removal may be a mistake that is yet to be undone, so it gets no rule, unlike one that only waits its turn.
 * But a limit pauses every removal until it is counted, and another policy that keeps the data would be gone by then.
 */
function whilePaused(entry: ManifestEntry, facts: RemovalFacts, hold: Hold): Keep {
  const { caches, work, from } = facts;
  const held = { action: 'keep', reason: 'heldByGate', hold } as const;
  if (!from.policy.guards.limit || !holdsData(entry.ref) || isRuleInForce(caches, work, entry)) return held;
  if (isKeptByAnother(entry, facts) === true) return { action: 'addOrphaningRule', cause: 'unwanted' };
  // A hold can last for days. Waiting on the mailbox keeps it watched, or it would be listed again and again.
  return { ...held, hold: { ...hold, wakeOn: [...hold.wakeOn, wakeKey.mailbox(work.cluster)] } };
}

/**
 * Another policy that drops the object learns from this work's rule that the data is kept (see `isKeptByAnother`). It may
 * run on a replica that has yet to list the mailbox, so this work stays until the other has a rule too.
 */
function awaitOtherRules({ orphan, ref }: ManifestEntry, { caches, work, carriers }: RemovalFacts): Keep | undefined {
  if (!orphan || !holdsData(ref)) return undefined;
  const others = carriers(ref.key);
  if (others === 'unknown') return LISTING;
  // One that is suspended or broken may hold the object for ever, and adds no rule meanwhile.
  const isAboutToAddRule = (other: Work): boolean =>
    other.binding !== work.binding &&
    !entryIn(other, ref.key)?.orphan &&
    wantedBy(caches, other.binding, ref, work.cluster) !== 'undecided';
  const awaited = others.find(isAboutToAddRule);
  if (awaited === undefined) return undefined;
  const message = `${describe(ref)} is to stay, so it waits until ManifestWork ${awaited.name} says that too.`;
  return heldBy({ gate: 'keep-data', state: 'waiting', message, wakeOn: [wakeKey.mailbox(work.cluster)] });
}

function heldBy(hold: Hold | undefined): Keep | undefined {
  return hold && { action: 'keep', reason: 'heldByGate', hold };
}

function removeOrRecord(entry: ManifestEntry, facts: RemovalFacts): Remove | Keep {
  const cluster = facts.caches.cluster(facts.work.cluster);
  if (!entry.orphan || cluster === 'absent') return { action: 'remove' };
  if (cluster === 'unknown') return { action: 'recordContainers', record: undefined };
  const record = containerRecord(facts, cluster, entry);
  if (record === 'unknown') return LISTING;
  return record ? { action: 'recordContainers', record } : { action: 'remove' };
}
