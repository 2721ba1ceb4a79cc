import { ApiError, hasStatus, isNotFound, messageOf } from '../kube/errors.js';
import { groupKind, idOf, show, type Named } from '../model/object-id.js';
import type { Io } from '../runtime/behaviour.js';
import { isFailure } from '../runtime/retry-limit.js';
import { Task } from '../runtime/task.js';
import { WorkQueue } from '../runtime/work-queue.js';
import { obtain } from '../util/collections.js';
import { failed, sameAction, type Action, type Address, type ApplyRules, type Result, type Step } from './action.js';
import { ApplyOrder, type Ordered } from './apply-order.js';
import type { Memory } from './attempt.js';
import { Autoscalers } from './autoscalers.js';
import { ensure } from './ensure.js';
import { APPLIES_AT_SERVER, appliesInFlight } from './in-flight.js';
import { LastingRefusal } from './lasting-refusal.js';
import { remove } from './remove.js';
import type { Target, Tracker } from './target.js';

const MAX_BACKOFF_MS = 15_000;
const MAX_RETRY_AFTER_MS = 60_000;

interface Item extends Ordered {
  readonly id: string;
  /** Undefined while it is held: neither applied nor removed. */
  action?: Action;
  result?: Result;
  /** Set from when an attempt asks for a confirmation until the next attempt starts. */
  confirmation?: 'awaited' | 'given';
  readonly memory: Memory;
  /** Its watch has told of a change during the present attempt, which may be that attempt's own write. */
  hasEvent?: boolean;
  /** When its action was set, until that is first applied. */
  desiredAt?: number;
  watch?: { readonly key: string; readonly tracker: Tracker };
}

/** Carries out an action for each of a set of objects on one cluster, in dependency order, and repairs drift. */
export class Applier {
  /** While true nothing new is started, as when the cluster cannot be reached. */
  paused = false;
  private readonly items = new Map<string, Item>();
  private readonly order: ApplyOrder<Item>;
  private readonly queue: WorkQueue<Item>;
  private readonly autoscalers: Autoscalers;
  /** The items that wait for the next confirmation to begin. */
  private readonly unconfirmed = new Set<Item>();
  private applyIsUnconfirmed = false;
  /** The items that have been given an action since the last turn. */
  private readonly fresh = new Set<Item>();
  private readonly confirming: Task;

  constructor(
    private readonly io: Io,
    private readonly target: Target,
    private readonly rules: ApplyRules,
    private readonly onResult: (id: string, result: Result, action: Action | undefined) => void,
  ) {
    this.order = new ApplyOrder(io);
    const limits = { maxBackoffMs: MAX_BACKOFF_MS, maxRequeues: rules.maxRequeues };
    this.queue = new WorkQueue(io, { ...limits, dirty: this.order });
    this.autoscalers = new Autoscalers(target.client);
    this.confirming = new Task(io);
  }

  get idle(): boolean {
    return this.queue.idle && this.unconfirmed.size === 0 && !this.confirming.running;
  }

  /** The result of the present action, once there is one. */
  result(id: string): Result | undefined {
    return this.items.get(id)?.result;
  }

  /** The object as its watch shows it, whatever became of the last attempt. */
  seen(id: string): ReturnType<Tracker['read']> {
    return this.items.get(id)?.watch?.tracker.read() ?? 'unwatched';
  }

  /** The caller must have recorded a desired object in its inventory first. Undefined holds the object as it is. */
  set(id: string, action: Action | undefined): void {
    const item = obtain(this.items, id, (): Item => ({ id, dirtyAt: 0, memory: { repairs: { count: 0, lastAt: 0 } } }));
    if (sameAction(item.action, action)) {
      item.action = action;
      return;
    }
    this.order.delete(item);
    this.queue.forget(item);
    this.unconfirmed.delete(item);
    Object.assign(item, { action, result: undefined, confirmation: undefined, desiredAt: performance.now() });
    if (action?.type === 'discard') item.memory.appliedHash = undefined;
    if (action) this.fresh.add(item);
    else this.fresh.delete(item);
    this.enqueue(item);
  }

  forget(id: string): void {
    const item = this.items.get(id);
    if (item === undefined) return;
    this.set(id, undefined);
    if (this.queue.isRunning(item)) return;
    item.watch?.tracker.stop();
    this.items.delete(id);
  }

  /** Reconciles one object again, for what no watch shows. */
  recheck(id: string): void {
    const item = this.items.get(id);
    if (item?.result?.state === 'applied') this.enqueue(item);
  }

  /** Reconciles every object again, for what no watch shows. */
  resync({ rewrite = false } = {}): void {
    this.queue.renewRetries();
    for (const item of this.items.values()) {
      item.memory.rewrite = rewrite;
      if (item.result?.state !== 'left') this.enqueue(item);
    }
  }

  stop(): void {
    for (const item of this.items.values()) {
      item.action = undefined;
      item.watch?.tracker.stop();
    }
    this.items.clear();
  }

  reconcile(): void {
    if (this.paused) return;
    const { latency, throttledTo } = this.target.client;
    const places = appliesInFlight({ roundTripMs: latency.roundTripMs, writeMs: latency.writeMs, throttledTo });
    if (places > APPLIES_AT_SERVER) this.prepare(places);
    this.fresh.clear();
    for (const item of this.order) {
      if (this.order.inFlight >= places) break;
      if (item.action) this.start(item, item.action);
    }
    this.confirmWaiting(places);
  }

  /** For a distant cluster: starts the lists and the handshakes that new objects will need, so that those overlap. */
  private prepare(places: number): void {
    const unwatched = [...this.fresh].filter(({ watch }) => watch === undefined);
    for (const item of unwatched) {
      const address = item.action?.type === 'apply' && this.target.addressOf(item.action.object);
      if (address) this.track(item, address);
    }
    if (unwatched.length > 0) this.target.client.openConnections(Math.min(places, this.order.size));
  }

  private enqueue(item: Item): void {
    if (item.confirmation !== 'awaited') this.queue.addNow(item);
  }

  private start(item: Item, action: Action): void {
    const confirmed = item.confirmation === 'given';
    item.confirmation = undefined;
    this.order.started(item);
    this.queue.process(item, this.attempt(item, action, confirmed), (outcome, wasAdded) => {
      const changed = wasAdded || (item.hasEvent === true && this.seen(item.id) !== item.memory.created);
      item.hasEvent = item.memory.created = undefined;
      this.order.finished(item);
      if (this.queue.idle) this.autoscalers.forget();
      if (sameAction(item.action, action))
        this.onStep(item, outcome.ok ? outcome.value : this.failure(item, outcome.error), changed);
      else if (item.action) this.enqueue(item);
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
      const { apiVersion, kind } = action.object;
      return failed('NotServed', `the cluster does not serve ${apiVersion} ${kind}; install or deliver its CRD`);
    }
    const why = rules.reasonToRefuse?.(address);
    if (why !== undefined) return action.type === 'apply' ? failed('Refused', why) : { state: 'left', why };
    if (action.type === 'discard' && this.isWantedUnderAnotherId(action.object, address))
      return { state: 'left', why: 'it is still wanted' };
    // The applier was stopped during the reads above. A watch that began now would never be stopped.
    if (this.items.get(item.id) !== item) return { state: 'confirm' };
    const tracker = item.watch?.key === address.key ? item.watch.tracker : this.track(item, address);
    await tracker.ready();
    // Its action changed while it waited, so nothing may be written. The step that is returned is not used.
    if (!sameAction(item.action, action)) return { state: 'confirm' };
    const note = (text: string): void => this.io.note(text);
    const isPending = (object: Named): boolean => {
      const other = this.items.get(idOf(object));
      return other !== undefined && other.result?.state !== 'left';
    };
    const isAutoscaled = (): Promise<boolean> => this.autoscalers.target(address, item.dirtyAt);
    const shared = { target, rules, address, tracker, memory: item.memory, confirmed, isPending, isAutoscaled, note };
    try {
      return await (action.type === 'apply' ? ensure({ ...shared, action }) : remove({ ...shared, action }));
    } catch (error) {
      if (isNotFound(error)) await target.rediscover();
      throw error;
    }
  }

  private track(item: Item, address: Address): Tracker {
    item.watch?.tracker.stop();
    let isPosted = false;
    const tracker = this.target.track(address, () => {
      if (isPosted) return;
      isPosted = true;
      this.io.soon(() => {
        isPosted = false;
        // A refused object waits out its backoff: its own status, changing all the time, is no reason to try again.
        // Its deletion is, since that is how people mend an immutable field.
        const backsOff = isRefused(item.result) && !this.queue.taskOf(item).free && tracker.read() !== 'unseen';
        if (!item.action || backsOff || isFinal(item.result)) return;
        if (this.queue.isRunning(item)) item.hasEvent = true;
        else this.enqueue(item);
      });
    });
    item.watch = { key: address.key, tracker };
    return tracker;
  }

  // A manifest of a cluster-scoped kind may name any namespace, which the id cannot know to ignore.
  private isWantedUnderAnotherId(object: Named, address: Address): boolean {
    if (address.namespace !== undefined) return false;
    const isSame = (other: Named): boolean => other.name === object.name && groupKind(other) === groupKind(object);
    return [...this.items.values()].some(({ action }) => action?.type === 'apply' && isSame(action.object));
  }

  private failure(item: Item, error: unknown): Step {
    const message = this.rules.explain?.(error) ?? messageOf(error);
    if (hasStatus(error, 0, 401)) return failed('Unreachable', message);
    const task = this.queue.taskOf(item);
    if (isFailure(error))
      return { ...failed('Refused', task.countRefusal(message)), lasting: error instanceof LastingRefusal };
    const retryAfterMs = Math.min((error instanceof ApiError && error.retryAfterMs) || 0, MAX_RETRY_AFTER_MS);
    return {
      ...failed('Refused', message),
      requeueAfterMs: retryAfterMs ? retryAfterMs + task.nextBackoffMs() : undefined,
    };
  }

  /** `changed` says that the object or its action changed during the attempt. */
  private onStep(item: Item, step: Step, changed = false): void {
    if (step.state === 'confirm') {
      item.confirmation = 'awaited';
      this.unconfirmed.add(item);
      this.applyIsUnconfirmed ||= item.action?.type === 'apply';
      return;
    }
    const { requeueAfterMs, ...result } = step;
    this.record(item, result);
    if (result.state === 'failed') {
      const task = this.queue.taskOf(item);
      const backoffMs = task.nextBackoffMs();
      // A stalled item has no timer: only a new action, its watch or a resync starts it again.
      if (!(isRefused(result) && task.isOutOfRetries)) task.pause(requeueAfterMs ?? backoffMs);
      else if (changed) this.enqueue(item);
    } else {
      this.queue.forget(item);
      if (changed && !isFinal(result)) this.enqueue(item);
      else if (requeueAfterMs !== undefined) this.queue.taskOf(item).pause(requeueAfterMs);
    }
    this.onResult(item.id, result, item.action);
  }

  private record(item: Item, result: Result): void {
    const lastFailure = item.result?.state === 'failed' ? item.result.message : undefined;
    if (result.state === 'failed' && result.reason !== 'Waiting' && result.message !== lastFailure && item.action)
      this.io.fail(`${show(item.action.object)}: ${result.message}`);
    if (result.state === 'applied' && item.desiredAt !== undefined) {
      this.rules.onApplied?.(item.desiredAt);
      item.desiredAt = undefined;
    }
    item.result = result;
  }

  /** One confirmation serves every object that asked before it began. */
  private confirmWaiting(places: number): void {
    if (!this.confirming.free || this.unconfirmed.size === 0) return;
    // A confirmation reads much. While many removals are being marked, they gather to share one.
    if (!this.applyIsUnconfirmed && this.order.gathersRemovals(places)) return;
    this.applyIsUnconfirmed = false;
    const batch = [...this.unconfirmed].map((item) => ({ item, action: item.action }));
    this.unconfirmed.clear();
    const resume = (confirmed: boolean, error?: unknown): void => {
      for (const { item, action } of batch) {
        // An item that has asked again since, or for another action, needs reads that begin later than these did.
        const isStale = this.unconfirmed.has(item) || !sameAction(item.action, action);
        if (item.confirmation !== 'awaited' || isStale) continue;
        item.confirmation = confirmed ? 'given' : undefined;
        if (confirmed) this.enqueue(item);
        else this.onStep(item, failed('Waiting', `it cannot be confirmed on the hub: ${messageOf(error)}`));
      }
    };
    this.confirming.run(
      this.rules.confirm(),
      () => resume(true),
      (error) => resume(false, error),
    );
  }
}

function isRefused(result: Result | undefined): boolean {
  return result?.state === 'failed' && result.reason === 'Refused';
}

function isFinal(result: Result | undefined): boolean {
  return result?.state === 'left' || result?.state === 'gone';
}
