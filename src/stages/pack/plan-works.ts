import { matchesDraft, type Draft } from '../../model/work/draft.js';
import { numberedWorkName, singleWorkName } from '../../model/work/names.js';
import { hasRoom } from '../../model/work/packing.js';
import type { ManifestEntry, Work } from '../../model/work/work.js';
import type { DesiredWorks, Pass, Plan, PlanFacts, StoredWorks } from './plan.js';
import { emptyDraft, newEntry, planEntries } from './plan-entries.js';

const WRITES_IN_FLIGHT = 4;

/**
 * Decides the next writes to one policy's works on one cluster. It plans the dirty works, and then packs the objects
 * that have no work yet. It changes none of its inputs, and does no I/O.
 */
export function planWorks(desired: DesiredWorks, stored: StoredWorks, facts: PlanFacts): Plan {
  const plan: Plan = {
    writes: [],
    reads: new Map(),
    holds: { removals: new Map(), changes: new Map() },
    outgrown: new Set(),
    handled: new Set(),
    noLongerKept: [],
  };
  const pass = { desired, facts, plan, stored };
  for (const work of stored.dirty) {
    if (isFull(pass)) break;
    const draft = stored.isWritable(work) && planEntries(pass, work);
    if (draft && needsWrite(pass, work, draft)) plan.writes.push(draft);
    if (facts.shouldYield()) break;
  }
  pack(pass);
  return plan;
}

function isFull({ stored, plan }: Pass): boolean {
  return stored.writing.length + plan.writes.length >= WRITES_IN_FLIGHT;
}

function needsWrite({ desired, facts }: Pass, work: Work, draft: Draft): boolean {
  if (!matchesDraft(work, draft) || draft.entries.length === 0) return true;
  // A work that is only waiting to go is not labelled as this hub's, since this hub may turn out to be the wrong one.
  return (work.edited || work.hub !== facts.identity) && desired.isDestination;
}

function pack(pass: Pass): void {
  const { desired, stored, facts, plan } = pass;
  let inFlight: Set<string> | undefined;
  for (const keys of [stored.unassigned, plan.outgrown]) {
    for (const key of keys) {
      if (plan.handled.has(key)) continue;
      inFlight ??= new Set(stored.writing.flatMap(({ entries }) => entries.map(({ ref }) => ref.key)));
      const selected = desired.selected(key);
      // Whatever keeps an object from being added makes its key dirty again when it ends.
      const entry = selected && !inFlight.has(key) ? newEntry(pass, selected) : 'skipped';
      if (typeof entry !== 'string') {
        const draft = draftWithRoom(pass, entry);
        if (draft === 'busy') return;
        draft.entries.push(entry);
      }
      plan.handled.add(key);
      // The drafts are few and small, and to stop halfway through one would cost a write for the rest.
      if (typeof entry === 'string' && facts.shouldYield()) return;
    }
  }
}

/** `busy` if the object must wait for a write to end, or for the caches. */
function draftWithRoom(pass: Pass, entry: ManifestEntry): Draft | 'busy' {
  const { desired, stored, facts, plan } = pass;
  const { writes } = plan;
  const takes = (holder: Work | Draft): boolean =>
    hasRoom(holder, entry, facts.settings) && !holder.entries.some(({ ref }) => ref.key === entry.ref.key);
  const single = facts.settings.maxNumWrapped === 1;
  const open = single ? undefined : writes.find(takes);
  if (open) return open;
  // Joining the next write of a work keeps a stream of new objects from making a work each.
  if (isFull(pass) || stored.writing.some(takes)) return 'busy';
  const works = facts.caches.worksOf(desired.policy.name, desired.cluster, single ? entry.ref.key : undefined);
  if (works === 'unknown') return 'busy';
  for (const work of single ? [] : works) {
    if (!takes(work) || writes.some(({ base }) => base === work) || !stored.isWritable(work)) continue;
    const draft = planEntries(pass, work);
    if (takes(draft) || needsWrite(pass, work, draft)) writes.push(draft);
    if (takes(draft)) return draft;
  }
  if (!stored.canCreate || writes.some(({ base }) => base === undefined)) return 'busy';
  if (single && desired.bindingUid === undefined) return 'busy';
  for (let number = 0; ; number += 1) {
    const name = single
      ? singleWorkName(desired.bindingUid ?? '', facts.settings.wdsName, entry.uid, number)
      : numberedWorkName(desired.policy.name, facts.settings.wdsName, number);
    if (stored.isNameTaken(name)) continue;
    const draft = emptyDraft(desired, name);
    writes.push(draft);
    return draft;
  }
}
