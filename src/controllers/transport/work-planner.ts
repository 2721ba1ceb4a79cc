import { isDeepStrictEqual } from 'node:util';
import { apiVersionOf } from '../../api/identity.js';
import { owningPolicy } from '../../model/policy/binding-spec.js';
import { asksForStatus } from '../../model/policy/modulation.js';
import type { Decision, Entry } from '../../stages/select/selection.js';
import type { Customiser } from './customiser.js';
import type { Workplace } from '../../hub/workplace.js';
import { hasHealthCheck } from '../../model/health.js';
import { isRestore } from '../../features/restore/restore.js';
import { markOf, type Clearances, type Ruling } from '../../verify/removal-verifier.js';
import { isLetGo } from '../../model/removal-ledger.js';
import { limitIn } from '../../features/guards/removal-limiter.js';
import type { Trust } from '../../verify/cache-freshness.js';
import type { ObjectInfo } from '../../model/object-info.js';
import { isKeptAsData } from '../../model/work/data.js';
import type { Holds } from './holds.js';
import type { Orphaning } from './orphaning.js';
import { homeOf, overflowOf, slotIn } from '../../model/work/packing.js';
import { confirmRelease, release, type FleetFacts, type Release } from '../../stages/pack/release.js';
import type { Supplier } from './manifest-loader.js';
import type { Slot, Work } from '../../model/work/work.js';
import type { Draft } from '../../model/work/work-text.js';

/** What the mailboxes of one transport actor share. */
export interface Office extends Workplace {
  /** Every decision so far, merged. */
  readonly wanted: () => Decision;
  readonly trust: Trust;
  readonly customiser: Customiser;
  readonly supplier: Supplier;
  readonly clearances: Clearances;
}

/** `orphaning`: the member is to keep the object, and the rule or the record that ensures it is not in force yet. */
type Keep = 'undecided' | 'handover' | 'guard' | 'limit' | 'orphaning' | 'addon';

export interface Review {
  readonly draft: Draft;
  /** Keys that no longer fit, and must be added elsewhere before they are removed here. */
  readonly outgrown: string[];
  /** Why it keeps objects that it does not want, if it does. */
  readonly keeps: Set<Keep>;
}

/** An object that the caches would let go of. */
interface Leaving {
  readonly key: string;
  readonly slot: Slot;
  readonly marked: boolean;
  readonly cached: Release;
}

/** Decides what one Binding's works in one mailbox should hold. It writes nothing. */
export class Drafter {
  /** Keys of the objects that consistent reads have shown must stay on the member. The caches may never show it. */
  private readonly readAsKept = new Set<string>();

  constructor(
    private readonly office: Office,
    private readonly cluster: string,
    private readonly holds: Holds,
    private readonly orphaning: Orphaning,
  ) {}

  entry(key: string): Entry | undefined {
    const { entries, destinations } = this.office.wanted();
    return destinations.has(this.cluster) ? entries.get(key) : undefined;
  }

  holders(key: string): Work[] {
    return this.office.hub.works.holders(this.office.name, key, this.cluster);
  }

  /** The slot for an object that needs a place, once its body is at hand. */
  newSlot(entry: Entry): Slot | undefined {
    if (!this.holds.admits(entry)) return undefined;
    const { key } = entry.object;
    const home = homeOf(key, this.holders(key), this.office.hub.settings);
    return this.supply(entry, home && slotIn(home, key));
  }

  review(work: Work, onRuling: () => void): Review {
    const { hub, clearances } = this.office;
    const review: Review = {
      draft: this.emptyDraft(work.name, work),
      outgrown: [],
      keeps: new Set(),
    };
    const overflow = overflowOf(work, hub.settings);
    const slots = new Map<string, Slot>();
    const leaving: Leaving[] = [];
    let { bytes } = work;
    for (const slot of work.slots) {
      const { key } = slot.ref;
      if (slots.has(key)) continue;
      const entry = this.entry(key);
      const atHome = entry !== undefined && homeOf(key, this.holders(key), hub.settings) === work;
      let next = slot;
      if (atHome) {
        this.readAsKept.delete(key);
        next = this.supply(entry, slot) ?? slot;
      } else {
        const verdict = release(hub, work, slot);
        if (verdict.state === 'held' && entry === undefined) next = this.followed(slot, verdict.by) ?? slot;
        let keep = this.reasonToKeep(hub, verdict, work, slot) ?? (this.mayRemove(key) ? undefined : 'guard');
        if (keep === 'orphaning') next = this.withRule(slot);
        const isLeftBehind = keep === undefined && verdict.state === 'unwanted' && slot.orphan;
        if (isLeftBehind && !this.orphaning.recordContainers(slot)) keep = 'orphaning';
        if (keep) review.keeps.add(keep);
        else leaving.push({ key, slot, cached: verdict, marked: work.removing.has(markOf(key)) });
      }
      const growth = next.manifest.bytes - slot.manifest.bytes;
      const fits = !overflow.has(key) && (growth <= 0 || bytes + growth <= hub.settings.maxSizeWrapped);
      if (fits) bytes += growth;
      else if (atHome) review.outgrown.push(key);
      // An object that is on its way out may need a rule, however large it is.
      slots.set(key, fits || (!atHome && next.manifest === slot.manifest) ? next : slot);
    }
    const { guards, keepData } = this.office.wanted().claim;
    const question = (facts: FleetFacts, { slot, cached }: Leaving): Ruling => {
      const verdict = confirmRelease(facts, work, slot, cached);
      const keep = this.reasonToKeep(facts, verdict, work, slot);
      const claim = facts.claim(work.binding);
      // A guard may have been set a moment ago, or the moment before the policy was deleted.
      if (claim === 'unknown' || !isDeepStrictEqual(claim.guards, guards) || keep === 'undecided') return 'undecided';
      if (claim.keepData !== keepData) return 'undecided';
      // While removals are held, `reasonToKeep` does not look for keep marks, so its answer must not outlast the hold.
      if (!this.mayRemove(slot.ref.key)) return 'undecided';
      if (keep === 'orphaning' && verdict.state === 'unwanted') this.readAsKept.add(slot.ref.key);
      return keep ? 'stay' : 'go';
    };
    for (const [key, step] of clearances.review(work.key, leaving, question, onRuling)) {
      if (step === 'remove') for (const known of [slots, this.readAsKept]) known.delete(key);
      if (step === 'mark') review.draft.removing.push(markOf(key));
    }
    review.draft.slots.push(...slots.values());
    return review;
  }

  /** A draft with the policy's settings, and no objects yet. */
  emptyDraft(name: string, base?: Work): Draft {
    const applyOptions = this.office.wanted().claim.applyOptions ?? base?.applyOptions ?? {};
    return { name, base, slots: [], removing: [], orphans: this.orphansOnDelete(base), applyOptions };
  }

  /** The works carry the wish too, for when the policy goes while Bindery is down and its finalizer is forced off. */
  private orphansOnDelete(work?: Work): boolean {
    const { claim } = this.office.wanted();
    return claim.uid === '' || claim.outlivesPolicy ? (work?.orphans ?? false) : claim.guards.orphans;
  }

  private reasonToKeep(facts: FleetFacts, verdict: Release, work: Work, slot: Slot): Keep | undefined {
    const { orphaning } = this;
    const { state } = verdict;
    if (state === 'takenOver') {
      // An agent deletes an object when the last work that owns it lets go, and a work with a rule does not own it.
      const unowned = !orphaning.direct && slotIn(verdict.by, slot.ref.key)?.orphan;
      return unowned && !this.isRuleInForce(work, slot) ? 'orphaning' : undefined;
    }
    if (state !== 'unwanted') return state === 'held' ? 'handover' : 'undecided';
    const { hub, name } = this.office;
    const { claim } = this.office.wanted();
    const { key } = slot.ref;
    if (claim.source === 'none' && this.orphansOnDelete(work)) {
      // A policy that is deleted along with this one would otherwise inherit the object, and remove it.
      const last = hub.carriers(key, this.cluster).every((other) => other.orphans || other.binding === name);
      return slot.orphan && orphaning.isHeeded(work, key) && last ? undefined : 'orphaning';
    }
    const policy = hub.policies.items.get(name)?.metadata;
    if (limitIn(hub, claim) && !isLetGo(policy, { key, cluster: this.cluster })) return 'limit';
    if (this.mayRemove(key) && this.mustStay(facts, work, slot) && !this.isRuleInForce(work, slot)) return 'orphaning';
    return this.holds.keeps(slot) ? 'addon' : undefined;
  }

  private mayRemove(key: string): boolean {
    return this.office.guard.permitsRemovalOf({ key, cluster: this.cluster });
  }

  /** Whether the member is to keep an object that nothing wants, whatever rule its work has for it so far. */
  private mustStay(facts: FleetFacts, work: Work, slot: Slot): boolean {
    const { claim } = this.office.wanted();
    const binding = this.office.hub.bindings.items.get(work.binding)?.metadata;
    const isHandWritten = binding !== undefined && owningPolicy(binding) === undefined;
    // Once a policy is gone, a missing rule is the only record of its `keep-data: "false"`. KubeStellar writes no rules
    // at all, so a missing one says nothing of an object that only it has wrapped.
    const isKnown = claim.uid !== '' || isHandWritten || claim.keepData !== undefined || slot.uid === '';
    const asData = isKnown && work.pulled && isKeptAsData(slot.ref, claim.keepData, this.orphaning.direct);
    return asData || this.readAsKept.has(slot.ref.key) || this.orphaning.mustStay(facts, slot);
  }

  /** A rule that came with the object needs no wait, even if the member refuses the object. */
  private isRuleInForce(work: Work, { orphan, ref: { key } }: Slot): boolean {
    return orphan && (!work.newRules.has(markOf(key)) || this.orphaning.isHeeded(work, key));
  }

  /** Under `CreateOnly` an agent lets go of the object even if an update of it would be refused. */
  private withRule(slot: Slot): Slot {
    return { ...slot, orphan: true, createOnly: slot.createOnly || (!slot.orphan && !this.orphaning.direct) };
  }

  private supply(entry: Entry, stored: Slot | undefined): Slot | undefined {
    const { hub, name, trust, supplier } = this.office;
    const { destinations, claim } = this.office.wanted();
    const { cluster } = this;
    // The rule may stem from the `keep-data` of a policy that has gone ahead of its Binding.
    const keepsRule = claim.outlivesPolicy === true && stored?.orphan === true;
    return supplier.supply({
      entry,
      cluster,
      stored,
      orphan: keepsRule || this.orphaning.needsRule(entry.object, claim.keepData, entry.modulation.createOnly ?? false),
      pulled: !this.orphaning.direct,
      reported: asksForStatus(entry.modulation) || isRestore(entry.object) || this.isHealthAwaited(entry.object),
      clusterTrusted: hub.works.hasMailbox(name, cluster) || trust.isFresh(destinations.get(cluster) ?? -Infinity),
      handingOver: false,
    });
  }

  /** An object that waits for another policy's work is kept up to date, or the two works would disagree on it. */
  private followed(stored: Slot, heirs: readonly string[]): Slot | undefined {
    const { hub, name, supplier } = this.office;
    const object = hub.object(stored.ref);
    if (typeof object === 'string' || heirs.includes(name)) return undefined;
    const modulation = { createOnly: stored.createOnly };
    const entry = { object, modulation, asOf: -Infinity, body: undefined, contentVersion: object.resourceVersion };
    const { cluster } = this;
    const { claim } = this.office.wanted();
    // The rule of a policy that takes over would be needed here at the end, so it is written at once.
    const keepers = [...(claim.source === 'none' ? [] : [claim]), ...heirs.map((heir) => hub.claim(heir))];
    const orphan =
      stored.orphan || keepers.some(({ keepData }) => this.orphaning.needsRule(object, keepData, stored.createOnly));
    return supplier.supply({
      entry,
      cluster,
      stored,
      orphan,
      pulled: !this.orphaning.direct,
      reported: stored.reported,
      clusterTrusted: true,
      handingOver: true,
    });
  }

  private isHealthAwaited(object: ObjectInfo): boolean {
    const { addons, catalog } = this.office.hub;
    const type = addons?.watchesHealth ? catalog.find(object) : undefined;
    return type !== undefined && hasHealthCheck({ apiVersion: apiVersionOf(type), kind: type.kind });
  }
}
