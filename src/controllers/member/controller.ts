import { WORKS } from '../../api/well-known.js';
import type { Result } from '../../apply/action.js';
import { Applier } from '../../apply/applier.js';
import type { Target } from '../../apply/target.js';
import { Cache, keyOfChange } from '../../cache/cache.js';
import { follow } from '../../cache/follow.js';
import type { Reflector } from '../../kube/reflector.js';
import { modeOf, readMode, type Mode } from '../../model/cluster-record.js';
import type { Behaviour, Inspection, Send } from '../../runtime/behaviour.js';
import { Requeue } from '../../runtime/requeue.js';
import { MemberActions } from './actions.js';
import { ClusterKeeper } from './cluster-keeper.js';
import type { MemberDependencies } from './dependencies.js';
import { MemberLink, type Reach } from './link.js';
import { parseMemberWork, type MemberWork } from './member-work.js';
import { Reporter } from './reporter.js';
import { memberRules } from './rules.js';
import { Teardown } from './teardown.js';
import { Topology } from './topology.js';
import { WorkKeeper } from './work-keeper.js';

// For what no watch shows: a read-only object, or a type that Bindery may write but not watch.
// `--resync-period` takes its place.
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
  private readonly link: MemberLink;
  private readonly teardown: Teardown;
  private readonly actions: MemberActions;
  private readonly keeper: WorkKeeper;
  private readonly reporter: Reporter;
  private readonly topology: Topology;
  private readonly clusterKeeper: ClusterKeeper;
  private readonly requeue: Requeue;
  private readonly dueIds = new Set<string>();
  /** For each object that has one outcome, the result that the works which want it were last told of. */
  private readonly passedOn = new Map<string, Result>();
  private mode: Mode;
  private applying: { readonly target: Target; readonly applier: Applier } | undefined;
  private lastReach: Reach | undefined;

  constructor(
    private readonly deps: MemberDependencies,
    send: Send<MemberMessage>,
  ) {
    const { caches, io, its, name, settings } = deps;
    this.mode = modeOf(caches.cluster(name));
    this.link = new MemberLink(deps);
    this.mailbox = new Cache({
      client: its,
      type: WORKS,
      namespace: name,
      slim: (work) => parseMemberWork(work, this.link.target?.catalog ?? caches.catalog),
    });
    this.mailbox.on('change', (change) => send({ type: 'workChanged', key: keyOfChange(change) }));
    this.mailbox.on('health', () => send({ type: 'listed' }));
    this.reflector = follow(this.mailbox);
    this.teardown = new Teardown(deps, (work, cause) => {
      if (cause === 'withMailbox') this.actions.index.rememberRuns(work);
      this.touch(work.inventory.keys());
      this.keeper.touch(work.key);
    });
    this.actions = new MemberActions(deps, () => this.link.target?.catalog, this.teardown);
    this.actions.clearing = this.mode === 'clearing';
    this.keeper = new WorkKeeper(deps, this.mailbox, this.actions, this.link);
    this.reporter = new Reporter(deps, this.actions);
    this.topology = new Topology(deps);
    this.clusterKeeper = new ClusterKeeper(deps);
    this.requeue = new Requeue(io, () => this.touch(this.actions.held.keys()));
    if (settings.resyncPeriodMs === 0) this.scheduleResync();
  }

  receive(message: MemberMessage): void {
    const { actions } = this;
    if (message.type === 'workChanged') {
      const { key: name } = message;
      const work = this.mailbox.items.get(name);
      this.teardown.put(name, work);
      this.touch(actions.index.put(name, work));
      this.keeper.touch(name);
      this.touch(actions.hosts.keys());
    } else if (message.type === 'workStatusChanged') {
      this.reporter.touch(message.key);
    } else if (message.type === 'clusterChanged') {
      this.clusterKeeper.clusterChanged();
      this.topology.touch();
    }
    const mode = modeOf(this.deps.caches.cluster(this.deps.name));
    if (mode === this.mode) return;
    this.mode = mode;
    actions.clearing = mode === 'clearing';
    this.touchEverything();
  }

  reconcile(): void {
    const { link, actions, mailbox } = this;
    if (this.mode !== 'departing') link.reconcile();
    this.followLink();
    this.clusterKeeper.reconcile(this.mode, link.reach);
    this.tendTopology();
    if (this.mode === 'departing' || !mailbox.synced) return;
    this.teardown.reconcile();
    const applier = this.applying?.applier;
    for (const id of this.dueIds) {
      const action = actions.decide(id);
      const wakeOn = actions.held.get(id);
      if (wakeOn) this.requeue.on(wakeOn, actions.held.size);
      if (action === 'none') applier?.forget(id);
      else applier?.set(id, action === 'hold' ? undefined : action);
      this.touchWorks(id);
      this.reporter.touch(id);
    }
    this.dueIds.clear();
    applier?.reconcile();
    this.reporter.reconcile(applier);
    this.keeper.reconcile(applier);
  }

  inspect(): Inspection {
    const { link, actions, mailbox, mode } = this;
    const { reach } = link;
    const busy = !this.keeper.idle || this.applying?.applier.idle === false;
    let phase = mode === 'serving' ? (busy ? 'applying' : 'idle') : mode;
    if (mode !== 'departing' && reach.state !== 'up') phase = reach.state === 'down' ? 'unreachable' : 'connecting';
    const problems = [
      reach.state === 'down' ? reach.why : undefined,
      mailbox.failure?.error.message,
      this.clusterKeeper.error,
      this.teardown.error,
      ...this.reporter.problems,
    ];
    const state = {
      works: [...actions.index.works.keys()].sort(),
      heldRemovals: [...actions.held.keys()],
      problems: problems.filter(Boolean),
      topologyUnknown: this.topology.obstacle,
      tokenExpiresAt: link.token?.expiresAt,
      tokenExpiring: link.token?.expiring,
    };
    return { phase, state };
  }

  resync(): void {
    this.reflector.resync();
    this.link.resync();
    this.clusterKeeper.touch();
    this.topology.resync();
    this.applying?.applier.resync();
  }

  stop(): void {
    this.topology.connect(undefined);
    this.reflector.stop();
    this.applying?.applier.stop();
    this.reporter.connect(undefined);
    this.link.stop();
  }

  private touch(ids: Iterable<string>): void {
    for (const id of ids) this.dueIds.add(id);
  }

  /** When one of many works that share an object comes or goes, the others usually have nothing new to record. */
  private touchWorks(id: string): void {
    const { index, hosts } = this.actions;
    const result = index.hasOneOutcome(id) ? this.applying?.applier.result(id) : undefined;
    const unchanged = result !== undefined && result === this.passedOn.get(id);
    if (result) this.passedOn.set(id, result);
    else this.passedOn.delete(id);
    for (const name of unchanged ? index.worksLettingGo(id) : index.worksConcerned(id)) this.keeper.touch(name);
    const host = hosts.get(id);
    if (host !== undefined) this.keeper.touch(host);
  }

  private touchEverything(): void {
    this.touch(this.actions.index.ids());
    for (const name of this.actions.index.works.keys()) this.keeper.touch(name);
  }

  private followLink(): void {
    const { target, reach } = this.link;
    if (target !== this.applying?.target) {
      this.applying?.applier.stop();
      const rules = memberRules(this.deps, this.actions.index, {
        confirm: () => this.readMailbox(),
        retry: () => this.applying?.applier.resync(),
      });
      this.applying = target && {
        target,
        applier: new Applier(this.deps.io, target, rules, (id, result) => this.heard(id, result)),
      };
      this.reporter.connect(target);
      this.touchEverything();
    }
    if (this.applying) this.applying.applier.paused = reach.state !== 'up';
    if (JSON.stringify(reach) === JSON.stringify(this.lastReach)) return;
    this.lastReach = reach;
    this.clusterKeeper.touch();
    this.touchEverything();
    if (reach.state === 'up') this.applying?.applier.resync();
  }

  private heard(id: string, result: Result): void {
    if (result.state === 'failed' && result.reason === 'Unreachable') this.link.suspect();
    this.actions.noteResult(id, result);
    this.dueIds.add(id);
  }

  private tendTopology(): void {
    const { reach, target } = this.link;
    const reached = reach.state === 'up' && this.mode !== 'departing';
    this.topology.connect(reached ? target?.client : undefined);
    if (reached) this.topology.reconcile(reach.identity);
  }

  private scheduleResync(): void {
    this.deps.io.after(RESYNC_MS, () => {
      this.clusterKeeper.touch();
      this.applying?.applier.resync();
      this.scheduleResync();
    });
  }

  /**
   * Brings the cached works up to a consistent read. The cluster is read last: one that is leaving keeps its objects.
   */
  private async readMailbox(): Promise<void> {
    const { its, name } = this.deps;
    const { mailbox, mode } = this;
    const gone = new Map(mailbox.items);
    for await (const { items } of its.list(WORKS, { namespace: name, metadataOnly: true })) {
      const changed = items.filter(
        ({ metadata }) => mailbox.items.get(metadata.name)?.resourceVersion !== metadata.resourceVersion,
      );
      for (const { metadata } of items) gone.delete(metadata.name);
      for (const work of await Promise.all(changed.map(({ metadata }) => its.get(WORKS, metadata)))) {
        if (work) mailbox.observe(work);
      }
    }
    for (const work of gone.values()) mailbox.forget(work);
    if ((await readMode(its, name)) !== mode) throw new Error(`ManagedCluster ${name} has changed.`);
  }
}
