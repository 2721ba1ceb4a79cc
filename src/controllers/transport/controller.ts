import { typeKey } from '../../api/identity.js';
import { isListing } from '../../cache/cache.js';
import { isLoading } from '../../cache/policy-caches.js';
import { removalWaits } from '../../cache/terminating-works.js';
import { ALL } from '../../cache/transform-cache.js';
import { dependsOnStatus } from '../../model/health/health.js';
import { sameModulation } from '../../model/policy/modulation.js';
import { NO_PROFILES } from '../../model/profile/profile.js';
import type { Decision, SelectedObject, TransportReport } from '../../model/resolution.js';
import { sharedKeys, wakeKey } from '../../model/wake-keys.js';
import type { Work } from '../../model/work/work.js';
import type { Behaviour, Inspection } from '../../runtime/behaviour.js';
import { Debounce } from '../../runtime/debounce.js';
import { Requeue } from '../../runtime/requeue.js';
import { isDirectCluster } from '../../stages/pack/orphaning.js';
import { compare, obtain, sum } from '../../util/collections.js';
import { CacheFreshness } from '../../verify/cache-freshness.js';
import { RemovalVerifier } from '../../verify/removal-verifier.js';
import { Customiser } from './customiser.js';
import type { TransportDependencies } from './dependencies.js';
import { HiddenWorks } from './hidden-works.js';
import { Mailbox, type MailboxServices } from './mailbox.js';
import { ManifestLoader } from './manifest-loader.js';
import type { TransportMessage } from './messages.js';
import { OptOutCheck } from './staging.js';
import { UnreachableMailboxes } from './unreachable-mailboxes.js';

// A work that keeps entries is planned again whole, which costs about as much as this many objects.
const OBJECTS_PER_WORK = 20;
// A report walks every mailbox. With more than this many, one after each write would cost more than the writes.
const FEW_MAILBOXES = 8;
const REPORT_PAUSE_MS = 100;
// Delivery must go on even if the WorkStatuses are never listed.
const REPORTS_PATIENCE_MS = 5_000;

/**
 * Brings one Binding's ManifestWorks, in every mailbox, to what its policy actor has decided. It only gathers facts and
 * does I/O: `planWorks` decides what goes into a work, and `decideRemoval` what may leave it.
 */
export class TransportController implements Behaviour<TransportMessage> {
  private wanted: Decision | undefined;
  private readonly shared: MailboxServices;
  private readonly customiser: Customiser;
  private readonly hiddenWorks: HiddenWorks;
  private readonly mailboxes = new Map<string, Mailbox>();
  private readonly unreachable: UnreachableMailboxes;
  /** Somebody else has written one of its works since the last turn. */
  private sawOtherWriter = false;
  private settledSerial = 0;
  /** The policy's status waits for this, so until then no mailbox is put off: a stream of edits would never let it end. */
  private hasSettled = false;
  private lastReport = '';
  private reportedAt = -Infinity;
  private readonly nextReport: Debounce;
  private readonly startedAt = performance.now();
  private readonly reportsPatience: Debounce;

  constructor(private readonly deps: TransportDependencies) {
    const freshness = new CacheFreshness(deps);
    const wanted = (): Decision => this.wanted as Decision;
    const enqueue = (key: string, cluster: string): void => this.mailboxes.get(cluster)?.enqueueObject(key);
    this.customiser = new Customiser(deps, freshness, () => wanted().policy, enqueue);
    this.shared = {
      wanted,
      freshness,
      customiser: this.customiser,
      optOut: new OptOutCheck(deps, freshness),
      loader: new ManifestLoader(deps, freshness, this.customiser, enqueue),
      removals: new RemovalVerifier(deps),
      requeue: new Requeue(deps.io, () => this.mailboxes.forEach((mailbox) => mailbox.enqueueHeld())),
    };
    this.unreachable = new UnreachableMailboxes(deps, () => !this.shared.loader.idle || !this.shared.removals.idle);
    this.nextReport = new Debounce(deps.io);
    this.reportsPatience = new Debounce(deps.io);
    this.hiddenWorks = new HiddenWorks(deps);
    for (const key of sharedKeys(deps.name)) deps.io.watch(key);
  }

  receive(message: TransportMessage): void {
    switch (message.type) {
      case 'decided':
        if (message.decision.whole || this.wanted) this.decide(message.decision);
        return;
      case 'workChanged':
        return this.workChanged(message.before, message.after);
      case 'profilesChanged':
        // The works record which objects have their references from a KindProfile.
        if (this.wanted?.policy.dependencies) for (const mailbox of this.mailboxes.values()) mailbox.enqueueAll();
        return;
      case 'deliveryModeChanged':
        return this.mailboxes.get(message.key)?.enqueueAll();
      case 'transformsChanged':
        return this.transformsChanged(message.key);
      case 'propertiesChanged':
        return this.propertiesChanged(message.key);
      case 'renderingChanged':
        return this.renderingChanged(message.object, message.cluster);
      case 'targetChanged':
        return this.targetChanged(message.key);
      case 'bindingReplaced':
    }
  }

  reconcile(): void {
    const { caches, name, io } = this.deps;
    const { freshness, loader, removals, requeue } = this.shared;
    if (this.sawOtherWriter) {
      // That writer's caches may have been ahead of these, and it may have cleared a removal mark and set it again.
      this.sawOtherWriter = false;
      freshness.invalidate();
      loader.revokeConfirmations();
      removals.revokeAll();
    }
    if (this.awaitsReports) return requeue.on([wakeKey.lists]);
    if (this.wanted === undefined || this.loading) return;
    if (this.wanted.policy.guards.suspended || caches.policy(name).guards.suspended) return this.report(this.wanted);
    for (const mailbox of this.mailboxes.values()) {
      if (mailbox.idle || (this.hasSettled && this.unreachable.defer(mailbox))) continue;
      mailbox.reconcile();
      if (!io.yields()) continue;
      // It goes to the back, so that a busy mailbox cannot use up every turn.
      this.mailboxes.delete(mailbox.cluster);
      this.mailboxes.set(mailbox.cluster, mailbox);
      break;
    }
    this.unreachable.reconcile();
    loader.reconcile();
    removals.reconcile();
    const holds = [...this.mailboxes.values()].map((mailbox) => mailbox.holds);
    const waiting = sum(holds, ({ removals, changes }) => removals.size * OBJECTS_PER_WORK + changes.size);
    // What a terminating work waits for also changes with its cluster, and with other policies' works there.
    const terminating = caches.works.terminatingOf(name);
    const keys = terminating.flatMap(({ cluster }) => [wakeKey.cluster(cluster), wakeKey.mailbox(cluster)]);
    if (waiting + terminating.length > 0) requeue.on(keys, waiting + terminating.length);
    else requeue.cancel();
    if (!this.putsOffReport()) this.report(this.wanted);
  }

  inspect(): Inspection {
    const { caches, name } = this.deps;
    const mailboxes = [...this.mailboxes.values()].map(({ cluster, holds }) => ({
      cluster,
      works: caches.works.inMailbox(name, cluster).map((work) => work.name),
      waitingFor: [...new Set([...holds.removals.values()].flatMap((reasons) => [...reasons.keys()]))],
    }));
    const working = this.wanted?.policy.guards.suspended ? 'suspended' : this.idle ? 'idle' : 'delivering';
    const phase = this.wanted === undefined || this.loading ? 'starting' : working;
    return { phase, state: { mailboxes, problems: this.problems() } };
  }

  /** While many mailboxes are being written it reports only now and then, and at once when they are done. */
  private putsOffReport(): boolean {
    const waitMs = this.reportedAt + REPORT_PAUSE_MS - performance.now();
    if (waitMs <= 0 || this.mailboxes.size <= FEW_MAILBOXES || this.idle) {
      this.reportedAt = performance.now();
      return false;
    }
    this.nextReport.schedule(waitMs);
    return true;
  }

  /** A work records what the member had observed of the content that it replaces, which a WorkStatus tells. */
  private get awaitsReports(): boolean {
    const { caches, name } = this.deps;
    const { wanted } = this;
    const { workStatuses } = caches;
    const isAwaited = workStatuses.awaits(name);
    if (wanted === undefined || !(isAwaited || (workStatuses.followed && isListing(workStatuses)))) return false;
    if (isAwaited && wanted.policy.statusRequest !== undefined) return true;
    // Without that record a pull member's old status would pass for the health of the new content.
    const isJudged = [...wanted.entries.values()].some((selected) => {
      const type = selected && caches.catalog.find(selected.object);
      return type === undefined || dependsOnStatus(type, NO_PROFILES);
    });
    const leftMs = this.startedAt + REPORTS_PATIENCE_MS - performance.now();
    const waits =
      leftMs > 0 && isJudged && [...wanted.destinations.keys()].some((each) => !isDirectCluster(caches, each));
    if (waits) this.reportsPatience.schedule(leftMs);
    return waits;
  }

  private get loading(): boolean {
    const { caches, name } = this.deps;
    return !caches.works.knows(name) || caches.followedAs('required').some(isListing);
  }

  private get idle(): boolean {
    const { loader, removals } = this.shared;
    return loader.idle && removals.idle && [...this.mailboxes.values()].every((mailbox) => mailbox.idle);
  }

  private mailbox(cluster: string): Mailbox {
    return obtain(this.mailboxes, cluster, () => new Mailbox(this.deps, this.shared, cluster));
  }

  private workChanged(before: Work | undefined, after: Work | undefined): void {
    const { caches } = this.deps;
    const { freshness } = this.shared;
    const work = after ?? before;
    if (work === undefined) return;
    const mailbox = this.mailbox(work.cluster);
    mailbox.staging.mayHaveMarks ||= work.rollout !== undefined;
    mailbox.enqueueWork(work.name, [...(before?.entries ?? []), ...(after?.entries ?? [])]);
    const concerned = [before, after].some((version) => version && caches.works.isOurs(version));
    const ownDeletion = mailbox.writing.get(work.name)?.entries.length === 0;
    this.sawOtherWriter ||= concerned && !ownDeletion && freshness.isForeign(before?.metadata, after?.metadata);
    // The policy's Ready condition follows what agents report.
    if (readinessOf(before) !== readinessOf(after)) this.lastReport = '';
  }

  private transformsChanged(type: string): void {
    const selectsType = type === ALL || this.wanted?.policy.types.some((each) => typeKey(each) === type);
    for (const mailbox of this.mailboxes.values())
      if (selectsType || mailbox.holds.removals.size > 0) mailbox.enqueueAll();
  }

  private propertiesChanged(cluster: string): void {
    const { customiser } = this;
    if (cluster === ALL) customiser.awaitsProperties = false;
    if (!customiser.hasTemplates) return;
    for (const mailbox of cluster === ALL ? this.mailboxes.values() : [this.mailboxes.get(cluster)])
      mailbox?.enqueueAll();
  }

  private targetChanged(cluster: string): void {
    for (const mailbox of cluster === ALL ? this.mailboxes.values() : [this.mailboxes.get(cluster)])
      mailbox?.enqueueAll();
  }

  private renderingChanged(key: string, cluster: string | undefined): void {
    if (key === ALL) this.customiser.waits.release();
    for (const mailbox of cluster === undefined ? this.mailboxes.values() : [this.mailboxes.get(cluster)]) {
      if (key === ALL) mailbox?.enqueueAll();
      else mailbox?.enqueueObject(key);
    }
  }

  private decide(decision: Decision): void {
    const { caches, name } = this.deps;
    const { loader } = this.shared;
    const { customiser } = this;
    const earlier = this.wanted;
    const entries = decision.whole || earlier === undefined ? new Map<string, never>() : earlier.entries;
    const changed = decision.whole ? [] : this.keysToDeliver(decision);
    this.wanted = { ...decision, entries };
    for (const key of decision.whole ? (earlier?.entries.keys() ?? []) : decision.entries.keys()) {
      const old = earlier?.entries.get(key);
      if (old && old.object !== decision.entries.get(key)?.object) loader.forget(old);
      // A dependency may have left the very cluster that an obstacle or a conflict is about.
      const hasMoved = old?.followed !== decision.entries.get(key)?.followed;
      if (old && hasMoved) customiser.obstacles.clearObject(key);
      if (old && (hasMoved || !decision.entries.get(key))) customiser.conflicts.clearObject(key);
    }
    for (const [key, selected] of decision.entries) {
      if (selected) this.wanted.entries.set(key, selected);
      else entries.delete(key);
    }
    if (decision.whole) {
      this.hasSettled = false;
      customiser.waits.release();
      loader.revokeConfirmations();
      this.lastReport = '';
    }
    if (decision.whole || decision.destinations !== earlier?.destinations) {
      const clusters = [...this.mailboxes.keys(), ...decision.destinations.keys(), ...caches.works.clustersOf(name)];
      for (const cluster of new Set(clusters)) {
        const moved = decision.destinations.has(cluster) !== earlier?.destinations.has(cluster);
        if (moved) customiser.forgetCluster(cluster);
        if (decision.whole || moved) this.mailbox(cluster).enqueueAll();
      }
    }
    if (changed.length > 0) this.unreachable.noteEdit();
    const now = performance.now();
    for (const mailbox of this.mailboxes.values()) {
      for (const key of changed) mailbox.enqueueObject(key);
      if (!mailbox.idle) mailbox.decidedAt ??= now;
    }
  }

  /** With nothing under way, a change of status alone need not be planned for each cluster. */
  private keysToDeliver({ entries }: Decision): string[] {
    const isStatusAlone = ([key, selected]: [string, SelectedObject | undefined]): boolean => {
      const old = this.wanted?.entries.get(key);
      if (old === undefined || old.contentVersion !== selected?.contentVersion) return false;
      // One that is listed again at the same version may read differently, under a new schema.
      const isNewVersion = old.object.resourceVersion !== selected.object.resourceVersion;
      return isNewVersion && old.followed === selected.followed && sameModulation(old.modulation, selected.modulation);
    };
    const quiet = [...entries].every(isStatusAlone) && this.idle && this.customiser.obstacles.messages().length === 0;
    return quiet ? [] : [...entries.keys()];
  }

  private problems(): string[] {
    const { loader, removals, freshness, optOut } = this.shared;
    const ofMailboxes = new Set([...this.mailboxes.values()].flatMap((mailbox) => mailbox.problems()));
    const ofReads = [removals.error, this.hiddenWorks.error, optOut.error, this.idle ? undefined : freshness.error];
    return [...loader.problems(), ...ofMailboxes, ...ofReads.filter((error) => error !== undefined)];
  }

  private report(wanted: Decision): void {
    const { caches, name } = this.deps;
    const { idle } = this;
    const { obstacles } = this.customiser;
    const removals = removalWaits(caches, name);
    const mailboxes = [...this.mailboxes.values()];
    const clustersWhere = (test: (mailbox: Mailbox) => boolean): string[] =>
      mailboxes
        .filter(test)
        .map(({ cluster }) => cluster)
        .sort();
    for (const [cluster, mailbox] of this.mailboxes) {
      if (idle) mailbox.decidedAt = undefined;
      const needed = wanted.destinations.has(cluster) || caches.works.hasMailbox(name, cluster);
      if (mailbox.idle && !needed) this.mailboxes.delete(cluster);
    }
    if (idle && !mailboxes.some(({ holds }) => holds.checking)) {
      this.settledSerial = wanted.serial;
      this.hasSettled ||= !isLoading(caches, wanted.policy);
    }
    const seemsEmpty = this.mailboxes.size === 0 && caches.works.clustersOf(name).size === 0 && removals.length === 0;
    const isGoing = seemsEmpty && wanted.policy.source === 'none';
    if (!isGoing) this.hiddenWorks.reset();
    const empty = isGoing && this.hiddenWorks.areNone(wanted.policy.version);
    const isUndelivered = (each: Mailbox): boolean => each.problems().length > 0 || obstacles.concern(each.cluster);
    const waits = [...removals, ...mailboxes.flatMap(({ holds }) => holds.waits())];
    const report: TransportReport = {
      settledSerial: this.settledSerial,
      problems: this.problems(),
      conflicts: this.customiser.conflicts.messages(),
      undelivered: clustersWhere(isUndelivered).filter((cluster) => this.mailboxes.has(cluster)),
      handingOver: clustersWhere(({ holds }) => holds.keepsFor('handover')),
      orphaning: clustersWhere(({ holds }) => holds.keepsFor('orphaning')),
      paused: sum(mailboxes, ({ holds }) => holds.ofRemovals().filter(({ state }) => state === 'paused').length),
      waits: waits.sort((a, b) => compare(a.cluster, b.cluster)),
      remarks: mailboxes.flatMap(({ holds }) => holds.remarks()).sort((a, b) => compare(a.cluster, b.cluster)),
      empty,
    };
    const text = JSON.stringify(report);
    if (text === this.lastReport) return;
    this.lastReport = text;
    this.deps.onReport(report);
  }
}

function readinessOf(work: Work | undefined): string {
  if (work === undefined) return 'absent';
  const isApplied = work.applied === 'all' && work.failures.length === 0;
  return isApplied ? `applied ${work.remarks.join()}` : `pending ${work.failures.join()}`;
}
