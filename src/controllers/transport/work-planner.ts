import { isDeepStrictEqual } from 'node:util';
import type { FleetFacts } from '../../model/facts.js';
import type { Hold } from '../../model/gates.js';
import { owningPolicy } from '../../model/policy/binding-spec.js';
import { asksForStatus } from '../../model/policy/modulation.js';
import type { Decision, SelectedObject } from '../../model/resolution.js';
import { deliveryKeys, wakeKey, type WakeKey } from '../../model/wake-keys.js';
import { isKeptAsData } from '../../model/work/data.js';
import { markOf } from '../../model/work/names.js';
import { entryIn, homeOf, overflowOf } from '../../model/work/packing.js';
import type { ManifestEntry, Work } from '../../model/work/work.js';
import type { Draft } from '../../model/work/work-text.js';
import type { Requeue } from '../../runtime/requeue.js';
import { confirmRelease, release, type Release } from '../../stages/pack/release.js';
import type { CacheFreshness } from '../../verify/cache-freshness.js';
import type { RemovalVerdict, RemovalVerifier } from '../../verify/removal-verifier.js';
import type { Customiser } from './customiser.js';
import type { TransportDependencies } from './dependencies.js';
import type { Holds } from './holds.js';
import type { ManifestLoader } from './manifest-loader.js';
import type { Orphaning } from './orphaning.js';

/** What the mailboxes of one transport actor share. */
export interface MailboxContext extends TransportDependencies {
  /** Every decision so far, merged. */
  readonly wanted: () => Decision;
  readonly freshness: CacheFreshness;
  readonly customiser: Customiser;
  readonly loader: ManifestLoader;
  readonly removals: RemovalVerifier;
  readonly requeue: Requeue;
}

/** `orphaning`: the member is to keep the object, and the rule or the record that ensures it is not in force yet. */
type Keep = 'undecided' | 'handover' | 'orphaning' | Hold;

export interface Review {
  readonly draft: Draft;
  /** Keys that no longer fit, and must be added elsewhere before they are removed here. */
  readonly outgrown: string[];
  /** Why it keeps objects that it does not want, if it does. A gate's name comes with its hold. */
  readonly keeps: Map<string, Hold | undefined>;
}

/** An object that the caches would let go of. */
interface Leaving {
  readonly key: string;
  readonly entry: ManifestEntry;
  readonly marked: boolean;
  readonly cached: Release;
}

/** Decides what one Binding's works in one mailbox should hold. It writes nothing. */
export class WorkPlanner {
  /** Keys of the objects that consistent reads have shown must stay on the member. The caches may never show it. */
  private readonly readAsKept = new Set<string>();

  constructor(
    private readonly context: MailboxContext,
    private readonly cluster: string,
    private readonly holds: Holds,
    private readonly orphaning: Orphaning,
  ) {}

  selected(key: string): SelectedObject | undefined {
    const { entries, destinations } = this.context.wanted();
    return destinations.has(this.cluster) ? entries.get(key) : undefined;
  }

  holders(key: string): Work[] {
    return this.context.caches.works.holders(this.context.name, key, this.cluster);
  }

  /** The slot for an object that needs a place, once its body is at hand. */
  newEntry(selected: SelectedObject): ManifestEntry | undefined {
    if (!this.holds.admits(selected)) return undefined;
    const { key } = selected.object;
    const home = homeOf(key, this.holders(key), this.context.settings);
    return this.supply(selected, home && entryIn(home, key));
  }

  review(work: Work, onVerdict: () => void): Review {
    const { caches, removals } = this.context;
    const review: Review = {
      draft: this.emptyDraft(work.name, work),
      outgrown: [],
      keeps: new Map(),
    };
    const overflow = overflowOf(work, this.context.settings);
    const entries = new Map<string, ManifestEntry>();
    const leaving: Leaving[] = [];
    let { bytes } = work;
    for (const entry of work.entries) {
      const { key } = entry.ref;
      if (entries.has(key)) continue;
      const selected = this.selected(key);
      const atHome = selected !== undefined && homeOf(key, this.holders(key), this.context.settings) === work;
      let next = entry;
      if (atHome) {
        this.readAsKept.delete(key);
        next = this.supply(selected, entry) ?? entry;
        if (next.manifest.hash !== entry.manifest.hash && !this.holds.admitsUpdate(selected)) next = entry;
      } else {
        const verdict = release(caches, work, entry);
        if (verdict.state === 'held' && selected === undefined) next = this.followed(entry, verdict.by) ?? entry;
        let keep = this.reasonToKeep(caches, verdict, work, entry);
        if (keep === 'orphaning') next = this.withRule(entry);
        const isLeftBehind = keep === undefined && verdict.state === 'unwanted' && entry.orphan;
        if (isLeftBehind && !this.orphaning.recordContainers(entry)) keep = 'orphaning';
        if (keep) this.context.requeue.on(this.wakeKeys(keep, entry));
        if (typeof keep === 'string') review.keeps.set(keep, undefined);
        else if (keep) review.keeps.set(keep.gate, keep);
        else leaving.push({ key, entry, cached: verdict, marked: work.removing.has(markOf(key)) });
      }
      const growth = next.manifest.bytes - entry.manifest.bytes;
      const fits = !overflow.has(key) && (growth <= 0 || bytes + growth <= this.context.settings.maxSizeWrapped);
      if (fits) bytes += growth;
      else if (atHome) review.outgrown.push(key);
      // An object that is on its way out may need a rule, however large it is.
      entries.set(key, fits || (!atHome && next.manifest === entry.manifest) ? next : entry);
    }
    const { guards, keepData } = this.context.wanted().policy;
    const question = (facts: FleetFacts, { entry, cached }: Leaving): RemovalVerdict => {
      const verdict = confirmRelease(facts, work, entry, cached);
      const keep = this.reasonToKeep(facts, verdict, work, entry);
      const policy = facts.policy(work.binding);
      // A guard may have been set a moment ago, or the moment before the policy was deleted.
      if (policy === 'unknown' || !isDeepStrictEqual(policy.guards, guards) || keep === 'undecided') return 'undecided';
      if (policy.keepData !== keepData) return 'undecided';
      // While a gate holds it, `reasonToKeep` does not look for keep marks, so its answer must not outlast the hold.
      if (typeof keep === 'object') return 'undecided';
      if (keep === 'orphaning' && verdict.state === 'unwanted') this.readAsKept.add(entry.ref.key);
      return keep ? 'stay' : 'go';
    };
    for (const [key, step] of removals.review(work.key, leaving, question, onVerdict)) {
      if (step === 'remove') for (const known of [entries, this.readAsKept]) known.delete(key);
      if (step === 'mark') review.draft.removing.push(markOf(key));
    }
    review.draft.entries.push(...entries.values());
    return review;
  }

  /** A draft with the policy's settings, and no objects yet. */
  emptyDraft(name: string, base?: Work): Draft {
    const applyOptions = this.context.wanted().policy.applyOptions ?? base?.applyOptions ?? {};
    return { name, base, entries: [], removing: [], orphans: this.orphansOnDelete(base), applyOptions };
  }

  /** The works carry the wish too, for when the policy goes while Bindery is down and its finalizer is forced off. */
  private orphansOnDelete(work?: Work): boolean {
    const { policy } = this.context.wanted();
    return policy.uid === '' || policy.outlivesPolicy ? (work?.orphans ?? false) : policy.guards.orphans;
  }

  private reasonToKeep(facts: FleetFacts, verdict: Release, work: Work, entry: ManifestEntry): Keep | undefined {
    const { orphaning } = this;
    const { state } = verdict;
    if (state === 'takenOver') {
      // An agent deletes an object when the last work that owns it lets go, and a work with a rule does not own it.
      const unowned = !orphaning.direct && entryIn(verdict.by, entry.ref.key)?.orphan;
      return unowned && !this.isRuleInForce(work, entry) ? 'orphaning' : this.holds.removalHold(entry, 'moved');
    }
    if (state !== 'unwanted') return state === 'held' ? 'handover' : 'undecided';
    const { caches, name } = this.context;
    const { policy: compiled } = this.context.wanted();
    const { key } = entry.ref;
    if (compiled.source === 'none' && this.orphansOnDelete(work)) {
      // A policy that is deleted along with this one would otherwise inherit the object, and remove it.
      const last = caches.carriers(key, this.cluster).every((other) => other.orphans || other.binding === name);
      return entry.orphan && orphaning.isHeeded(work, key) && last
        ? this.holds.removalHold(entry, 'orphaned')
        : 'orphaning';
    }
    const hold = this.holds.removalHold(entry, 'unwanted');
    return hold ?? (this.mustStay(facts, work, entry) && !this.isRuleInForce(work, entry) ? 'orphaning' : undefined);
  }

  private wakeKeys(keep: Keep, { ref }: ManifestEntry): WakeKey[] {
    const { cluster, context } = this;
    // Whatever holds it, it may come to be wanted or taken over.
    const keys = [...deliveryKeys(ref, cluster), wakeKey.policy(context.name)];
    if (typeof keep === 'object') return [...keys, ...keep.wakeOn];
    return keep === 'orphaning' ? [...keys, wakeKey.mailbox(cluster)] : keys;
  }

  /** Whether the member is to keep an object that nothing wants, whatever rule its work has for it so far. */
  private mustStay(facts: FleetFacts, work: Work, entry: ManifestEntry): boolean {
    const { policy } = this.context.wanted();
    const binding = this.context.caches.bindings.items.get(work.binding)?.metadata;
    const isHandWritten = binding !== undefined && owningPolicy(binding) === undefined;
    // Once a policy is gone, a missing rule is the only record of its `keep-data: "false"`. KubeStellar writes no rules
    // at all, so a missing one says nothing of an object that only it has wrapped.
    const isKnown = policy.uid !== '' || isHandWritten || policy.keepData !== undefined || entry.uid === '';
    const asData = isKnown && work.pulled && isKeptAsData(entry.ref, policy.keepData, this.orphaning.direct);
    return asData || this.readAsKept.has(entry.ref.key) || this.orphaning.mustStay(facts, entry);
  }

  /** A rule that came with the object needs no wait, even if the member refuses the object. */
  private isRuleInForce(work: Work, { orphan, ref: { key } }: ManifestEntry): boolean {
    return orphan && (!work.newRules.has(markOf(key)) || this.orphaning.isHeeded(work, key));
  }

  /** Under `CreateOnly` an agent lets go of the object even if an update of it would be refused. */
  private withRule(entry: ManifestEntry): ManifestEntry {
    return { ...entry, orphan: true, createOnly: entry.createOnly || (!entry.orphan && !this.orphaning.direct) };
  }

  private supply(selected: SelectedObject, stored: ManifestEntry | undefined): ManifestEntry | undefined {
    const { caches, name, freshness, loader } = this.context;
    const { destinations, policy } = this.context.wanted();
    const { cluster } = this;
    // The rule may stem from the `keep-data` of a policy that has gone ahead of its Binding.
    const keepsRule = policy.outlivesPolicy === true && stored?.orphan === true;
    return loader.supply({
      selected,
      cluster,
      stored,
      orphan:
        keepsRule ||
        this.orphaning.needsRule(selected.object, policy.keepData, selected.modulation.createOnly ?? false),
      pulled: !this.orphaning.direct,
      reported: asksForStatus(selected.modulation) || this.context.gates.needsStatus(selected.object),
      clusterTrusted:
        caches.works.hasMailbox(name, cluster) || freshness.isFresh(destinations.get(cluster) ?? -Infinity),
      handingOver: false,
    });
  }

  /** An object that waits for another policy's work is kept up to date, or the two works would disagree on it. */
  private followed(stored: ManifestEntry, newOwners: readonly string[]): ManifestEntry | undefined {
    const { caches, name, loader } = this.context;
    const object = caches.object(stored.ref);
    if (typeof object === 'string' || newOwners.includes(name)) return undefined;
    const modulation = { createOnly: stored.createOnly };
    const selected = { object, modulation, asOf: -Infinity, body: undefined, contentVersion: object.resourceVersion };
    const { cluster } = this;
    const { policy } = this.context.wanted();
    // The rule of a policy that takes over would be needed here at the end, so it is written at once.
    const keepers = [
      ...(policy.source === 'none' ? [] : [policy]),
      ...newOwners.map((newOwner) => caches.policy(newOwner)),
    ];
    const orphan =
      stored.orphan || keepers.some(({ keepData }) => this.orphaning.needsRule(object, keepData, stored.createOnly));
    return loader.supply({
      selected,
      cluster,
      stored,
      orphan,
      pulled: !this.orphaning.direct,
      reported: stored.reported,
      clusterTrusted: true,
      handingOver: true,
    });
  }
}
