import type { RetryLimit } from './retry-limit.js';

export type Outcome<T> = { ok: true; value: T } | { ok: false; error: unknown };

/** What an actor's shell offers its behaviour. Every callback arrives through the inbox, and none after a crash. */
export interface Io {
  run<T>(work: Promise<T>, heard: (outcome: Outcome<T>) => void): void;
  after(delayMs: number, heard: () => void): void;
  /** For a callback from outside the actor, such as a cache's: runs `heard` in a turn of its own. */
  soon(heard: () => void): void;
  /** True once this turn has had its share of the event loop; the shell then grants another turn. */
  yields(): boolean;
  /** Records something done, and why. Never pass an object's data. */
  note(text: string): void;
  fail(text: string): void;
  /** Set if this actor's lanes stall after so many failures. */
  readonly requeues?: RetryLimit;
}

/** An actor's state and rules. It converges on state: messages only say where to look. */
export interface Behaviour<News> {
  /** Takes everything that was posted since the last call, merged. */
  receive(news: News): void;
  /** Runs after every message, and starts whatever is due. */
  reconcile(): void;
  inspect(): { phase: string; state: Record<string, unknown> };
  /** Runs every `--resync-period`. */
  resync?(): void;
  stop?(): void;
}

/** Writes into an actor's unread news, so that the latest state of a thing replaces older ones. */
export type Post<News> = (write: (news: News) => void) => void;

/** One replica's time as the owner of an actor. */
export interface ShardLease {
  /** Stamped on writes, so that an owner can tell its own from another's. */
  readonly epoch: number;
  /** `performance.now()` when it began: another replica may have written until then. */
  readonly since: number;
  /** Tells of an epoch found on a stored object. True if this owner has yielded to it, and must write no more. */
  meet(epoch: number): boolean;
}
