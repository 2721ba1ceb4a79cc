import type { Io } from '../../runtime/behaviour.js';
import { Debounce } from '../../runtime/debounce.js';
import { obtain, SetMap } from '../../util/collections.js';
import { Confirmations } from '../../verify/confirmations.js';

/** Something that the caches say of a render's inputs, and that live reads must confirm before the result is sent. */
interface Check {
  /** Checks with the same topic ask the same question. */
  readonly topic: string;
  /** The `performance.now()` before which the reads would prove nothing. */
  readonly notBefore?: number;
  readonly read: () => Promise<boolean>;
}

/** Each topic has a queue of its own, so that one that fails delays no other. */
interface Pending {
  readonly queue: Confirmations<string, Check>;
  readonly delay: Debounce;
  /** Object keys by cluster. */
  waiting: SetMap<string, string>;
}

/** Holds deliveries back until a check has passed. One check serves every object that depends on it. */
export class RenderChecks {
  private passed = new Set<string>();
  private pending = new Map<string, Pending>();
  private validFor = '';

  constructor(
    private readonly io: Io,
    private readonly enqueue: (key: string, cluster: string) => void,
  ) {}

  get idle(): boolean {
    return [...this.pending.values()].every(({ queue, delay }) => queue.idle && !delay.pending);
  }

  errors(): string[] {
    return [...this.pending.values()].flatMap(({ queue }) => (queue.idle ? [] : (queue.error ?? [])));
  }

  /** Voids every check that began under another value, even if it passes later. */
  setValidFor(validFor: string): void {
    if (validFor === this.validFor) return;
    this.validFor = validFor;
    for (const pending of this.pending.values()) this.wake(pending);
    this.passed = new Set();
    this.pending = new Map();
  }

  /** If false, the object is enqueued when it is time to ask again. */
  hasPassed(check: Check, key: string, cluster: string): boolean {
    const { topic, notBefore = 0 } = check;
    if (this.passed.has(topic)) return true;
    const { queue, delay, waiting } = obtain(this.pending, topic, () => this.start(topic));
    waiting.add(cluster, key);
    const early = notBefore - performance.now();
    if (early > 0) delay.schedule(Math.ceil(early));
    else queue.ask(topic, check);
    queue.reconcile();
    return false;
  }

  private start(topic: string): Pending {
    const { io, passed, pending: all } = this;
    const queue: Pending['queue'] = new Confirmations(io, {
      read: async (checks) => ({ result: await Promise.all(checks.map(({ read }) => read())), error: undefined }),
      onChange: () => {
        if (queue.isConfirmed(topic)) {
          passed.add(topic);
          all.delete(topic);
        }
        if (queue.get(topic)?.state !== 'refused') this.wake(pending);
      },
    });
    const pending: Pending = { queue, delay: new Debounce(io, () => this.wake(pending)), waiting: new SetMap() };
    return pending;
  }

  private wake(pending: Pending): void {
    const { waiting } = pending;
    pending.waiting = new SetMap();
    for (const cluster of waiting.keys()) for (const key of waiting.get(cluster)) this.enqueue(key, cluster);
  }
}
