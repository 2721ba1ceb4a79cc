import type { ObjectRef } from '../../api/identity.js';
import type { BindingEntry, Modulation } from '../../api/policy.js';
import { compareRevisions } from '../../kube/revision.js';
import type { Delivery } from '../../model/delivery-set.js';
import type { FleetFacts } from '../../model/facts.js';
import type { Gates, Hold } from '../../model/gates.js';
import { entryFor, refOfEntry, sameContents, sameEntry, type Contents } from '../../model/policy/binding-spec.js';
import type { CompiledPolicy } from '../../model/policy/compiled-policy.js';
import { sameModulation } from '../../model/policy/modulation.js';
import { either, type Verdict } from '../../model/policy/verdict.js';
import type { SelectedObject } from '../../model/resolution.js';
import { selectionKeys, wakeKey, type WakeKey } from '../../model/wake-keys.js';
import { markOf } from '../../model/work/names.js';
import type { Selection } from './selection.js';

type Facts = Pick<FleetFacts, 'catalog' | 'object' | 'cluster' | 'follows'>;

/** An entry or a destination, and how to match it against the caches or against live reads. */
export interface StoredItem {
  readonly key: string;
  readonly match: (policy: CompiledPolicy, facts: Facts) => Verdict;
  /** What its verdict, and its removal, depend on. */
  readonly wakeOn: () => WakeKey[];
}

export interface PlanInput extends Pick<Selection, 'policy' | 'entries' | 'destinations'> {
  readonly stored: Contents;
  readonly facts: Facts;
  /** Leaves out what the installed CRD would prune, which would otherwise be written for ever. */
  readonly storable: (modulation: Modulation) => Modulation;
  readonly mayWriteEntry: (entry: SelectedObject, storedVersion: string | undefined) => boolean;
  readonly mayAddDestination: (cluster: string, asOf: number) => boolean;
}

export interface Plan {
  /** Everything stored, with the additions and updates that may be written. It removes nothing. */
  readonly entries: Map<string, BindingEntry>;
  readonly destinations: Set<string>;
  /** `status` if versions alone have moved, through changes that are not delivered. */
  change: 'none' | 'status' | 'content';
  readonly unconfirmed: { entries: SelectedObject[]; destinations: string[] };
  /** What the caches say is no longer selected. */
  readonly leaving: StoredItem[];
  /** What is kept because the caches cannot tell whether it is selected. */
  readonly undecided: StoredItem[];
}

const DESTINATION = 'cluster ';
// Keeps the mark well inside what annotations may hold; the rest leave in later rounds.
const MAX_MARKS = 4_000;

/** What a Binding gains at once, what it gains once that is confirmed, and what it may come to lose. */
export function planBinding(input: PlanInput): Plan {
  const { stored, policy, facts } = input;
  const plan: Plan = {
    entries: new Map(stored.entries),
    destinations: new Set(stored.destinations),
    change: 'none',
    unconfirmed: { entries: [], destinations: [] },
    leaving: [],
    undecided: [],
  };
  for (const [key, entry] of input.entries) {
    const before = stored.entries.get(key);
    const next = entryFor(entry.object, input.storable(entry.modulation));
    if (before && sameEntry(before, next)) continue;
    if (!input.mayWriteEntry(entry, before?.resourceVersion)) {
      plan.unconfirmed.entries.push(entry);
      continue;
    }
    plan.entries.set(key, next);
    if (plan.change !== 'content')
      plan.change = before && differsInStatusAlone(before, next, entry) ? 'status' : 'content';
  }
  for (const [cluster, asOf] of input.destinations) {
    if (stored.destinations.has(cluster)) continue;
    if (input.mayAddDestination(cluster, asOf)) {
      plan.destinations.add(cluster);
      plan.change = 'content';
    } else {
      plan.unconfirmed.destinations.push(cluster);
    }
  }
  const classify = (item: StoredItem): void => {
    if (item.match(policy, facts) === 'no') plan.leaving.push(item);
    else plan.undecided.push(item);
  };
  for (const [key, entry] of stored.entries) {
    if (input.entries.has(key)) continue;
    const ref = refOfEntry(entry);
    const clusters = [...(policy.dependencies ? plan.destinations : [])];
    classify({ key, match: (of, on) => matchEntry(of, ref, clusters, on), wakeOn: () => selectionKeys(ref) });
  }
  for (const cluster of stored.destinations) {
    if (input.destinations.has(cluster)) continue;
    const keys = [wakeKey.cluster(cluster), wakeKey.mailbox(cluster), wakeKey.selectors, wakeKey.lists];
    classify({ key: DESTINATION + cluster, match: (of, on) => of.matchCluster(cluster, on), wakeOn: () => keys });
  }
  return plan;
}

/** Whether the policy selects the object, or follows it to one of these clusters. */
export function matchEntry(policy: CompiledPolicy, ref: ObjectRef, clusters: Iterable<string>, facts: Facts): Verdict {
  let { verdict } = policy.matchObject(ref, facts);
  for (const cluster of policy.dependencies ? clusters : []) {
    if (verdict === 'yes') break;
    if (policy.matchCluster(cluster, facts) !== 'no') verdict = either(verdict, facts.follows(policy, ref, cluster));
  }
  return verdict;
}

interface RemovalGates extends Pick<Gates, 'holdDeletion' | 'holdOnAll'> {
  /** Whether the policy's own gates let it drop everything that has left. It is asked only if something could go. */
  readonly permits: () => boolean;
}

/** The leaving items that the gates let through to be marked and confirmed, and the holds on the rest. */
export function allowedRemovals(plan: Plan, gates: RemovalGates): { allowed: StoredItem[]; holds: Hold[] } {
  const onAll = plan.leaving.length > 0 ? gates.holdOnAll() : undefined;
  const holds = onAll ? [onAll] : [];
  const isHeld = (delivery: Delivery): boolean => {
    const hold = gates.holdDeletion({ delivery });
    if (hold) holds.push(hold);
    return hold !== undefined;
  };
  // A user may release some deliveries while the others stay held. An item goes once none of its own is held.
  const released = plan.leaving.filter(
    ({ key }) => !onAll || (onAll.hasExceptions && !deliveriesLeavingWith(plan, key).some(isHeld)),
  );
  return { allowed: released.length > 0 && gates.permits() ? released : [], holds };
}

function deliveriesLeavingWith({ entries, destinations }: Plan, key: string): Delivery[] {
  if (entries.has(key)) return [...destinations].map((cluster) => ({ key, cluster }));
  return [...entries.keys()].map((entry) => ({ key: entry, cluster: key.slice(DESTINATION.length) }));
}

/** Takes the confirmed removals out of the plan, and returns the Binding's mark for those still to be confirmed. */
export function takeRemovals(plan: Plan, steps: ReadonlyMap<string, 'mark' | 'remove' | 'keep'>): string | undefined {
  const marks: string[] = [];
  for (const [key, step] of steps) {
    if (step === 'mark' && marks.length < MAX_MARKS) marks.push(markOf(key));
    if (step !== 'remove') continue;
    if (!plan.entries.delete(key)) plan.destinations.delete(key.slice(DESTINATION.length));
    plan.change = 'content';
  }
  return marks.sort().join(',') || undefined;
}

/** What is stored, less what the plan has dropped. */
export function withoutAdditions(plan: Plan, stored: Contents): Contents {
  return {
    entries: new Map([...stored.entries].filter(([key]) => plan.entries.has(key))),
    destinations: new Set([...stored.destinations].filter((cluster) => plan.destinations.has(cluster))),
  };
}

/**
 * Another transport sends every entry of a Binding to every destination, and removals lag behind additions. If one
 * edit swapped both the objects and the clusters, the old objects would reach the new clusters meanwhile. So new
 * clusters wait until the leaving entries are out, and new versions until the leaving clusters are.
 */
export function deferCrossings(plan: Plan, stored: Contents): void {
  const entriesLeave = plan.leaving.some(({ key }) => plan.entries.has(key));
  const clustersLeave = plan.leaving.some(
    ({ key }) => !stored.entries.has(key) && plan.destinations.has(key.slice(DESTINATION.length)),
  );
  if (!entriesLeave && !clustersLeave) return;
  for (const cluster of entriesLeave ? plan.destinations : []) {
    if (!stored.destinations.has(cluster)) plan.destinations.delete(cluster);
  }
  for (const key of clustersLeave ? plan.entries.keys() : []) {
    const before = stored.entries.get(key);
    if (before) plan.entries.set(key, before);
    else plan.entries.delete(key);
  }
  if (sameContents(plan, stored)) plan.change = 'none';
}

function differsInStatusAlone(before: BindingEntry, next: BindingEntry, { contentVersion }: SelectedObject): boolean {
  return (
    before.version === next.version &&
    sameModulation(before, next) &&
    compareRevisions(before.resourceVersion, contentVersion) >= 0 &&
    compareRevisions(before.resourceVersion, next.resourceVersion) < 0
  );
}
