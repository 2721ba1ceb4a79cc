import { WORKS } from '../../api/well-known.js';
import type { Action, Result } from '../../apply/action.js';
import { Applier } from '../../apply/applier.js';
import type { Target } from '../../apply/target.js';
import { Cache, keyOfChange } from '../../cache/cache.js';
import { follow } from '../../cache/follow.js';
import type { Reflector } from '../../kube/reflector.js';
import { modeOf, type Mode } from '../../model/cluster-record.js';
import type { Behaviour, Inspection, Send } from '../../runtime/behaviour.js';
import { Debounce } from '../../runtime/debounce.js';
import { Requeue } from '../../runtime/requeue.js';
import { memberApplyRules } from './apply-rules.js';
import { ClusterWriter, readMode } from './cluster-writer.js';
import { MemberConnection, type MemberHealth } from './connection.js';
import type { MemberDecision } from './decisions.js';
import { DeletionCauses } from './deletion-causes.js';
import type { MemberDependencies } from './dependencies.js';
import { MailboxWriter } from './mailbox-writer.js';
import type { MemberReporter } from './member-reporter.js';
import { MemberState } from './member-state.js';
import { differsOnlyInStatus, parseMemberWork, type MemberWork } from './member-work.js';
import { TopologyLabeler } from './topology-labeler.js';
import { WorkStatusWriter } from './work-status-writer.js';

// Repairs drift that no watch shows, as of a type that Bindery may write but not watch. `--resync-period` replaces it.
const RESYNC_MS = 300_000;

/** All that can happen to a member's actor. */
export type MemberMessage =
  /** The key is the name of a work in its mailbox. */
  | { readonly type: 'workChanged'; readonly key: string }
  /** The key is the id of the object that one of its own WorkStatuses is about. */
  | { readonly type: 'workStatusChanged'; readonly key: string }
  | { readonly type: 'clusterChanged' }
  /** A list of its works or of the WorkStatuses has arrived or failed. */
  | { readonly type: 'listed' };

/** Serves one direct member as OCM's work agent would: applies its mailbox, and reports on it. */
export class MemberController implements Behaviour<MemberMessage> {
  private readonly mailbox: Cache<MemberWork>;
  private readonly reflector: Reflector<MemberWork>;
  private readonly connection: MemberConnection;
  private readonly deletionCauses: DeletionCauses;
  private readonly state: MemberState;
  private readonly mailboxWriter: MailboxWriter;
  private readonly workStatusWriter: WorkStatusWriter;
  private readonly topology: TopologyLabeler;
  private readonly clusterWriter: ClusterWriter;
  private readonly requeue: Requeue;
  private readonly resyncTimer: Debounce;
  private readonly dirtyIds = new Set<string>();
  /** For each object that `hasOneOutcome`, the result for which all its works were last enqueued. */
  private readonly lastResults = new Map<string, Result>();
  private mode: Mode;
  /** The member that `applier` was made for. */
  private target: Target | undefined;
  private applier: Applier | undefined;
  private reporters: readonly MemberReporter[] = [];
  private lastHealth: MemberHealth | undefined;

  constructor(
    private readonly deps: MemberDependencies,
    send: Send<MemberMessage>,
  ) {
    const { caches, io, its, name } = deps;
    this.mode = modeOf(caches.cluster(name));
    this.connection = new MemberConnection(deps);
    this.mailbox = new Cache({
      client: its,
      type: WORKS,
      namespace: name,
      slim: (work) => parseMemberWork(work, this.connection.target?.catalog ?? caches.catalog),
    });
    this.mailbox.on('change', (change) => send({ type: 'workChanged', key: keyOfChange(change) }));
    this.mailbox.on('health', () => send({ type: 'listed' }));
    this.reflector = follow(this.mailbox);
    this.deletionCauses = new DeletionCauses(deps, (work, cause) => {
      if (cause === 'withMailbox') this.state.index.rememberRuns(work);
      this.enqueue(work.inventory.keys());
      this.mailboxWriter.enqueue(work.key);
    });
    this.state = new MemberState(deps, this.deletionCauses, this.connection);
    this.state.clearing = this.mode === 'clearing';
    this.mailboxWriter = new MailboxWriter(deps, this.mailbox, this.state);
    this.workStatusWriter = new WorkStatusWriter(deps, this.state);
    this.topology = new TopologyLabeler(deps);
    this.clusterWriter = new ClusterWriter(deps);
    this.requeue = new Requeue(io, () => this.enqueue(this.state.held));
    this.resyncTimer = new Debounce(io, () => {
      this.clusterWriter.enqueue();
      this.applier?.resync();
    });
  }

  receive(message: MemberMessage): void {
    const { state } = this;
    if (message.type === 'workChanged') {
      const work = this.mailbox.items.get(message.key);
      this.deletionCauses.put(message.key, work);
      const isStatusAlone = differsOnlyInStatus(state.index.works.get(message.key), work);
      const ids = state.index.put(message.key, work);
      if (isStatusAlone) {
        this.mailboxWriter.statusChanged(message.key);
      } else {
        this.enqueue(ids);
        this.mailboxWriter.enqueue(message.key);
      }
      this.enqueue(state.readingAllWorks);
    } else if (message.type === 'workStatusChanged') {
      this.workStatusWriter.enqueue(message.key);
    } else if (message.type === 'clusterChanged') {
      this.clusterWriter.clusterChanged();
      this.topology.enqueue();
    }
    const mode = modeOf(this.deps.caches.cluster(this.deps.name));
    if (mode === this.mode) return;
    this.mode = mode;
    state.clearing = mode === 'clearing';
    this.enqueueAll();
  }

  reconcile(): void {
    const { connection, state, mailbox } = this;
    if (this.deps.settings.resyncPeriodMs === 0) this.resyncTimer.schedule(RESYNC_MS);
    if (this.mode !== 'departing') connection.reconcile();
    this.followConnection();
    this.clusterWriter.reconcile(this.mode, connection.health);
    if (this.mode === 'departing') return this.topology.connect(undefined);
    this.topology.reconcile(connection);
    if (!mailbox.synced) return;
    this.deletionCauses.reconcile();
    const { applier } = this;
    for (const id of this.dirtyIds) {
      const decision = state.decide(id);
      if (decision.action === 'hold') this.requeue.on(decision.wakeOn, state.held.size);
      if (decision.action === 'nothing') applier?.forget(id);
      else applier?.set(id, actionFor(decision));
      for (const reporter of this.reporters) reporter.update(id);
      this.enqueueWorks(id);
      this.workStatusWriter.enqueue(id);
    }
    this.dirtyIds.clear();
    applier?.reconcile();
    this.workStatusWriter.reconcile(applier);
    this.mailboxWriter.reconcile(applier, this.reporters);
  }

  inspect(): Inspection {
    const { connection, mailbox, mode } = this;
    const { health } = connection;
    const busy = !this.mailboxWriter.idle || this.applier?.idle === false;
    let phase = mode === 'serving' ? (busy ? 'applying' : 'idle') : mode;
    if (mode !== 'departing' && health.state !== 'up') phase = health.state === 'down' ? 'unreachable' : 'connecting';
    const problems = [
      health.state === 'down' ? health.why : undefined,
      mailbox.failure?.error.message,
      this.clusterWriter.task.error,
      this.deletionCauses.task.error,
      ...[...new Set(this.workStatusWriter.queue.errors)].slice(0, 3),
    ];
    const state = {
      works: [...this.state.index.works.keys()].sort(),
      heldRemovals: [...this.state.held],
      problems: problems.filter(Boolean),
      topologyUnknown: this.topology.problem,
      tokenExpiresAt: connection.renewer.expiry?.expiresAt,
      tokenExpiring: connection.renewer.expiry?.expiring,
    };
    return { phase, state };
  }

  resync(): void {
    this.reflector.resync();
    this.connection.resync();
    this.clusterWriter.enqueue();
    this.topology.resync();
    this.applier?.resync();
  }

  stop(): void {
    this.topology.connect(undefined);
    this.reflector.stop();
    this.applier?.stop();
    for (const reporter of this.reporters) reporter.stop();
    this.workStatusWriter.stop();
    this.connection.stop();
  }

  private enqueue(ids: Iterable<string>): void {
    for (const id of ids) this.dirtyIds.add(id);
  }

  /** When one of many works that share an object comes or goes, the others usually have nothing new to record. */
  private enqueueWorks(id: string): void {
    const { index, hosts } = this.state;
    const result = index.hasOneOutcome(id) ? this.applier?.result(id) : undefined;
    const unchanged = result !== undefined && result === this.lastResults.get(id);
    if (result) this.lastResults.set(id, result);
    else this.lastResults.delete(id);
    for (const name of unchanged ? index.worksDropping(id) : index.worksWith(id)) this.mailboxWriter.enqueue(name);
    const host = hosts.get(id);
    if (host !== undefined) this.mailboxWriter.enqueue(host);
  }

  private enqueueAll(): void {
    this.enqueue(this.state.index.ids());
    for (const name of this.state.index.works.keys()) this.mailboxWriter.enqueue(name);
  }

  /** Makes a new applier for each new client, and pauses it while the member is not reachable. */
  private followConnection(): void {
    const { target, health } = this.connection;
    if (target !== this.target) {
      this.applier?.stop();
      const retry = (): void => this.applier?.resync();
      const rules = memberApplyRules(this.deps, this.state.index, () => this.readMailbox(), retry);
      this.target = target;
      this.applier = target && new Applier(this.deps.io, target, rules, (...outcome) => this.onResult(...outcome));
      this.workStatusWriter.connect(target);
      this.connectReporters();
      this.enqueueAll();
    }
    if (this.applier) this.applier.paused = health.state !== 'up';
    if (JSON.stringify(health) === JSON.stringify(this.lastHealth)) return;
    this.lastHealth = health;
    this.clusterWriter.enqueue();
    this.enqueueAll();
    if (health.state === 'up') this.applier?.resync();
  }

  private connectReporters(): void {
    const { deps, target, applier, mailboxWriter } = this;
    const { index } = this.state;
    const changed = (id: string, isUrgent: boolean): void => {
      for (const { work } of index.requestsFor(id)) mailboxWriter.enqueue(work.key);
      if (isUrgent) mailboxWriter.hurry();
    };
    const handle = target && applier && { io: deps.io, index, target, applier, changed };
    for (const reporter of this.reporters) reporter.stop();
    this.reporters = handle ? deps.memberReporters.map((create) => create(handle)) : [];
  }

  private onResult(id: string, result: Result, action: Action | undefined): void {
    if (result.state === 'failed' && result.reason === 'Unreachable') this.connection.probeSoon();
    this.state.index.noteResult(id, result, action);
    this.dirtyIds.add(id);
  }

  /**
   * Brings the cached works up to a consistent read, before a deletion. The ManagedCluster is read last. A cluster that
   * leaves is marked first and loses its works afterwards, so a read that missed a work is sure to see the mark.
   */
  private async readMailbox(): Promise<void> {
    const { its, name } = this.deps;
    const { mailbox, mode } = this;
    const gone = new Map(mailbox.items);
    for await (const { items } of its.list(WORKS, { namespace: name, metadataOnly: true })) {
      const listed = items.map(({ metadata }) => metadata);
      for (const each of listed) gone.delete(each.name);
      const changed = listed.filter((each) => mailbox.items.get(each.name)?.resourceVersion !== each.resourceVersion);
      const works = await Promise.all(changed.map((each) => its.get(WORKS, each)));
      for (const work of works) if (work) mailbox.observe(work);
    }
    for (const work of gone.values()) mailbox.forget(work);
    if ((await readMode(its, name)) !== mode) throw new Error(`ManagedCluster ${name} has changed.`);
  }
}

/** Undefined has the applier leave the object as it is. */
function actionFor(decision: MemberDecision): Action | undefined {
  if (decision.action === 'apply') return decision.desired;
  if (decision.action !== 'discard' && decision.action !== 'orphan') return undefined;
  return { type: 'discard', object: decision.object, orphan: decision.action === 'orphan' };
}
