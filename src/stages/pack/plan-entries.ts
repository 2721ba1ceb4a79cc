import type { Hold } from '../../model/gates.js';
import type { ObjectInfo } from '../../model/object-info.js';
import { asksForStatus } from '../../model/policy/modulation.js';
import type { SelectedObject } from '../../model/resolution.js';
import { wakeKey } from '../../model/wake-keys.js';
import type { Draft } from '../../model/work/draft.js';
import { isRestored } from '../../model/work/inherited.js';
import { markOf } from '../../model/work/names.js';
import { entryIn, homeOf, overflowOf } from '../../model/work/packing.js';
import type { ManifestEntry, Work } from '../../model/work/work.js';
import { nextRemovalStep, type RemovalStep } from '../../verify/removal-verifier.js';
import { decideRemoval, type Kept, type Removal } from './decide-removal.js';
import { isDirectCluster, needsRule, orphansOnDelete } from './orphaning.js';
import type { DesiredWorks, EntryRequest, LoadedEntry, Pass } from './plan.js';

/** What a stored work should hold next: each entry is brought up to date, kept, marked for removal or left out. */
export function planEntries(pass: Pass, work: Work): Draft {
  const { desired, facts, plan } = pass;
  const draft = emptyDraft(desired, work.name, work);
  const overflow = overflowOf(work, facts.settings);
  const removalFacts = { ...facts, work, from: desired };
  const [removals, kept, seen]: [Removal[], Kept[], Set<string>] = [[], [], new Set()];
  let { bytes } = work;
  for (const entry of work.entries) {
    const { key } = entry.ref;
    if (seen.has(key)) continue;
    seen.add(key);
    const selected = desired.selected(key);
    const isHome = selected !== undefined && homeWork(pass, key) === work;
    const inherited = entry.inherited || (isHome && desired.rollout && isRestored(work, entry, desired.rollout));
    let next = entry;
    let step: RemovalStep = 'keep';
    if (isHome) {
      next = updated(pass, requestFor(pass, selected, entry), entry);
    } else {
      const decision = decideRemoval(entry, removalFacts, facts.gates);
      if (decision.action === 'remove') {
        const marked = work.removing.has(markOf(key));
        removals.push({ key, marked, entry, newOwner: decision.newOwner });
        step = nextRemovalStep(marked, facts.removalState(work, key));
      } else {
        kept.push(decision);
        next = keptEntry(pass, entry, decision);
      }
    }
    if (step === 'keep' && facts.awaitedRules?.has(key)) next = { ...next, orphan: true };
    const growth = next.manifest.bytes - entry.manifest.bytes;
    const fits = !overflow.has(key) && (growth <= 0 || bytes + growth <= facts.settings.maxSizeWrapped);
    if (fits) bytes += growth;
    else if (isHome) plan.outgrown.add(key);
    if ((isHome || step === 'remove') && facts.readAsKept.has(key)) plan.noLongerKept.push(key);
    if (step === 'remove') continue;
    if (step !== 'keep') draft.removing.push(markOf(key));
    // An object that is on its way out may need a rule, however large it is.
    draft.entries.push(inheritedIf(fits || (!isHome && next.manifest === entry.manifest) ? next : entry, inherited));
  }
  plan.reads.set(work, removals);
  plan.holds.removals.set(work.name, kept);
  return draft;
}

/** The entry for an object that needs a place in a work. */
export function newEntry(pass: Pass, selected: SelectedObject): LoadedEntry | 'held' {
  const { desired, facts } = pass;
  const { object } = selected;
  const holdAdd = facts.gates.holdAdd(object, desired);
  // An object that another work carries is on the cluster already, so this is no addition. That matters only to a gate,
  // to the record of which content the member's status is about, and to an undo.
  const isGated = (holdAdd ?? facts.gates.holdUpdate(object, desired)) !== undefined;
  const isReported = asksForStatus(selected.modulation) && facts.hasUnexplainedReport(object.key);
  const mayBeUndone = desired.rollout?.stable !== undefined;
  const carriers = isGated || isReported || mayBeUndone ? facts.carriers(object.key) : [];
  if (carriers === 'unknown') {
    const wakeOn = [wakeKey.mailbox(desired.cluster), wakeKey.lists];
    pass.plan.holds.changes.set(object.key, { gate: 'mailbox', state: 'checking', wakeOn });
    return 'held';
  }
  if (!isAllowed(pass, object, carriers.length > 0 ? undefined : holdAdd)) return 'held';
  const home = homeWork(pass, object.key);
  const loaded = load(pass, requestFor(pass, selected, home && entryIn(home, object.key)));
  if (typeof loaded === 'string') return loaded;
  const entry = inheritedIf(loaded, mayBeUndone && carriers.some((work) => passesOn(work, object.key, desired)));
  if (carriers.length === 0) return entry;
  const isDelivered = carriers.some((work) => entryIn(work, object.key)?.manifest.hash === entry.manifest.hash);
  return isDelivered || isAllowed(pass, object, facts.gates.holdUpdate(object, desired)) ? entry : 'held';
}

/** A draft with the policy's settings, and no objects yet. */
export function emptyDraft(desired: DesiredWorks, name: string, base?: Work): Draft {
  const { policy } = desired;
  const rollout = desired.isDestination ? desired.rollout : base?.rollout;
  const applyOptions = policy.applyOptions ?? base?.applyOptions ?? {};
  return { name, base, entries: [], removing: [], orphans: orphansOnDelete(policy, base), applyOptions, rollout };
}

/** Whether the copy in this work shows that the cluster had the object before the policy's revision brought it. */
function passesOn(work: Work, key: string, { policy }: DesiredWorks): boolean {
  return work.binding !== policy.name || entryIn(work, key)?.inherited === true;
}

function inheritedIf(entry: ManifestEntry, inherited: boolean | undefined): ManifestEntry {
  return !entry.inherited === !inherited ? entry : { ...entry, inherited };
}

function homeWork({ desired, facts }: Pass, key: string): Work | undefined {
  const holders = facts.caches.worksOf(desired.policy.name, desired.cluster, key);
  return holders === 'unknown' ? undefined : homeOf(key, holders, facts.settings);
}

function updated(pass: Pass, request: EntryRequest, stored: ManifestEntry): ManifestEntry {
  const { object } = request.selected;
  const entry = load(pass, request);
  if (typeof entry === 'string') return stored;
  if (entry.manifest.hash === stored.manifest.hash) return entry;
  return isAllowed(pass, object, pass.facts.gates.holdUpdate(object, pass.desired)) ? entry : stored;
}

function load({ facts, plan }: Pass, request: EntryRequest): LoadedEntry | 'held' {
  const loaded = facts.entryFor(request);
  if (typeof loaded === 'string') return loaded;
  const entry = facts.complete?.(request, loaded) ?? loaded;
  if (!('gate' in entry)) return entry;
  plan.holds.changes.set(loaded.ref.key, entry);
  return 'held';
}

function isAllowed({ plan }: Pass, { key }: ObjectInfo, hold: Hold | undefined): boolean {
  plan.holds.changes.set(key, hold ?? 'allowed');
  return hold === undefined;
}

function requestFor({ desired, facts }: Pass, selected: SelectedObject, stored?: ManifestEntry): EntryRequest {
  const { policy, cluster } = desired;
  const { object, modulation } = selected;
  const direct = isDirectCluster(facts.caches, cluster);
  // The rule may stem from the `keep-data` of a policy that was deleted ahead of its Binding.
  const keepsRule = policy.outlivesPolicy === true && stored?.orphan === true;
  // A kept workload that has left the works may still use a followed object, and only the rule tells of that.
  const hasKeptUser = selected.followed && (selected.followed.kept || (stored?.followed && stored.orphan));
  const orphan = keepsRule || hasKeptUser === true || needsRule(object, policy, modulation.createOnly ?? false, direct);
  const reported = asksForStatus(modulation) || facts.gates.needsStatus(object);
  return { selected, cluster, stored, orphan, reported, pulled: !direct, handingOver: false };
}

function keptEntry(pass: Pass, stored: ManifestEntry, kept: Kept): ManifestEntry {
  const { desired, facts } = pass;
  const { policy, cluster } = desired;
  const { createOnly, reported } = stored;
  const direct = isDirectCluster(facts.caches, cluster);
  if (kept.action === 'addOrphaningRule') {
    // Under `CreateOnly` an agent applies the rule even if an update of the object would be refused.
    return { ...stored, orphan: true, createOnly: createOnly || (!stored.orphan && !direct) };
  }
  if (kept.action !== 'keep' || kept.reason !== 'handover' || desired.selected(stored.ref.key)) return stored;
  if (desired.isStaged) return stored;
  // An object that waits for another policy's work is kept up to date, or the two works would disagree on it.
  const object = facts.caches.object(stored.ref);
  if (typeof object === 'string' || kept.newOwners.includes(policy.name)) return stored;
  const contentVersion = object.resourceVersion;
  const selected = { object, modulation: { createOnly }, asOf: -Infinity, body: undefined, contentVersion };
  // The rule of a policy that takes over would be needed here at the end, so it is written at once.
  const newOwners = kept.newOwners.map((name) => facts.caches.policy(name)).filter((each) => each !== 'unknown');
  const owners = policy.source === 'none' ? newOwners : [policy, ...newOwners];
  const orphan = stored.orphan || owners.some((each) => needsRule(object, each, createOnly, direct));
  return updated(pass, { selected, cluster, stored, orphan, reported, pulled: !direct, handingOver: true }, stored);
}
