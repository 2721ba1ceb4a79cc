import { ApiError, isNotFound, messageOf } from '../kube/errors.js';
import { groupKind, idOf, show, type Named } from '../model/object-id.js';
import type { Io } from '../runtime/behaviour.js';
import { isFailure, stalledMessage } from '../runtime/retry-limit.js';
import { Task } from '../runtime/task.js';
import { backoffMs } from '../util/backoff.js';
import { obtain } from '../util/collections.js';
import { failed, sameAction, type Action, type ApplyRules, type Result, type Step } from './action.js';
import { ApplyQueue } from './apply-queue.js';
import type { Memory } from './attempt.js';
import { Autoscalers } from './autoscalers.js';
import { ensure } from './ensure.js';
import { remove } from './remove.js';
import type { Address, Target, Tracker } from './target.js';

const MAX_BACKOFF_MS = 15_000;

interface Item {
  readonly id: string;
  /** None while it is held: neither applied nor removed. */
  action?: Action;
  result?: Result;
  phase: 'idle' | 'due' | 'running' | 'resting' | 'confirming';
  /** When it last had a reason to be looked at. */
  dueAt: number;
  /** Something changed while it was running. */
  again: boolean;
  confirmed: boolean;
  failures: number;
  /** Refusals in a row, since its goal changed or a resync ended its stall. */
  failedRequests: number;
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
  private readonly agenda: ApplyQueue<Item>;
  private readonly autoscalers: Autoscalers;
  private readonly unconfirmed = new Set<Item>();
  private applyIsUnconfirmed = false;
  private readonly confirming: Task;

  constructor(
    private readonly io: Io,
    private readonly target: Target,
    private readonly rules: ApplyRules,
    private readonly onResult: (id: string, result: Result) => void,
  ) {
    // An object that has failed before takes no part in the order, or it would hold up the rest at each retry.
    this.agenda = new ApplyQueue(io, ({ failures, result }) => failures === 0 && result === undefined);
    this.autoscalers = new Autoscalers(target.client);
    this.confirming = new Task(io);
  }

  get idle(): boolean {
    return this.agenda.empty && this.unconfirmed.size === 0 && !this.confirming.running;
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
  set(id: string, action: Action | undefined): void {
    const item = obtain(this.items, id, () => newItem(id));
    if (sameAction(item.action, action)) {
      item.action = action;
      return;
    }
    this.unqueue(item);
    Object.assign(item, { action, result: undefined, confirmed: false, failures: 0, wishedAt: performance.now() });
    Object.assign(item, { failedRequests: 0, hasStalled: false });
    if (action?.type === 'discard') item.memory.met = undefined;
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
      if (this.isStalled(item)) item.failedRequests = 0;
      if (item.result?.state !== 'left') this.makeDue(item);
    }
  }

  stop(): void {
    for (const item of this.items.values()) {
      item.action = undefined;
      item.place?.tracker.stop();
    }
    this.items.clear();
  }

  reconcile(): void {
    if (this.paused) return;
    for (const item of this.agenda.take()) this.start(item);
    this.confirmWaiting();
  }

  private makeDue(item: Item): void {
    if (item.phase === 'running') item.again = true;
    if (item.phase === 'running' || item.phase === 'confirming' || item.action === undefined) return;
    item.phase = 'due';
    item.dueAt = performance.now();
    this.agenda.add(item, item.action);
  }

  private unqueue(item: Item): void {
    if (item.action) this.agenda.withdraw(item, item.action);
    this.unconfirmed.delete(item);
    if (item.phase !== 'running') item.phase = 'idle';
  }

  private start(item: Item): void {
    const { action, confirmed } = item;
    if (action === undefined) return this.agenda.finish(item);
    Object.assign(item, { phase: 'running', again: false, confirmed: false });
    this.io.run(this.attempt(item, action, confirmed), (outcome) => {
      this.agenda.finish(item);
      if (this.agenda.empty) this.autoscalers.forget();
      item.phase = 'idle';
      if (sameAction(item.action, action))
        this.take(item, outcome.ok ? outcome.value : this.failure(item, outcome.error));
      else if (item.action) this.makeDue(item);
      else this.forget(item.id);
    });
  }

  private async attempt(item: Item, given: Action, confirmed: boolean): Promise<Step> {
    const { target, rules } = this;
    const action = given.type === 'apply' ? await target.negotiate(given) : given;
    if ('state' in action) return action;
    const address = await target.locate(action.object);
    if (address === undefined) {
      if (action.type === 'discard') return { state: 'gone' };
      return failed(
        'NotServed',
        `the cluster does not serve ${action.object.apiVersion} ${action.object.kind}; install or deliver its CRD`,
      );
    }
    if (action.type === 'discard' && this.isWantedUnderAnotherId(action.object, address))
      return { state: 'left', why: 'it is still wanted' };
    if (this.items.get(item.id) !== item) return { state: 'confirm' };
    const tracker = item.place?.address.key === address.key ? item.place.tracker : this.track(item, address);
    await tracker.ready();
    // Its goal changed while it waited, so the result is not used.
    if (!sameAction(item.action, action)) return { state: 'confirm' };
    const note = (text: string): void => this.io.note(text);
    const isPending = (object: Named): boolean => {
      const other = this.items.get(idOf(object));
      return other !== undefined && other.result?.state !== 'left';
    };
    const isAutoscaled = (): Promise<boolean> => this.autoscalers.target(address, item.dueAt);
    const shared = { target, rules, address, tracker, memory: item.memory, confirmed, isPending, isAutoscaled, note };
    try {
      return await (action.type === 'apply' ? ensure({ ...shared, action }) : remove({ ...shared, action }));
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
        const { action, phase, result } = item;
        // A refused object waits out its pause: its own status, changing all the time, is no reason to try again.
        const resting = phase === 'resting' && result?.state === 'failed' && result.reason === 'Refused';
        if (action && !resting && result?.state !== 'left' && result?.state !== 'gone') this.makeDue(item);
      });
    });
    item.place = { address, tracker };
    return tracker;
  }

  // A manifest of a cluster-scoped kind may name any namespace, which the id cannot know to ignore.
  private isWantedUnderAnotherId(object: Named, address: Address): boolean {
    if (address.namespace !== undefined) return false;
    return [...this.items.values()].some(
      ({ action }) =>
        action?.type === 'apply' &&
        action.object.name === object.name &&
        groupKind(action.object) === groupKind(object),
    );
  }

  private failure(item: Item, error: unknown): Result {
    const { maxRequeues = Infinity } = this.rules;
    const message = this.rules.explain?.(error) ?? messageOf(error);
    if (error instanceof ApiError && (error.status === 0 || error.status === 401))
      return failed('Unreachable', message);
    if (!isFailure(error)) return failed('Refused', message);
    item.failedRequests += 1;
    // It stays so until a success, or each resync would rewrite the status twice.
    item.hasStalled ||= this.isStalled(item);
    return failed('Refused', item.hasStalled ? stalledMessage(maxRequeues, message) : message);
  }

  private isStalled({ failedRequests }: Item): boolean {
    return failedRequests > (this.rules.maxRequeues ?? Infinity);
  }

  private take(item: Item, step: Step): void {
    if (step.state === 'confirm') {
      item.phase = 'confirming';
      this.unconfirmed.add(item);
      this.applyIsUnconfirmed ||= item.action?.type === 'apply';
      return;
    }
    const result = step.state === 'wait' ? step.result : step;
    const news =
      result.state === 'failed' && !(item.result?.state === 'failed' && item.result.message === result.message);
    if (news && item.action && result.reason !== 'Waiting')
      this.io.fail(`${show(item.action.object)}: ${result.message}`);
    if (result.state === 'applied' && item.wishedAt !== undefined) {
      this.rules.met?.(item.wishedAt);
      item.wishedAt = undefined;
    }
    item.result = result;
    item.failures = result.state === 'failed' ? item.failures + 1 : 0;
    if (result.state !== 'failed') Object.assign(item, { failedRequests: 0, hasStalled: false });
    if (result.state === 'failed' && result.reason === 'Refused' && this.isStalled(item)) {
      // With no timer, only a new goal, its watch or a resync makes it due.
      if (item.again) this.makeDue(item);
    } else if (result.state === 'failed' || step.state === 'wait') {
      this.rest(
        item,
        step.state === 'wait' ? step.delayMs : backoffMs(item.failures, { baseMs: 25, maxMs: MAX_BACKOFF_MS }),
      );
    } else if (item.again && result.state !== 'left' && result.state !== 'gone') {
      this.makeDue(item);
    }
    if (item.again && (result.state === 'deleting' || result.state === 'applied')) this.makeDue(item);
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
    // A confirmation reads much. While many removals are being marked, they gather to share one.
    if (!this.applyIsUnconfirmed && this.agenda.gathersRemovals()) return;
    this.applyIsUnconfirmed = false;
    const batch = [...this.unconfirmed].map((item) => ({ item, action: item.action }));
    this.unconfirmed.clear();
    const resume = (confirmed: boolean, error?: unknown): void => {
      for (const { item, action } of batch) {
        if (item.phase !== 'confirming' || this.unconfirmed.has(item) || !sameAction(item.action, action)) continue;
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

function newItem(id: string): Item {
  const memory = { repairs: { count: 0, lastAt: 0 } };
  return { id, phase: 'idle', dueAt: 0, again: false, confirmed: false, failures: 0, failedRequests: 0, memory };
}
