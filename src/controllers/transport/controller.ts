import { typeKey } from '../../api/identity.js';
import type { Workplace } from '../../hub/workplace.js';
import { sameModulation } from '../../model/policy/modulation.js';
import type { Decision, SelectedObject } from '../../model/resolution.js';
import type { Wait } from '../../model/wait.js';
import { removalWaits } from '../../model/work/terminating-works.js';
import type { Work } from '../../model/work/work.js';
import type { Behaviour, Post } from '../../runtime/behaviour.js';
import { Requeue } from '../../runtime/requeue.js';
import { compare, obtain, sum } from '../../util/collections.js';
import { CacheFreshness } from '../../verify/cache-freshness.js';
import { RemovalVerifier } from '../../verify/removal-verifier.js';
import type { PolicyNews } from '../policy/messages.js';
import { Customiser } from './customiser.js';
import { Mailbox } from './mailbox.js';
import { ManifestLoader } from './manifest-loader.js';
import { ALL, type TransportNews, type TransportReport } from './messages.js';
import type { Office } from './work-planner.js';

const SLOTS_PER_WORK = 20;
// A report walks every mailbox. With more than this many, one after each write would cost more than the writes.
const FEW_MAILBOXES = 8;
const REPORT_PAUSE_MS = 100;

/** Brings one Binding's ManifestWorks, in every mailbox, to what its policy actor has decided. */
export class Transport implements Behaviour<TransportNews> {
  private wanted: Decision | undefined;
  private readonly office: Office;
  private readonly mailboxes = new Map<string, Mailbox>();
  private readonly requeue: Requeue;
  private settledSerial = 0;
  private lastReport = '';
  private reportedAt = -Infinity;
  private reportIsOwed = false;

  constructor(
    at: Workplace,
    private readonly toPolicy: Post<PolicyNews>,
  ) {
    const freshness = new CacheFreshness(at.hub, at.lease, at.io);
    const touch = (key: string, cluster: string): void => this.mailboxes.get(cluster)?.touch(key);
    const customiser = new Customiser(at, freshness, () => this.office.wanted().policy, touch);
    this.office = {
      ...at,
      wanted: () => this.wanted as Decision,
      freshness,
      customiser,
      loader: new ManifestLoader(at, freshness, customiser, touch),
      removals: new RemovalVerifier(at),
    };
    this.requeue = new Requeue(at.io, at.onNextChange, () => {
      for (const mailbox of this.mailboxes.values()) mailbox.touchWaiting();
    });
    toPolicy((news) => (news.resend = true));
  }

  receive(news: TransportNews): void {
    const { decision, works } = news;
    if (decision && (decision.whole || this.wanted)) this.decide(decision);
    this.redo(news);
    const { hub, freshness, loader, removals } = this.office;
    let foreign = false;
    for (const { before, after } of works.values()) {
      const work = after ?? before;
      if (work === undefined) continue;
      const mailbox = this.mailbox(work.cluster);
      mailbox.touchWork(work.name, [...(before?.entries ?? []), ...(after?.entries ?? [])]);
      const concerned = [before, after].some((version) => version && hub.works.isOurs(version));
      const ownDeletion = mailbox.writing.get(work.name)?.entries.length === 0;
      foreign ||= concerned && !ownDeletion && freshness.isForeign(before?.metadata, after?.metadata);
      // The policy's Ready condition follows what agents report.
      if (readinessOf(before) !== readinessOf(after)) this.lastReport = '';
    }
    if (!foreign) return;
    freshness.invalidate();
    loader.revokeApprovals();
    removals.revokeAll();
  }

  reconcile(): void {
    const { hub, name, io, loader, removals } = this.office;
    if (this.wanted === undefined || this.loading) return;
    if (this.wanted.policy.guards.suspended || hub.policy(name).guards.suspended) return this.report(this.wanted);
    for (const mailbox of this.mailboxes.values()) {
      if (mailbox.idle) continue;
      mailbox.reconcile();
      if (!io.yields()) continue;
      // To the back, so that a busy mailbox cannot use up every turn.
      this.mailboxes.delete(mailbox.cluster);
      this.mailboxes.set(mailbox.cluster, mailbox);
      break;
    }
    loader.reconcile();
    removals.reconcile();
    const waiting = sum(this.mailboxes.values(), ({ keeping, holds }) => keeping.size * SLOTS_PER_WORK + holds.size);
    // What a terminating work waits for also changes with its cluster, of which this actor has no news.
    const terminating = hub.works.terminatingOf(name).length;
    if (waiting + terminating > 0) this.requeue.arm(waiting + terminating);
    else this.requeue.disarm();
    if (!this.putsOffReport()) this.report(this.wanted);
  }

  inspect(): ReturnType<Behaviour<TransportNews>['inspect']> {
    const { hub, name } = this.office;
    const mailboxes = [...this.mailboxes.values()].map(({ cluster, keeping }) => ({
      cluster,
      works: hub.works.inMailbox(name, cluster).map((work) => work.name),
      waitingFor: [...new Set([...keeping.values()].flatMap((reasons) => [...reasons]))],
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
    if (!this.reportIsOwed) this.office.io.after(waitMs, () => (this.reportIsOwed = false));
    this.reportIsOwed = true;
    return true;
  }

  private get loading(): boolean {
    const { works, clusters, transforms, addons } = this.office.hub;
    const needed = [clusters, transforms, ...(addons?.essentials ?? [])];
    return !works.synced || needed.some((cache) => !cache.synced && cache.failure === undefined);
  }

  private get idle(): boolean {
    const { loader, removals } = this.office;
    return loader.idle && removals.idle && [...this.mailboxes.values()].every((mailbox) => mailbox.idle);
  }

  private mailbox(cluster: string): Mailbox {
    return obtain(this.mailboxes, cluster, () => new Mailbox(this.office, cluster));
  }

  /** Looks again at the mailboxes whose objects may now be wrapped differently. */
  private redo({ switched, transformed, properties }: TransportNews): void {
    if (!switched && !transformed && !properties) return;
    const { customiser } = this.office;
    if (properties?.has(ALL)) customiser.propertiesChanged();
    const types = this.wanted?.policy.types.map(typeKey) ?? [];
    const everywhere = [ALL, ...types].some((type) => transformed?.has(type));
    for (const [cluster, mailbox] of this.mailboxes) {
      const expanded = customiser.hasTemplates && (properties?.has(ALL) || properties?.has(cluster));
      const kept = transformed && mailbox.keeping.size > 0;
      if (everywhere || expanded || kept || switched?.has(cluster)) mailbox.touchAll();
    }
  }

  private decide(decision: Decision): void {
    const { hub, name, loader, customiser } = this.office;
    const earlier = this.wanted;
    const entries = decision.whole || earlier === undefined ? new Map<string, never>() : earlier.entries;
    const changed = decision.whole ? [] : this.keysToDeliver(decision);
    this.wanted = { ...decision, entries };
    for (const key of decision.whole ? (earlier?.entries.keys() ?? []) : decision.entries.keys()) {
      const old = earlier?.entries.get(key);
      if (old && old.object !== decision.entries.get(key)?.object) loader.forget(old);
    }
    for (const [key, selected] of decision.entries) {
      if (selected) this.wanted.entries.set(key, selected);
      else entries.delete(key);
    }
    if (decision.whole) {
      loader.revokeApprovals();
      this.lastReport = '';
    }
    if (decision.whole || decision.destinations !== earlier?.destinations) {
      for (const cluster of new Set([
        ...this.mailboxes.keys(),
        ...decision.destinations.keys(),
        ...hub.works.clustersOf(name),
      ])) {
        const moved = decision.destinations.has(cluster) !== earlier?.destinations.has(cluster);
        if (moved) customiser.obstacles.clearCluster(cluster);
        if (decision.whole || moved) this.mailbox(cluster).touchAll();
      }
    }
    const now = performance.now();
    for (const mailbox of this.mailboxes.values()) {
      for (const key of changed) mailbox.touch(key);
      if (!mailbox.idle) mailbox.decidedAt ??= now;
    }
  }

  /** With nothing under way, a change of status alone need not be weighed again for each cluster. */
  private keysToDeliver({ entries }: Decision): string[] {
    const isStatusAlone = ([key, selected]: [string, SelectedObject | undefined]): boolean => {
      const old = this.wanted?.entries.get(key);
      return (
        old !== undefined &&
        old.contentVersion === selected?.contentVersion &&
        // One that is listed again at the same version may read differently, under a new schema.
        old.object.resourceVersion !== selected.object.resourceVersion &&
        sameModulation(old.modulation, selected.modulation)
      );
    };
    const quiet =
      [...entries].every(isStatusAlone) && this.idle && this.office.customiser.obstacles.messages().length === 0;
    return quiet ? [] : [...entries.keys()];
  }

  private problems(): string[] {
    const { loader, removals, freshness } = this.office;
    const ofMailboxes = [...this.mailboxes.values()].flatMap((mailbox) => mailbox.problems());
    const ofReads = [removals.error, this.idle ? undefined : freshness.error].filter((error) => error !== undefined);
    return [...loader.problems(), ...ofMailboxes, ...ofReads];
  }

  private report(wanted: Decision): void {
    const { hub, guard, name } = this.office;
    let guarded = false;
    const { idle } = this;
    const handingOver = new Set<string>();
    const orphaning = new Set<string>();
    let limited = 0;
    const removals = removalWaits(hub, name);
    const waits: Wait[] = [...removals];
    for (const [cluster, mailbox] of this.mailboxes) {
      for (const reasons of mailbox.keeping.values()) {
        guarded ||= reasons.has('guard');
        if (reasons.has('handover')) handingOver.add(cluster);
        if (reasons.has('orphaning')) orphaning.add(cluster);
        if (reasons.has('limit')) limited += 1;
      }
      waits.push(...mailbox.holds.waits());
      if ([...mailbox.keeping.values()].some((reasons) => reasons.has('addon'))) {
        waits.push({ cluster, message: 'Its objects go once the add-ons that are to go first have.', failed: false });
      }
      if (idle) mailbox.decidedAt = undefined;
      const needed = wanted.destinations.has(cluster) || hub.works.hasMailbox(name, cluster);
      if (mailbox.idle && !needed) this.mailboxes.delete(cluster);
    }
    const holding = guarded && guard.reason !== undefined;
    const explained = [...this.mailboxes.values()].every(({ holds }) => holds.explained);
    if (idle && explained && guarded === holding) this.settledSerial = wanted.serial;
    const empty = this.mailboxes.size === 0 && hub.works.clustersOf(name).size === 0 && removals.length === 0;
    const report: TransportReport = {
      settledSerial: this.settledSerial,
      problems: this.problems(),
      undelivered: [...this.mailboxes.values()]
        .filter((mailbox) => mailbox.troubled)
        .map(({ cluster }) => cluster)
        .sort(),
      holding,
      handingOver: [...handingOver].sort(),
      orphaning: [...orphaning].sort(),
      limited,
      waits: waits.sort((a, b) => compare(a.cluster, b.cluster)),
      empty,
    };
    const text = JSON.stringify(report);
    if (text === this.lastReport) return;
    this.lastReport = text;
    this.toPolicy((news) => (news.report = report));
  }
}

function readinessOf(work: Work | undefined): string {
  if (work === undefined) return 'absent';
  return work.applied === 'all' && work.failures.length === 0
    ? `applied ${work.remarks.join()}`
    : `pending ${work.failures.join()}`;
}
