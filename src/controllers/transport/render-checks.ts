import type { Io } from '../../runtime/behaviour.js';
import { Task } from '../../runtime/task.js';
import { obtain, SetMap } from '../../util/collections.js';

/** Something that the caches say, and that consistent reads must bear out before it is acted on. */
export interface Check {
  readonly topic: string;
  /** The `performance.now()` before which the reads would prove nothing. */
  readonly notBefore?: number;
  readonly holds: () => Promise<boolean>;
}

interface Pending {
  readonly task: Task;
  /** Object keys by cluster. */
  waiting: SetMap<string, string>;
}

/** Holds deliveries back until a check has passed. One check serves every object that depends on it. */
export class Gate {
  private passed = new Set<string>();
  private pending = new Map<string, Pending>();
  private validSince = '';

  constructor(
    private readonly io: Io,
    private readonly onAnswer: (key: string, cluster: string) => void,
  ) {}

  get idle(): boolean {
    return this.busy().length === 0;
  }

  errors(): string[] {
    return this.busy().flatMap(({ task }) => task.error ?? []);
  }

  /** Checks count only within the era in which they began. */
  enter(validSince: string): void {
    if (validSince === this.validSince) return;
    this.validSince = validSince;
    for (const pending of this.pending.values()) this.release(pending);
    this.passed = new Set();
    this.pending = new Map();
  }

  /** If false, `onAnswer` tells when to ask again. */
  admits({ topic, notBefore = 0, holds }: Check, key: string, cluster: string): boolean {
    const { passed, pending: all } = this;
    if (passed.has(topic)) return true;
    const pending: Pending = obtain(all, topic, () => ({
      task: new Task(this.io, () => this.release(pending)),
      waiting: new SetMap(),
    }));
    const { task } = pending;
    pending.waiting.add(cluster, key);
    if (!task.free) return false;
    const early = notBefore - performance.now();
    if (early > 0) {
      task.pause(Math.ceil(early));
      return false;
    }
    task.run(holds(), (held) => {
      if (!held) return task.backOff();
      passed.add(topic);
      all.delete(topic);
    });
    return false;
  }

  private busy(): Pending[] {
    return [...this.pending.values()].filter(({ task }) => !task.free);
  }

  private release(pending: Pending): void {
    const { waiting } = pending;
    pending.waiting = new SetMap();
    for (const cluster of waiting.keys()) for (const key of waiting.get(cluster)) this.onAnswer(key, cluster);
  }
}
