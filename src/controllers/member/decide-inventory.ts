import type { Result } from '../../apply/action.js';
import type { InventoryEntry } from '../../model/work/inventory.js';
import type { MemberFacts } from './decide-action.js';
import type { MemberWork } from './member-work.js';

export interface InventoryFacts extends MemberFacts {
  /** For each object whose decision is `host`, the name of that work. */
  readonly hosts: ReadonlyMap<string, string>;
}

type Results = (id: string) => Result | undefined;

/** What a work's inventory should hold: what it wants, what it hosts, and what it may not drop yet. */
export function decideInventory(
  work: MemberWork,
  facts: InventoryFacts,
  resultOf: Results,
): Map<string, InventoryEntry> {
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
  { deps, index, clearing, hosts }: InventoryFacts,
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
