import type { KubeObject } from '../api/object.js';
import { obtain } from '../util/collections.js';
import type { Io, Outcome } from './behaviour.js';
import { Task, type RetryOptions } from './task.js';

const WRITES_IN_FLIGHT = 4;

type OnFailure = (error: unknown) => void;

/** Holds the dirty keys, and yields them in the order in which they are to start. A `Set` is first in, first out. */
export interface DirtyKeys<Key> extends Iterable<Key> {
  readonly size: number;
  has(key: Key): boolean;
  add(key: Key): unknown;
  delete(key: Key): unknown;
}

/**
 * Keys that may need I/O, as in client-go's work queue: a key that is added many times is dirty once, a few keys run at
 * a time, no key runs twice at once, and each has a backoff and a stall of its own. Its owner drains it in `reconcile`:
 *
 *     for (const key of queue.take()) {
 *       const write = startWriteIfNeeded(key);
 *       if (write) queue.run(key, write, onWritten);
 *       else queue.forget(key);
 *     }
 *
 * An owner with a loop of its own goes through `dirty`, and asks `full` and `isFree`.
 */
export class WorkQueue<Key = string> {
  readonly dirty: DirtyKeys<Key>;
  private readonly running = new Map<Key, { changed: boolean }>();
  private readonly tasks = new Map<Key, Task>();

  constructor(
    private readonly io: Io,
    private readonly options: RetryOptions & { readonly maxInFlight?: number; readonly dirty?: DirtyKeys<Key> } = {},
  ) {
    this.dirty = options.dirty ?? new Set();
  }

  get idle(): boolean {
    return this.dirty.size + this.running.size === 0;
  }

  get full(): boolean {
    return this.running.size >= (this.options.maxInFlight ?? WRITES_IN_FLIGHT);
  }

  /** One for each key whose last `run` failed. */
  get errors(): string[] {
    return [...this.tasks.values()].flatMap(({ error }) => error ?? []);
  }

  isRunning(key: Key): boolean {
    return this.running.has(key);
  }

  /** False while the key is running, backing off or stalled. */
  isFree(key: Key): boolean {
    return !this.running.has(key) && this.tasks.get(key)?.free !== false;
  }

  /** Marks the key dirty. It still waits out its backoff. */
  add(key: Key): void {
    const run = this.running.get(key);
    if (run) run.changed = true;
    else this.dirty.add(key);
  }

  /** As `add`, but ends the key's backoff. */
  addNow(key: Key): void {
    this.tasks.get(key)?.resume();
    this.add(key);
  }

  /** Takes out each key that may start now. The rest stay for a later turn. */
  *take(keys: DirtyKeys<Key> = this.dirty): Generator<Key> {
    for (const key of keys) {
      if (this.full || this.io.yields()) return;
      if (!this.isFree(key)) continue;
      keys.delete(key);
      yield key;
    }
  }

  /** Runs the work as `Task.run` does. However it ends, the key is dirty again, so that its result is looked at. */
  run<T>(key: Key, work: Promise<T>, onSuccess: (value: T) => void, onFailure?: OnFailure): void {
    const end = <V>(value: V, callback?: (value: V) => void): void => {
      this.running.delete(key);
      this.dirty.add(key);
      callback?.(value);
    };
    this.running.set(key, { changed: false });
    this.taskOf(key).run(
      work,
      (value) => end(value, onSuccess),
      (error) => end(error, onFailure),
    );
  }

  /** Runs a write of an object that is at version `before`, and backs off if the server pruned or undid all of it. */
  write(key: Key, write: Promise<KubeObject | undefined>, before: string | undefined, onFailure?: OnFailure): void {
    const onSuccess = (written: KubeObject | undefined): void => {
      if (written && written.metadata.resourceVersion === before) this.taskOf(key).backOff();
    };
    this.run(key, write, onSuccess, onFailure);
  }

  /**
   * Runs work whose owner tells success from failure itself, and then calls `add`, `forget` or the key's task.
   * `changed` says that the key was added while it ran.
   */
  process<T>(key: Key, work: Promise<T>, onOutcome: (outcome: Outcome<T>, changed: boolean) => void): void {
    const run = { changed: false };
    this.dirty.delete(key);
    this.running.set(key, run);
    this.io.run(work, (outcome) => {
      this.running.delete(key);
      onOutcome(outcome, run.changed);
    });
  }

  /** The key's backoff and stall. When a pause of this task ends, the key is dirty. */
  taskOf(key: Key): Task {
    return obtain(this.tasks, key, () => new Task(this.io, () => this.add(key), this.options));
  }

  /** Gives each key that is out of retries as many again. */
  renewRetries(): void {
    for (const task of this.tasks.values()) task.renewRetries();
  }

  /** Drops the key's error, backoff and stall. A dirty key stays dirty. */
  forget(key: Key): void {
    this.tasks.get(key)?.resume();
    this.tasks.delete(key);
  }

  forgetAll(): void {
    for (const key of this.tasks.keys()) this.forget(key);
  }
}
