import { groupOf, refTo } from '../../api/identity.js';
import { ADDON, BINDING_NAME } from '../../api/marks.js';
import type { DesiredObject, Result } from '../../apply/action.js';
import { holds } from '../../apply/contents.js';
import type { Catalog } from '../../model/catalog.js';
import { isFromEnvelope } from '../../model/envelope/source.js';
import { isContainer, type Named } from '../../model/object-id.js';
import { deliveryKeys, wakeKey, type WakeKey } from '../../model/wake-keys.js';
import { hubOf } from '../../model/work/hub-mark.js';
import type { Inventory, InventoryEntry } from '../../model/work/inventory.js';
import { wantedBy } from '../../stages/pack/release.js';
import type { DeletionCause } from './deletion-causes.js';
import type { MemberDependencies } from './dependencies.js';
import type { MemberWork } from './member-work.js';
import { mayBeInRevision } from './staged-deletion.js';
import type { WorkIndex } from './work-index.js';

/** What a member's decisions read. None of it needs a request. */
export interface MemberFacts {
  readonly deps: Pick<MemberDependencies, 'name' | 'identity' | 'caches' | 'gates' | 'memberGates'>;
  readonly index: Pick<
    WorkIndex,
    'works' | 'requestsFor' | 'entriesOf' | 'merge' | 'runOf' | 'findHost' | 'unpackerOf'
  >;
  /** Everything is to go, whatever the works say. */
  readonly clearing: boolean;
  /** The types that the member serves, once it has been reached. */
  readonly memberCatalog: Catalog | undefined;
  readonly deletionCauses: { causeOf(work: MemberWork): DeletionCause | undefined };
  /** For each object whose decision is `host`, the name of that work. */
  readonly hosts: ReadonlyMap<string, string>;
}

export type MemberDecision =
  | { readonly action: 'apply'; readonly desired: DesiredObject }
  /** The applier confirms a `discard` before it deletes. An `orphan` only loses Bindery's marks. */
  | { readonly action: 'discard' | 'orphan'; readonly object: Named }
  /** It is a Namespace or a CRD that contains an object of this work, whose inventory takes it over. */
  | { readonly action: 'host'; readonly work: string }
  /** No work wants it, but it may not be deleted yet. */
  | { readonly action: 'hold'; readonly reason: 'gate' | 'memberGate' | 'stillSelected'; wakeOn: readonly WakeKey[] }
  /** The hub no longer has it, but the revision that the cluster is to hold may. */
  | { readonly action: 'hold'; readonly reason: 'rollout'; wakeOn: readonly WakeKey[] }
  /** It would run again, unless its Envelope was lost with the CRD, which the list of CRDs will tell. */
  | { readonly action: 'hold'; readonly reason: 'crdsUnlisted'; wakeOn: readonly WakeKey[] }
  /** It waits for a work in its mailbox, or for a read of this actor's own, and so needs no wake key. */
  | { readonly action: 'wait'; readonly reason: 'notInInventory' | 'mailboxMayBeGoing' | 'partsMissing' }
  /** It is in no work and no inventory. */
  | { readonly action: 'nothing' };

/** What to do with one object on a member. The first rule that fits decides, and deletion comes last. */
export function decideAction(id: string, facts: MemberFacts): MemberDecision {
  const { index, clearing } = facts;
  if (!clearing && index.requestsFor(id).length > 0) {
    const merged = index.merge(id);
    // If it were applied first and the work were then deleted, nothing would record that it must be removed.
    if (!merged?.recorded) return { action: 'wait', reason: 'notInInventory' };
    if (mayBeRecovered(id, merged.desired, facts))
      return { action: 'hold', reason: 'crdsUnlisted', wakeOn: [wakeKey.lists] };
    if (merged.packed === undefined) return { action: 'apply', desired: merged.desired };
    const manifest = index.unpackerOf(merged.packed);
    return manifest
      ? { action: 'apply', desired: { ...merged.desired, manifest } }
      : { action: 'wait', reason: 'partsMissing' };
  }
  const entries = index.entriesOf(id);
  const [object] = entries.values();
  if (object === undefined) return { action: 'nothing' };
  const works = [...entries.keys()].flatMap((name) => index.works.get(name) ?? []);
  if (works.some((work) => (facts.deletionCauses.causeOf(work) ?? 'itself') !== 'itself')) {
    return { action: 'wait', reason: 'mailboxMayBeGoing' };
  }
  if ([...entries.values()].some((entry) => entry.orphan) || works.some((work) => work.orphansAll)) {
    return { action: 'orphan', object };
  }
  if (!clearing && isContainer(object)) {
    const host = index.findHost((inner) => holds(object, inner, facts.memberCatalog), entries.keys());
    if (host) return { action: 'host', work: host.key };
  }
  return holdByGate(id, works, facts) ?? holdIfSelected(object, works, facts) ?? { action: 'discard', object };
}

function mayBeRecovered(id: string, { source, hasRun }: DesiredObject, { deps, index }: MemberFacts): boolean {
  if (hasRun || !isFromEnvelope(source?.uid) || deps.caches.crds.synced) return false;
  return [...index.entriesOf(id).values()].some(({ ranForUid }) => isFromEnvelope(ranForUid));
}

function holdByGate(id: string, works: MemberWork[], facts: MemberFacts): MemberDecision | undefined {
  const { deps, index, clearing } = facts;
  // If the gate has exceptions, the applier asks it about each object, and the work's status tells why one waits.
  const ofAll = deps.gates.holdOnAll();
  if (ofAll && !ofAll.hasExceptions) return { action: 'hold', reason: 'gate', wakeOn: ofAll.wakeOn };
  const mailbox = { cluster: deps.name, works: index.works, clearing };
  const [hold] = works.flatMap((work) => deps.memberGates.flatMap((gate) => gate.holdDelete(id, work, mailbox) ?? []));
  return hold && { action: 'hold', reason: 'memberGate', wakeOn: hold.wakeOn };
}

/**
 * If somebody deletes or empties a work while its policy still selects the object, the transport writes the work again.
 * Deleting the object in between would cost it its UID and its data.
 */
function holdIfSelected(object: Named, works: MemberWork[], facts: MemberFacts): MemberDecision | undefined {
  const { caches, identity, name: cluster } = facts.deps;
  if (facts.clearing || !caches.delivers) return undefined;
  const { apiVersion, kind, namespace, name } = object;
  // A type that the hub does not list may still exist there, as when its group does not answer. The member knows
  // its resource, by which the hub can tell the two apart.
  const wrapped = caches.catalog.wrapped.find((each) => each.kind === kind && each.group === groupOf(apiVersion));
  const type = caches.catalog.findKind(apiVersion, kind) ?? wrapped ?? facts.memberCatalog?.findKind(apiVersion, kind);
  const ref = type && refTo(type, namespace, name);
  const policies = works.flatMap(({ metadata: { labels, annotations } }) =>
    labels?.[ADDON] === undefined && hubOf(annotations) === identity ? (annotations?.[BINDING_NAME] ?? '') : [],
  );
  const mayBeSelected = (policy: string): boolean => {
    if (ref === undefined) return caches.catalog.failedGroups.has(groupOf(apiVersion));
    if (caches.catalog.find(ref) === undefined && !caches.crds.synced) return true;
    const owners = wantedBy(caches, policy, ref, cluster);
    return owners === 'undecided' || owners.length > 0;
  };
  const wakeOn = ref ? deliveryKeys(ref, cluster) : [wakeKey.lists];
  if (policies.some(mayBeSelected)) return { action: 'hold', reason: 'stillSelected', wakeOn };
  const staged = ref && policies.find((policy) => mayBeInRevision(caches, policy, ref, cluster, facts.index.works));
  if (staged === undefined) return undefined;
  return { action: 'hold', reason: 'rollout', wakeOn: [...wakeOn, wakeKey.policy(staged), wakeKey.rollout(staged)] };
}

type ResultOf = (id: string) => Result | undefined;

/** What a work's inventory should hold: what it wants, what it hosts, and what it may not drop yet. */
export function decideInventory(work: MemberWork, facts: MemberFacts, resultOf: ResultOf): Inventory {
  const { index } = facts;
  const inventory = new Map<string, InventoryEntry>();
  // No work can be created in the mailbox until this one has gone, so it drops its objects and leaves them in place.
  if (facts.deletionCauses.causeOf(work) === 'withMailbox') return inventory;
  if (!work.terminating && !facts.clearing) {
    for (const { id, desired, orphan } of work.requests) {
      if (work.refused && !work.inventory.has(id)) continue;
      inventory.set(id, { ...desired.object, orphan, ranForUid: undefined, ...index.runOf(id, desired) });
    }
    for (const [id, host] of facts.hosts) {
      const [entry] = index.entriesOf(id).values();
      if (host === work.key && entry) inventory.set(id, entry);
    }
  }
  for (const [id, entry] of work.inventory) {
    if (!inventory.has(id) && decideEntry(id, entry, work, facts, resultOf(id)) !== 'drop') inventory.set(id, entry);
  }
  return inventory;
}

/** An entry that its work does not want stays until another inventory has it, or the object is gone or orphaned. */
function decideEntry(
  id: string,
  entry: InventoryEntry,
  work: MemberWork,
  { deps, index, clearing, hosts }: MemberFacts,
  result: Result | undefined,
): 'drop' | 'awaitNewOwner' | 'awaitFinalizers' | 'awaitRemoval' {
  const requests = clearing ? [] : index.requestsFor(id);
  if (requests.length > 0) {
    const isTakenOver = requests.some(({ work: newOwner, request }) => {
      const copy = newOwner.key === work.key ? undefined : newOwner.inventory.get(id);
      // The record of a Job's run must move too, or the member would run the Job again.
      return copy && [entry.ranForUid, index.runOf(id, request.desired)?.ranForUid].includes(copy.ranForUid);
    });
    return isTakenOver ? 'drop' : 'awaitNewOwner';
  }
  const host = hosts.get(id);
  if (host !== undefined) return index.entriesOf(id).has(host) ? 'drop' : 'awaitNewOwner';
  if (result?.state === 'deleting') {
    return deps.memberGates.some((gate) => gate.awaitsFinalizers(entry, work, deps.name)) ? 'awaitFinalizers' : 'drop';
  }
  return result?.state === 'gone' || result?.state === 'left' ? 'drop' : 'awaitRemoval';
}
