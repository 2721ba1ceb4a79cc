import type { BindingEntry, Modulation } from '../../api/policy.js';
import { compareRevisions } from '../../kube/revision.js';
import type { Delivery } from '../../model/delivery-set.js';
import { entryFor, refOfEntry, sameContents, sameEntry, type Contents } from '../../model/policy/binding-spec.js';
import type { CompiledPolicy, Facts } from '../../model/policy/compiled-policy.js';
import { sameModulation } from '../../model/policy/modulation.js';
import type { Verdict } from '../../model/policy/verdict.js';
import type { SelectedObject } from '../../model/resolution.js';
import { selectionKeys, wakeKey, type WakeKey } from '../../model/wake-keys.js';

/** An entry or a destination, with the way to judge it on any facts. */
export interface Item {
  readonly key: string;
  readonly judge: (policy: CompiledPolicy, facts: Facts) => Verdict;
  /** What its verdict, and its removal, depend on. */
  readonly wakeOn: () => WakeKey[];
}

export interface PlanInput {
  readonly stored: Contents;
  readonly policy: CompiledPolicy;
  readonly entries: ReadonlyMap<string, SelectedObject>;
  readonly destinations: ReadonlyMap<string, number>;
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
  readonly leaving: Item[];
  /** What is kept because it cannot be judged. */
  readonly undecided: Item[];
}

const DESTINATION = 'cluster ';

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
    const had = stored.entries.get(key);
    const next = entryFor(entry.object, input.storable(entry.modulation));
    if (had && sameEntry(had, next)) continue;
    if (!input.mayWriteEntry(entry, had?.resourceVersion)) {
      plan.unconfirmed.entries.push(entry);
      continue;
    }
    plan.entries.set(key, next);
    if (plan.change !== 'content') plan.change = had && differsInStatusAlone(had, next, entry) ? 'status' : 'content';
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
  const weigh = (item: Item): void => {
    if (item.judge(policy, facts) === 'no') plan.leaving.push(item);
    else plan.undecided.push(item);
  };
  for (const [key, entry] of stored.entries) {
    if (input.entries.has(key)) continue;
    const ref = refOfEntry(entry);
    weigh({ key, judge: (of, on) => of.matchObject(ref, on).verdict, wakeOn: () => selectionKeys(ref) });
  }
  for (const cluster of stored.destinations) {
    if (input.destinations.has(cluster)) continue;
    const wakeOn = (): WakeKey[] => [
      wakeKey.cluster(cluster),
      wakeKey.mailbox(cluster),
      wakeKey.selectors,
      wakeKey.lists,
    ];
    weigh({ key: DESTINATION + cluster, judge: (of, on) => of.matchCluster(cluster, on), wakeOn });
  }
  return plan;
}

export function deliveriesLeavingWith({ entries, destinations }: Plan, key: string): Delivery[] {
  if (entries.has(key)) return [...destinations].map((cluster) => ({ key, cluster }));
  return [...entries.keys()].map((entry) => ({ key: entry, cluster: key.slice(DESTINATION.length) }));
}

export function removeFrom(plan: Plan, key: string): void {
  if (!plan.entries.delete(key)) plan.destinations.delete(key.slice(DESTINATION.length));
  plan.change = 'content';
}

/**
 * Whoever reads a Binding sends every entry to every destination. So new clusters wait until the leaving entries are
 * out, and new versions until the leaving clusters are.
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
    const had = stored.entries.get(key);
    if (had) plan.entries.set(key, had);
    else plan.entries.delete(key);
  }
  if (sameContents(plan, stored)) plan.change = 'none';
}

function differsInStatusAlone(had: BindingEntry, next: BindingEntry, { contentVersion }: SelectedObject): boolean {
  return (
    had.version === next.version &&
    sameModulation(had, next) &&
    compareRevisions(had.resourceVersion, contentVersion) >= 0 &&
    compareRevisions(had.resourceVersion, next.resourceVersion) < 0
  );
}
