import type { KubeObject } from '../api/object.js';
import { messageOf } from '../kube/errors.js';
import { backoffMs } from '../util/backoff.js';
import type { Io } from './behaviour.js';
import { isFailure } from './retry-limit.js';

// Kept short: a member or a permission that comes back should not wait long to be noticed.
const MAX_BACKOFF_MS = 10_000;

/** A write met a conflict. This is no fault: the writer has read the winner's version, and decides again. */
export class LostRace extends Error {
  constructor(readonly winner: KubeObject | undefined) {
    super('Somebody else wrote first');
  }
}

export interface RetryOptions {
  readonly maxBackoffMs?: number;
  /** The default is the actor's `RetryLimit`, if it has one. */
  readonly maxRequeues?: number | undefined;
}

/**
 * One piece of I/O at a time, with a backoff after each failure, and a stall after too many. It never retries by
 * itself: its owner looks at `free` when it reconciles, and starts whatever is needed then.
 */
export class Task {
  /** Why the last attempt failed, unless it only lost a race. */
  error: string | undefined;
  private phase: 'idle' | 'running' | 'paused' | 'stalled' = 'idle';
  /** Failures in a row, which set the backoff. */
  private failures = 0;
  /** Those of them that count against `maxRequeues`. */
  private refusals = 0;
  /** Stays true until a success. Otherwise a resync that fails again would rewrite the status twice. */
  private hasStalled = false;
  private lastLogged: string | undefined;
  /** Lets a timer tell that its pause was ended early. */
  private resumptions = 0;

  constructor(
    private readonly io: Io,
    private readonly onFree?: () => void,
    private readonly options?: RetryOptions,
  ) {}

  get free(): boolean {
    return this.phase === 'idle';
  }

  get running(): boolean {
    return this.phase === 'running';
  }

  get isOutOfRetries(): boolean {
    return this.refusals > this.maxRequeues;
  }

  private get maxRequeues(): number {
    return this.options?.maxRequeues ?? this.io.requeues?.maxRequeues ?? Infinity;
  }

  /** A rejection is logged and backed off from. `onSuccess` may call `backOff` if the answer was of no use. */
  run<T>(work: Promise<T>, onSuccess: (value: T) => void, onFailure?: (error: unknown) => void): void {
    this.phase = 'running';
    const round = this.io.requeues?.round;
    this.io.run(work, (outcome) => {
      this.phase = 'idle';
      if (outcome.ok) {
        this.error = undefined;
        this.refusals = 0;
        this.hasStalled = false;
        const failures = this.failures;
        onSuccess(outcome.value);
        if (this.failures === failures) this.failures = 0;
      } else {
        if (outcome.error instanceof LostRace) this.retryLostRace();
        else this.backOffOrStall(outcome.error, round);
        onFailure?.(outcome.error);
      }
      if (this.free) this.onFree?.();
    });
  }

  backOff(error?: string): void {
    this.report(error);
    this.pause(this.nextBackoffMs());
  }

  /** Counts a failure, and says how long to wait after it. */
  nextBackoffMs(): number {
    this.failures += 1;
    return backoffMs(this.failures, { baseMs: 25, maxMs: this.options?.maxBackoffMs ?? MAX_BACKOFF_MS });
  }

  /** Uses up one retry, and returns the message to show. A stall is told first, since a status may cut the end off. */
  countRefusal(cause: string): string {
    this.refusals += 1;
    this.hasStalled ||= this.isOutOfRetries;
    const stalled = `Stalled until the next change or resync (--max-num-requeues=${this.maxRequeues})`;
    return this.hasStalled ? `${stalled}: ${cause}` : cause;
  }

  /** Gives a task that is out of retries as many again. */
  renewRetries(): void {
    if (this.isOutOfRetries) this.refusals = 0;
  }

  pause(delayMs: number): void {
    const { resumptions } = this;
    this.phase = 'paused';
    this.io.after(delayMs, () => {
      if (resumptions !== this.resumptions) return;
      this.phase = 'idle';
      this.onFree?.();
    });
  }

  /** Ends a pause or a stall now, without calling `onFree`. Earlier failures still count. */
  resume(): void {
    this.resumptions += 1;
    if (!this.running) this.phase = 'idle';
  }

  /** Forgets earlier failures. A pause runs on. */
  reset(): void {
    this.failures = this.refusals = 0;
    this.error = this.lastLogged = undefined;
    this.hasStalled = false;
    if (this.phase === 'stalled') this.phase = 'idle';
  }

  private report(error: string | undefined): void {
    if (error !== undefined && error !== this.lastLogged) this.io.fail(error);
    this.error = this.lastLogged = error;
  }

  private retryLostRace(): void {
    this.error = undefined;
    // The loser has just read the winner's version, so its first retry need not wait.
    if (this.failures === 0) this.failures = 1;
    else this.backOff();
  }

  private backOffOrStall(error: unknown, roundAtStart: number | undefined): void {
    const { requeues } = this.io;
    if (requeues === undefined || !isFailure(error)) return this.backOff(messageOf(error));
    const message = this.countRefusal(messageOf(error));
    // A change that came during the attempt has not been tried yet, so it gets one more.
    if (!this.isOutOfRetries || roundAtStart !== requeues.round) return this.backOff(message);
    this.report(message);
    this.phase = 'stalled';
    requeues.onNextRound(() => {
      if (this.phase !== 'stalled') return;
      this.phase = 'idle';
      this.failures = this.refusals = 0;
      this.onFree?.();
    });
  }
}
