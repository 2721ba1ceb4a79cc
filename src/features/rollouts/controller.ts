import { isDeepStrictEqual } from 'node:util';
import type { PolicyStateSpec, RolloutState } from '../../api/policy-state.js';
import { ALL } from '../../cache/transform-cache.js';
import type { CompiledPolicy } from '../../model/policy/compiled-policy.js';
import { sharedKeys, wakeKey } from '../../model/wake-keys.js';
import type { Behaviour, Inspection } from '../../runtime/behaviour.js';
import { Debounce } from '../../runtime/debounce.js';
import { Task } from '../../runtime/task.js';
import { decideRollout } from '../../stages/rollout/decide.js';
import type { RolloutDecision, RolloutInput } from '../../stages/rollout/input.js';
import { rebuildRollout } from '../../stages/rollout/rebuild.js';
import { Attendance } from './attendance.js';
import type { RolloutDependencies } from './dependencies.js';
import { Fleet, type ObservedCluster } from './fleet.js';
import { gatherFacts, type Facts } from './gather.js';
import { isBehind, refresh, worksOf } from './refresh.js';
import { decideRemoving } from './removing.js';
import { needsState, StateWriter } from './state-writer.js';

/** The key is a cluster whose works, status or labels have changed, or `ALL`. */
export interface RolloutMessage {
  readonly type: 'clusterChanged';
  readonly key: string;
}

// What opens no gate is recorded this much later, so that one write serves many clusters and delays no stage.
const MINOR_DELAY_MS = 200;
// Consistent reads also vouch for a timer that ends so soon after they began, or a stream of timers would starve them.
// It doubles each time that reads come too late, so that a slow hub cannot stop a rollout with short timers for good.
const READS_VOUCH_FOR_MS = 250;
// In case a change was announced under no key.
const LONGEST_SLEEP_MS = 60_000;

/** Gathers the facts of one policy's rollout, asks `decideRollout`, and stores the answer. Transport actors act on that. */
export class RolloutController implements Behaviour<RolloutMessage> {
  private readonly fleet: Fleet;
  private readonly writer: StateWriter;
  private readonly reads: Task;
  private readonly timer: Debounce;
  private readonly minor: Debounce;
  private readonly attendance: Attendance;
  /** What the next turn is to record: everything, only what cannot wait, or nothing. */
  private due: 'all' | 'major' | undefined = 'major';
  /**
   * A report was true when it was made, however late it comes. But that a cluster has *stayed* healthy or failed is
   * known only from silence, and a late watch or a frozen process is silent too. So from this time on, which is that
   * of the next timer, nothing is recorded until consistent reads have brought the caches up to date.
   */
  private trustedUntil = -Infinity;
  /** The reads that have ended since the last decision. */
  private lastReads:
    { readonly startedAt: number; readonly isStateBehind: boolean; readonly isWhole: boolean } | undefined;
  private vouchMs = READS_VOUCH_FOR_MS;
  private factsWhenRead: Facts | undefined;
  /** The version of the PolicyState that the last decision was made from. */
  private decidedFrom: string | undefined;
  /** The `watchingSince` of the last decision. */
  private watchedSince: number | undefined;
  private mayBeBehind = true;
  private problem: string | undefined;

  constructor(private readonly deps: RolloutDependencies) {
    const { io, name, caches } = deps;
    const soon = (): void => void (this.due ??= 'major');
    this.fleet = new Fleet(caches, name);
    this.writer = new StateWriter(deps, soon);
    this.reads = new Task(io, soon);
    this.timer = new Debounce(io, soon);
    this.minor = new Debounce(io, () => (this.due = 'all'));
    this.attendance = new Attendance(io);
    for (const key of [...sharedKeys(name), wakeKey.policy(name)]) io.watch(key, soon);
    io.watch(wakeKey.rollout(name), () => {
      this.fleet.invalidateAwaited();
      this.mayBeBehind = true;
      soon();
    });
  }

  receive({ key }: RolloutMessage): void {
    this.mayBeBehind = true;
    if (key !== ALL) return this.fleet.invalidate(key);
    this.fleet.invalidateAll();
    this.due ??= 'major';
  }

  reconcile(): void {
    const { deps, fleet, writer } = this;
    const policy = deps.caches.policy(deps.name);
    this.reportProblem();
    if (!deps.caches.policyIndex.staged.has(deps.name)) return this.cleanUp();
    const stored = deps.caches.rollouts.stateOf(policy);
    const spec = typeof stored === 'string' ? undefined : stored;
    const news = deps.caches.works.knows(deps.name) ? fleet.update(spec?.rollout) : 'none';
    if (news !== 'none') deps.onProgress();
    if (news === 'minor') this.minor.schedule(MINOR_DELAY_MS);
    if (news === 'major') this.due ??= 'major';
    if (this.due === undefined || !writer.task.free || !this.reads.free) return;
    const { due, lastReads } = this;
    this.due = this.lastReads = undefined;
    this.timer.schedule(LONGEST_SLEEP_MS);
    const facts = gatherFacts(deps, policy);
    if (facts === undefined) return this.attendance.interrupt();
    if (spec === undefined || this.isBehindWorks(spec)) {
      if (lastReads?.isWhole && lastReads.isStateBehind) return this.rebuild(policy, facts);
      if (spec === undefined && facts.latest === undefined && !isBehind(spec, worksOf(deps))) return;
      if (spec !== undefined || !lastReads?.isWhole) return this.read(policy, facts, 'all');
    }
    const clusters = fleet.list(facts.destinations, spec?.rollout);
    if (clusters === undefined) return void this.minor.schedule(MINOR_DELAY_MS);
    this.decide(policy, facts, clusters, spec, due, lastReads?.startedAt);
  }

  inspect(): Inspection {
    const { decision, rollout } = this.writer.stored?.spec ?? {};
    const { revision, stable, stage, message } = rollout ?? {};
    const problems = this.problem === undefined ? [] : [this.problem];
    const phase = this.attendance.isPresent ? (rollout?.phase.toLowerCase() ?? 'starting') : 'waiting';
    return { phase, state: { decision, revision, stable, stage, message, problems } };
  }

  stop(): void {
    this.deps.onProblem(undefined);
  }

  private reportProblem(): void {
    const error = this.writer.task.error ?? this.reads.error;
    const problem = error && `The rollout waits until its PolicyState can be brought up to date: ${error}`;
    if (problem !== this.problem) this.deps.onProblem((this.problem = problem));
  }

  private decide(
    policy: CompiledPolicy,
    facts: Facts,
    clusters: readonly ObservedCluster[],
    spec: PolicyStateSpec | undefined,
    due: 'all' | 'major',
    readAt: number | undefined,
  ): void {
    const now = Date.now();
    const { decision = 0, rollout: state } = spec ?? {};
    const watchingSince = this.attendance.since(now);
    const input: RolloutInput = { ...facts, policy: policy.name, now, decision, state, clusters, watchingSince };
    // Another writer may have set a timer that has run out since.
    const version = this.writer.stored?.resourceVersion;
    if (version !== this.writer.written && version !== this.decidedFrom) this.trustedUntil = -Infinity;
    if (watchingSince !== this.watchedSince) this.trustedUntil = -Infinity;
    this.decidedFrom = version;
    this.watchedSince = watchingSince;
    if (readAt !== undefined) {
      this.trustedUntil = (decideRollout({ ...input, now: readAt }).wakeAt ?? Infinity) + this.vouchMs;
      this.vouchMs = now < this.trustedUntil ? READS_VOUCH_FOR_MS : 2 * this.vouchMs;
    }
    if (!hasSameRequests(facts, this.factsWhenRead)) this.trustedUntil = -Infinity;
    const next = decideRollout(input);
    this.attendance.setTimed(next.wakeAt !== undefined);
    const removing = decideRemoving(next.state, clusters, spec?.removing);
    const isChanged = next.state !== state || removing !== spec?.removing;
    const isTrusted = now < this.trustedUntil;
    if (isChanged && !isTrusted) {
      // A cluster that has passed has no timer, but if it has failed since then, no further stage may begin.
      const isWhole = this.trustedUntil === -Infinity || next.state.stage !== state?.stage;
      return this.read(policy, facts, isWhole ? 'all' : clustersInProgress(state));
    }
    const isMajor = removing !== spec?.removing || isMajorChange(spec, next);
    if (isTrusted) this.trustedUntil = next.wakeAt ?? Infinity;
    if (next.wakeAt !== undefined) this.timer.schedule(Math.max(1, next.wakeAt - now));
    if (!isChanged) {
      for (const task of [this.writer.task, this.reads]) task.reset();
      return this.reportProblem();
    }
    if (!isMajor && due !== 'all') return this.minor.schedule(MINOR_DELAY_MS);
    this.minor.cancel();
    const decided = { ...spec, policyUid: policy.uid, decision: next.decision, rollout: next.state, removing };
    this.writer.write(policy, decided, next.steps);
  }

  private isBehindWorks(spec: PolicyStateSpec): boolean {
    this.mayBeBehind &&= isBehind(spec, worksOf(this.deps));
    return this.mayBeBehind;
  }

  private read(policy: CompiledPolicy, facts: Facts, clusters: readonly string[] | 'all'): void {
    const startedAt = Date.now();
    const onRead = ({ isStateBehind }: { readonly isStateBehind: boolean }): void => {
      this.lastReads = { startedAt, isStateBehind, isWhole: clusters === 'all' };
      this.factsWhenRead = facts;
      this.fleet.invalidateAll();
      this.due = 'all';
    };
    // While the hub cannot be read, nothing is delivered and no report is stored either.
    this.reads.run(refresh(this.deps, policy, clusters), onRead, () => this.attendance.interrupt());
  }

  private rebuild(policy: CompiledPolicy, { destinations }: Facts): void {
    const marks = worksOf(this.deps).flatMap(({ cluster, rollout }) => (rollout ? { cluster, ...rollout } : []));
    const { state, decision } = rebuildRollout(marks, destinations, Date.now());
    const step = {
      type: 'Warning',
      reason: 'StateRebuilt',
      message: state.message,
      revision: state.revision ?? '',
    } as const;
    this.writer.write(policy, { policyUid: policy.uid, decision, rollout: state }, [step]);
  }

  private cleanUp(): void {
    const { caches, name } = this.deps;
    const { stored, task } = this.writer;
    const policy = caches.policies.items.get(name);
    const isUsed = policy !== undefined && policy.metadata.uid === stored?.spec?.policyUid && needsState(policy);
    if (stored && task.free && caches.policies.synced && !isUsed) this.writer.deleteIfUnused(stored);
  }
}

/** An edit, an approval or a new strategy can open a gate long after the last report, just as a timer can. */
function hasSameRequests(facts: Facts, earlier: Facts | undefined): boolean {
  const { strategy, latest, approvals } = facts;
  return strategy === earlier?.strategy && latest === earlier.latest && isDeepStrictEqual(approvals, earlier.approvals);
}

/** Those on which a timer may be about to pass judgement. */
function clustersInProgress(state: RolloutState | undefined): string[] {
  const records = Object.entries(state?.clusters ?? {});
  const isTimed = ([, each]: (typeof records)[number]): boolean =>
    (each.healthySince ?? each.failedSince ?? each.waitingSince) !== undefined;
  return records.filter(isTimed).map(([name]) => name);
}

function isMajorChange(spec: PolicyStateSpec | undefined, { state, decision }: RolloutDecision): boolean {
  const before = spec?.rollout;
  if (before === undefined || decision !== spec?.decision) return true;
  const fields = ['phase', 'stage', 'reason', 'latest', 'revision'] as const;
  if (fields.some((field) => before[field] !== state[field]) || before.request !== undefined) return true;
  // The replica that takes over must know that a soak was broken.
  return Object.entries(before.clusters).some(
    ([name, { healthySince }]) => healthySince !== undefined && healthySince !== state.clusters[name]?.healthySince,
  );
}
