import type { Io } from './behaviour.js';

type Timers = Pick<Io, 'after'>;

/** For code outside an actor. Its timers do not keep the process alive. */
export const PLAIN_TIMERS: Timers = {
  after: (delayMs, callback) => {
    const timer = setTimeout(callback, delayMs).unref();
    return () => clearTimeout(timer);
  },
};

/** Runs as soon as the present work is done, whatever the delay, which is enough to merge the events of one list. */
export const MICROTASKS: Timers = {
  after: (_delayMs, callback) => {
    queueMicrotask(callback);
    return () => undefined;
  },
};

/** Merges many requests to run into one run, at the earliest time that any of them asked for. */
export class Debounce {
  private timer: { readonly dueAt: number; readonly cancel: () => void } | undefined;

  constructor(
    private readonly timers: Timers,
    private readonly onDue?: () => void,
  ) {}

  get pending(): boolean {
    return this.timer !== undefined;
  }

  schedule(delayMs = 0): void {
    const dueAt = performance.now() + delayMs;
    if (this.timer && this.timer.dueAt <= dueAt) return;
    this.cancel();
    const cancel = this.timers.after(delayMs, () => {
      // A timer that has fired can no longer be cancelled, although its callback may still wait in an inbox.
      if (this.timer?.cancel !== cancel) return;
      this.timer = undefined;
      this.onDue?.();
    });
    this.timer = { dueAt, cancel };
  }

  cancel(): void {
    this.timer?.cancel();
    this.timer = undefined;
  }
}
