import type { KubeObject } from '../api/object.js';
import { messageOf } from '../kube/errors.js';
import { backoffMs } from '../util/backoff.js';
import type { Io } from './behaviour.js';
import { isFailure, stalledMessage } from './retry-limit.js';

// Kept short: a member or a permission that comes back should not wait long to be noticed.
const MAX_BACKOFF_MS = 10_000;

/** Not a fault: the writer has read the winner's version, and decides again. */
export class LostRace extends Error {
  constructor(readonly winner: KubeObject | undefined) {
    super('Somebody else wrote first');
  }
}

/** One piece of I/O at a time, with a pause after each failure, and a stall after too many. */
export class Task {
  private phase: 'idle' | 'running' | 'resting' | 'stalled' = 'idle';
  /** The requests that have failed in a row, since its last stall. */
  private failedRequests = 0;
  /** Until a success, so that a resync which fails again rewrites no status. */
  private hasStalled = false;
  private failures = 0;
  private lastFailure: string | undefined;
  /** Why the last attempt failed, unless it only lost a race. */
  error: string | undefined;

  constructor(
    private readonly io: Io,
    private readonly onFree?: () => void,
  ) {}

  get free(): boolean {
    return this.phase === 'idle';
  }

  get running(): boolean {
    return this.phase === 'running';
  }

  run<T>(work: Promise<T>, done: (value: T) => void, failed?: (error: unknown) => void): void {
    this.phase = 'running';
    const round = this.io.requeues?.round;
    this.io.run(work, (outcome) => {
      this.phase = 'idle';
      if (outcome.ok) {
        this.error = undefined;
        this.failedRequests = 0;
        this.hasStalled = false;
        const failures = this.failures;
        done(outcome.value);
        if (this.failures === failures) this.failures = 0;
      } else {
        this.noteFailure(outcome.error, round);
        failed?.(outcome.error);
      }
      if (this.free) this.onFree?.();
    });
  }

  /** Pauses as after a failure: for an attempt that was answered, but got nowhere. */
  backOff(error?: string): void {
    this.tell(error);
    this.failures += 1;
    this.rest(backoffMs(this.failures, { baseMs: 25, maxMs: MAX_BACKOFF_MS }));
  }

  /** Forgets earlier failures, for a lane that is used only for its pauses. */
  recover(): void {
    this.failures = this.failedRequests = 0;
    this.error = this.lastFailure = undefined;
    this.hasStalled = false;
    if (this.phase === 'stalled') this.phase = 'idle';
  }

  rest(delayMs: number): void {
    this.phase = 'resting';
    this.io.after(delayMs, () => {
      this.phase = 'idle';
      this.onFree?.();
    });
  }

  private tell(error: string | undefined): void {
    if (error !== undefined && error !== this.lastFailure) this.io.fail(error);
    this.error = this.lastFailure = error;
  }

  private retryOrStall(error: unknown, round: number | undefined): void {
    const { requeues } = this.io;
    if (requeues === undefined || !isFailure(error)) return this.backOff(messageOf(error));
    this.failedRequests += 1;
    this.hasStalled ||= this.failedRequests > requeues.most;
    const message = this.hasStalled ? stalledMessage(requeues.most, messageOf(error)) : messageOf(error);
    // A change that came during the attempt has not been tried yet.
    if (this.failedRequests <= requeues.most || round !== requeues.round) return this.backOff(message);
    this.tell(message);
    this.phase = 'stalled';
    requeues.park(() => {
      if (this.phase !== 'stalled') return;
      this.phase = 'idle';
      this.failures = this.failedRequests = 0;
      this.onFree?.();
    });
  }

  private noteFailure(error: unknown, round: number | undefined): void {
    if (!(error instanceof LostRace)) return this.retryOrStall(error, round);
    this.error = undefined;
    // The loser of a race has just read the winner's version, so its first retry need not wait.
    if (this.failures === 0) this.failures = 1;
    else this.backOff();
  }
}
