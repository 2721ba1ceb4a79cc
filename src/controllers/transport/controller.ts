import { typeKey } from '../../api/identity.js';
import { isListing } from '../../cache/cache.js';
import { removalWaits } from '../../cache/terminating-works.js';
import { ALL } from '../../cache/transform-cache.js';
import { sameModulation } from '../../model/policy/modulation.js';
import type { Decision, SelectedObject, TransportReport } from '../../model/resolution.js';
import type { Wait } from '../../model/wait.js';
import { wakeKey } from '../../model/wake-keys.js';
import type { Work } from '../../model/work/work.js';
import type { Behaviour, Inspection } from '../../runtime/behaviour.js';
import { Requeue } from '../../runtime/requeue.js';
import { compare, obtain, sum } from '../../util/collections.js';
import { CacheFreshness } from '../../verify/cache-freshness.js';
import { RemovalVerifier } from '../../verify/removal-verifier.js';
import { Customiser } from './customiser.js';
import type { TransportDependencies } from './dependencies.js';
import { waitsOf } from './holds.js';
import { Mailbox } from './mailbox.js';
import { ManifestLoader } from './manifest-loader.js';
import type { TransportMessage } from './messages.js';
import type { MailboxContext } from './work-planner.js';

const SLOTS_PER_WORK = 20;
// A report walks every mailbox. With more than this many, one after each write would cost more than the writes.
const FEW_MAILBOXES = 8;
const REPORT_PAUSE_MS = 100;

/** Brings one Binding's ManifestWorks, in every mailbox, to what its policy actor has decided. */
export class TransportController implements Behaviour<TransportMessage> {
  private wanted: Decision | undefined;
  private readonly context: MailboxContext;
  private readonly mailboxes = new Map<string, Mailbox>();
  /** Somebody else has written one of its works since the last turn. */
  private sawOtherWriter = false;
  private settledSerial = 0;
  private lastReport = '';
  private reportedAt = -Infinity;
  private reportIsOwed = false;

  constructor(private readonly deps: TransportDependencies) {
    const freshness = new CacheFreshness(deps);
    const touch = (key: string, cluster: string): void => this.mailboxes.get(cluster)?.touch(key);
    const customiser = new Customiser(deps, freshness, () => this.context.wanted().policy, touch);
    const requeue = new Requeue(deps.io, () => {
      for (const mailbox of this.mailboxes.values()) mailbox.touchWaiting();
    });
    this.context = {
      ...deps,
      wanted: () => this.wanted as Decision,
      freshness,
      customiser,
      loader: new ManifestLoader(deps, freshness, customiser, touch),
      removals: new RemovalVerifier(deps),
      requeue,
    };
    deps.io.watch(wakeKey.sharedLists);
  }

  receive(message: TransportMessage): void {
    switch (message.type) {
      case 'decided':
        if (message.decision.whole || this.wanted) this.decide(message.decision);
        return;
      case 'workChanged':
        return this.workChanged(message.before, message.after);
      case 'deliveryModeChanged':
        return this.mailboxes.get(message.key)?.touchAll();
      case 'transformsChanged':
        return this.transformsChanged(message.key);
      case 'propertiesChanged':
        return this.propertiesChanged(message.key);
      case 'bindingReplaced':
    }
  }

  reconcile(): void {
    const { caches, name, io, freshness, loader, removals, requeue } = this.context;
    if (this.sawOtherWriter) {
      this.sawOtherWriter = false;
      freshness.invalidate();
      loader.revokeApprovals();
      removals.revokeAll();
    }
    if (this.wanted === undefined || this.loading) return;
    if (this.wanted.policy.guards.suspended || caches.policy(name).guards.suspended) return this.report(this.wanted);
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
    // What a terminating work waits for also changes with its cluster, and with other policies' works there.
    const terminating = caches.works.terminatingOf(name);
    const keys = terminating.flatMap(({ cluster }) => [wakeKey.cluster(cluster), wakeKey.mailbox(cluster)]);
    if (waiting + terminating.length > 0) requeue.on(keys, waiting + terminating.length);
    else requeue.cancel();
    if (!this.putsOffReport()) this.report(this.wanted);
  }

  inspect(): Inspection {
    const { caches, name } = this.context;
    const mailboxes = [...this.mailboxes.values()].map(({ cluster, keeping }) => ({
      cluster,
      works: caches.works.inMailbox(name, cluster).map((work) => work.name),
      waitingFor: [...new Set([...keeping.values()].flatMap((reasons) => [...reasons.keys()]))],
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
    if (!this.reportIsOwed) this.context.io.after(waitMs, () => (this.reportIsOwed = false));
    this.reportIsOwed = true;
    return true;
  }

  private get loading(): boolean {
    const { caches } = this.context;
    return !caches.works.synced || caches.followedAs('required').some(isListing);
  }

  private get idle(): boolean {
    const { loader, removals } = this.context;
    return loader.idle && removals.idle && [...this.mailboxes.values()].every((mailbox) => mailbox.idle);
  }

  private mailbox(cluster: string): Mailbox {
    return obtain(this.mailboxes, cluster, () => new Mailbox(this.context, cluster));
  }

  private workChanged(before: Work | undefined, after: Work | undefined): void {
    const { caches, freshness } = this.context;
    const work = after ?? before;
    if (work === undefined) return;
    const mailbox = this.mailbox(work.cluster);
    mailbox.touchWork(work.name, [...(before?.entries ?? []), ...(after?.entries ?? [])]);
    const concerned = [before, after].some((version) => version && caches.works.isOurs(version));
    const ownDeletion = mailbox.writing.get(work.name)?.entries.length === 0;
    this.sawOtherWriter ||= concerned && !ownDeletion && freshness.isForeign(before?.metadata, after?.metadata);
    // The policy's Ready condition follows what agents report.
    if (readinessOf(before) !== readinessOf(after)) this.lastReport = '';
  }

  private transformsChanged(type: string): void {
    const selectsType = type === ALL || this.wanted?.policy.types.some((each) => typeKey(each) === type);
    for (const mailbox of this.mailboxes.values()) if (selectsType || mailbox.keeping.size > 0) mailbox.touchAll();
  }

  private propertiesChanged(cluster: string): void {
    const { customiser } = this.context;
    if (cluster === ALL) customiser.propertiesChanged();
    if (!customiser.hasTemplates) return;
    for (const mailbox of cluster === ALL ? this.mailboxes.values() : [this.mailboxes.get(cluster)])
      mailbox?.touchAll();
  }

  private decide(decision: Decision): void {
    const { caches, name, loader, customiser } = this.context;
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
        ...caches.works.clustersOf(name),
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
      [...entries].every(isStatusAlone) && this.idle && this.context.customiser.obstacles.messages().length === 0;
    return quiet ? [] : [...entries.keys()];
  }

  private problems(): string[] {
    const { loader, removals, freshness } = this.context;
    const ofMailboxes = [...this.mailboxes.values()].flatMap((mailbox) => mailbox.problems());
    const ofReads = [removals.error, this.idle ? undefined : freshness.error].filter((error) => error !== undefined);
    return [...loader.problems(), ...ofMailboxes, ...ofReads];
  }

  private report(wanted: Decision): void {
    const { caches, name } = this.context;
    let checking = false;
    const { idle } = this;
    const handingOver = new Set<string>();
    const orphaning = new Set<string>();
    let paused = 0;
    const removals = removalWaits(caches, name);
    const waits: Wait[] = [...removals];
    for (const [cluster, mailbox] of this.mailboxes) {
      for (const reasons of mailbox.keeping.values()) {
        if (reasons.has('handover')) handingOver.add(cluster);
        if (reasons.has('orphaning')) orphaning.add(cluster);
      }
      const holds = [...mailbox.keeping.values()].flatMap((reasons) =>
        [...reasons.values()].flatMap((hold) => hold ?? []),
      );
      checking ||= !mailbox.holds.explained || holds.some(({ state }) => state === 'checking');
      paused += holds.filter(({ state }) => state === 'paused').length;
      waits.push(...mailbox.holds.waits(), ...waitsOf(cluster, holds));
      if (idle) mailbox.decidedAt = undefined;
      const needed = wanted.destinations.has(cluster) || caches.works.hasMailbox(name, cluster);
      if (mailbox.idle && !needed) this.mailboxes.delete(cluster);
    }
    if (idle && !checking) this.settledSerial = wanted.serial;
    const empty = this.mailboxes.size === 0 && caches.works.clustersOf(name).size === 0 && removals.length === 0;
    const report: TransportReport = {
      settledSerial: this.settledSerial,
      problems: this.problems(),
      undelivered: [...this.mailboxes.values()]
        .filter((mailbox) => mailbox.troubled)
        .map(({ cluster }) => cluster)
        .sort(),
      handingOver: [...handingOver].sort(),
      orphaning: [...orphaning].sort(),
      paused,
      waits: waits.sort((a, b) => compare(a.cluster, b.cluster)),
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
  return work.applied === 'all' && work.failures.length === 0
    ? `applied ${work.remarks.join()}`
    : `pending ${work.failures.join()}`;
}
