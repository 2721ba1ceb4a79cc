import { backoffMs } from '../kube/backoff.js';
import { ApiError, isNotFound, messageOf } from '../kube/errors.js';
import type { Io } from '../runtime/behaviour.js';
import { Lane } from '../runtime/lane.js';
import { isFailure, stalledMessage } from '../runtime/requeues.js';
import { ensure } from './ensure.js';
import { failed, type ApplyRules, type Goal, type Memory, type Result, type Step } from './goal.js';
import { groupKind, idOf, RANK_COUNT, rankOf, show, type Named } from './object-id.js';
import { remove } from './remove.js';
import type { Address, Target, Tracker } from './target.js';

const IN_FLIGHT = 8;
const MAX_BACKOFF_MS = 15_000;
// Order is for a smooth start, not for safety, so one request that hangs must not hold up every later rank.
const ORDER_PATIENCE_MS = 2_000;

interface Item {
  readonly id: string;
  /** None while it is held: neither applied nor removed. */
  goal: Goal | undefined;
  result: Result | undefined;
  phase: 'idle' | 'due' | 'running' | 'resting' | 'confirming';
  /** Something changed while it was running. */
  again: boolean;
  confirmed: boolean;
  failures: number;
  /** Refusals in a row, since its goal changed or a resync ended its stall. */
  strikes: number;
  hasStalled?: boolean;
  readonly memory: Memory;
  /** When its wish came, until that is met. */
  wishedAt?: number;
  place?: { readonly address: Address; readonly tracker: Tracker };
}

/** Brings a set of objects on one cluster to their goals, in dependency order, and keeps them there. */
export class Applier {
  /** While true nothing new is started, as when the cluster cannot be reached. */
  paused = false;
  private readonly items = new Map<string, Item>();
  /** By stage: applies in rising rank, then removals in falling rank. */
  private readonly due = Array.from({ length: 2 * RANK_COUNT }, () => new Set<Item>());
  private readonly running = new Map<Item, { stage: number; blocks: boolean }>();
  private readonly unconfirmed = new Set<Item>();
  private readonly confirming: Lane;
  private patience: 'unused' | 'running' = 'unused';

  constructor(
    private readonly io: Io,
    private readonly target: Target,
    private readonly rules: ApplyRules,
    private readonly onResult: (id: string, result: Result) => void,
  ) {
    this.confirming = new Lane(io);
  }

  get idle(): boolean {
    return (
      this.running.size + this.unconfirmed.size === 0 &&
      !this.confirming.running &&
      this.due.every(({ size }) => size === 0)
    );
  }

  /** The result for the present goal, once there is one. */
  result(id: string): Result | undefined {
    return this.items.get(id)?.result;
  }

  /** The object as its watch shows it, whatever became of the last attempt. */
  seen(id: string): ReturnType<Tracker['read']> {
    return this.items.get(id)?.place?.tracker.read() ?? 'unwatched';
  }

  /** The caller must have recorded a wish in its inventory first. Undefined holds the object as it is. */
  set(id: string, goal: Goal | undefined): void {
    let item = this.items.get(id);
    if (item === undefined) {
      const memory = { repairs: { count: 0, lastAt: 0 } };
      item = {
        id,
        goal: undefined,
        result: undefined,
        phase: 'idle',
        again: false,
        confirmed: false,
        failures: 0,
        strikes: 0,
        memory,
      };
      this.items.set(id, item);
    }
    if (sameGoal(item.goal, goal)) {
      item.goal = goal;
      return;
    }
    this.unqueue(item);
    Object.assign(item, { goal, result: undefined, confirmed: false, failures: 0, wishedAt: performance.now() });
    Object.assign(item, { strikes: 0, hasStalled: false });
    if (goal?.type === 'discard') item.memory.met = undefined;
    this.makeDue(item);
  }

  forget(id: string): void {
    const item = this.items.get(id);
    if (item === undefined) return;
    this.set(id, undefined);
    if (item.phase === 'running') return;
    item.place?.tracker.stop();
    this.items.delete(id);
  }

  /** Looks at every object again, for what no watch shows. */
  resync({ rewrite = false } = {}): void {
    for (const item of this.items.values()) {
      item.memory.rewrite = rewrite;
      if (item.strikes > (this.rules.maxRequeues ?? Infinity)) item.strikes = 0;
      if (item.result?.state !== 'left') this.makeDue(item);
    }
  }

  stop(): void {
    for (const item of this.items.values()) {
      item.goal = undefined;
      item.place?.tracker.stop();
    }
    this.items.clear();
  }

  advance(): void {
    if (this.paused) return;
    this.confirmWaiting();
    // Applies and removals are ordered apart, so that a hanging removal holds up no change.
    for (const first of [0, RANK_COUNT]) {
      for (let stage = first; stage < first + RANK_COUNT; stage += 1) {
        for (const item of this.due[stage] ?? []) {
          if (this.running.size >= IN_FLIGHT) return;
          this.start(item, stage);
        }
        if (this.blocks(stage, first + RANK_COUNT)) break;
      }
    }
  }

  private blocks(stage: number, end: number): boolean {
    const blockers = [...this.running.values()].filter((run) => run.stage === stage && run.blocks);
    const confirming = [...this.unconfirmed].some(({ goal }) => goal && stageOf(goal) === stage);
    if (blockers.length === 0) return confirming && this.confirming.free;
    if (this.patience === 'unused' && this.due.slice(stage + 1, end).some(({ size }) => size > 0)) {
      this.patience = 'running';
      this.io.after(ORDER_PATIENCE_MS, () => {
        this.patience = 'unused';
        for (const run of blockers) run.blocks = false;
      });
    }
    return true;
  }

  private makeDue(item: Item): void {
    if (item.phase === 'running') item.again = true;
    if (item.phase === 'running' || item.phase === 'confirming' || item.goal === undefined) return;
    item.phase = 'due';
    this.due[stageOf(item.goal)]?.add(item);
  }

  private unqueue(item: Item): void {
    if (item.goal) this.due[stageOf(item.goal)]?.delete(item);
    this.unconfirmed.delete(item);
    if (item.phase !== 'running') item.phase = 'idle';
  }

  private start(item: Item, stage: number): void {
    const { goal, confirmed } = item;
    this.unqueue(item);
    if (goal === undefined) return;
    Object.assign(item, { phase: 'running', again: false, confirmed: false });
    // An object that has failed before takes no part in the order, or it would hold up the rest at each retry.
    this.running.set(item, { stage, blocks: item.failures === 0 && item.result === undefined });
    this.io.run(this.attempt(item, goal, confirmed), (outcome) => {
      this.running.delete(item);
      item.phase = 'idle';
      if (sameGoal(item.goal, goal)) this.take(item, outcome.ok ? outcome.value : this.failure(item, outcome.error));
      else if (item.goal) this.makeDue(item);
      else this.forget(item.id);
    });
  }

  private async attempt(item: Item, goal: Goal, confirmed: boolean): Promise<Step> {
    const { target, rules } = this;
    const address = await target.locate(goal.object);
    if (address === undefined) {
      if (goal.type === 'discard') return { state: 'gone' };
      return failed(
        'NotServed',
        `the cluster does not serve ${goal.object.apiVersion} ${goal.object.kind}; install or deliver its CRD`,
      );
    }
    if (goal.type === 'discard' && this.isWantedUnderAnotherId(goal.object, address))
      return { state: 'left', why: 'it is still wanted' };
    if (this.items.get(item.id) !== item) return { state: 'confirm' };
    const tracker = item.place?.address.key === address.key ? item.place.tracker : this.track(item, address);
    await tracker.ready();
    // Its goal changed while it waited, so the result is not used.
    if (!sameGoal(item.goal, goal)) return { state: 'confirm' };
    const note = (text: string): void => this.io.note(text);
    const isPending = (object: Named): boolean => {
      const other = this.items.get(idOf(object));
      return other !== undefined && other.result?.state !== 'left';
    };
    const shared = { target, rules, address, tracker, memory: item.memory, confirmed, isPending, note };
    try {
      return await (goal.type === 'apply' ? ensure({ ...shared, goal }) : remove({ ...shared, goal }));
    } catch (error) {
      if (isNotFound(error)) await target.rediscover();
      throw error;
    }
  }

  private track(item: Item, address: Address): Tracker {
    item.place?.tracker.stop();
    let told = false;
    const tracker = this.target.track(address, () => {
      if (told) return;
      told = true;
      this.io.soon(() => {
        told = false;
        const { goal, phase, result } = item;
        // A refused object waits out its pause: its own status, changing all the time, is no reason to try again.
        const resting = phase === 'resting' && result?.state === 'failed' && result.reason === 'Refused';
        if (goal && !resting && result?.state !== 'left' && result?.state !== 'gone') this.makeDue(item);
      });
    });
    item.place = { address, tracker };
    return tracker;
  }

  // A manifest of a cluster-scoped kind may name any namespace, which the id cannot know to ignore.
  private isWantedUnderAnotherId(object: Named, address: Address): boolean {
    if (address.namespace !== undefined) return false;
    return [...this.items.values()].some(
      ({ goal }) =>
        goal?.type === 'apply' && goal.object.name === object.name && groupKind(goal.object) === groupKind(object),
    );
  }

  private failure(item: Item, error: unknown): Result {
    const { maxRequeues = Infinity } = this.rules;
    const message = this.rules.explain?.(error) ?? messageOf(error);
    if (error instanceof ApiError && (error.status === 0 || error.status === 401))
      return failed('Unreachable', message);
    if (!isFailure(error)) return failed('Refused', message);
    item.strikes += 1;
    // It stays so until a success, or each resync would rewrite the status twice.
    item.hasStalled ||= item.strikes > maxRequeues;
    return failed('Refused', item.hasStalled ? stalledMessage(maxRequeues, message) : message);
  }

  private take(item: Item, step: Step): void {
    if (step.state === 'confirm') {
      item.phase = 'confirming';
      this.unconfirmed.add(item);
      return;
    }
    const result = step.state === 'wait' ? step.result : step;
    const news =
      result.state === 'failed' && !(item.result?.state === 'failed' && item.result.message === result.message);
    if (news && item.goal && result.reason !== 'Waiting') this.io.fail(`${show(item.goal.object)}: ${result.message}`);
    if (result.state === 'applied' && item.wishedAt !== undefined) {
      this.rules.met?.(item.wishedAt);
      item.wishedAt = undefined;
    }
    item.result = result;
    item.failures = result.state === 'failed' ? item.failures + 1 : 0;
    if (result.state !== 'failed') Object.assign(item, { strikes: 0, hasStalled: false });
    if (
      result.state === 'failed' &&
      result.reason === 'Refused' &&
      item.strikes > (this.rules.maxRequeues ?? Infinity)
    ) {
      // Stalled: with no timer, only a new goal, its watch or a resync makes it due.
      if (item.again) this.makeDue(item);
    } else if (result.state === 'failed' || step.state === 'wait') {
      this.rest(
        item,
        step.state === 'wait' ? step.delayMs : backoffMs(item.failures, { baseMs: 25, maxMs: MAX_BACKOFF_MS }),
      );
    } else if (item.again && result.state !== 'left' && result.state !== 'gone') {
      this.makeDue(item);
    }
    if (item.again && result.state === 'deleting') this.makeDue(item);
    this.onResult(item.id, result);
  }

  private rest(item: Item, delayMs: number): void {
    const { result } = item;
    item.phase = 'resting';
    this.io.after(delayMs, () => {
      if (item.phase === 'resting' && item.result === result) this.makeDue(item);
    });
  }

  /** One confirmation serves every object that asked before it began. */
  private confirmWaiting(): void {
    if (!this.confirming.free || this.unconfirmed.size === 0) return;
    const batch = [...this.unconfirmed].map((item) => ({ item, goal: item.goal }));
    this.unconfirmed.clear();
    const resume = (confirmed: boolean, error?: unknown): void => {
      for (const { item, goal } of batch) {
        if (item.phase !== 'confirming' || this.unconfirmed.has(item) || !sameGoal(item.goal, goal)) continue;
        Object.assign(item, { phase: 'idle', confirmed });
        if (confirmed) this.makeDue(item);
        else this.take(item, failed('Waiting', `it cannot be confirmed on the hub: ${messageOf(error)}`));
      }
    };
    this.confirming.run(
      this.rules.confirm(),
      () => resume(true),
      (error) => resume(false, error),
    );
  }
}

function stageOf(goal: Goal): number {
  return goal.type === 'apply' ? rankOf(goal.object) : 2 * RANK_COUNT - 1 - rankOf(goal.object);
}

function sameGoal(a: Goal | undefined, b: Goal | undefined): boolean {
  if (a?.type === 'apply' && b?.type === 'apply') {
    return a.hash === b.hash && a.strategy === b.strategy && a.force === b.force && a.source?.uid === b.source?.uid;
  }
  return a?.type === 'discard' && b?.type === 'discard' ? a.orphan === b.orphan : a === b;
}
