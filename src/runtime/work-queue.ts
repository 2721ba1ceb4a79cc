import type { KubeObject } from '../api/object.js';
import { obtain } from '../util/collections.js';
import type { Io } from './behaviour.js';
import { Task } from './task.js';

const WRITES_IN_FLIGHT = 4;

/** Keys that may need a write to the hub: a few writes at a time, and one for each key, with a backoff of its own. */
export class WorkQueue {
  readonly due = new Set<string>();
  private readonly tasks = new Map<string, Task>();
  private writing = 0;

  constructor(private readonly io: Io) {}

  get idle(): boolean {
    return this.due.size + this.writing === 0;
  }

  get errors(): string[] {
    return [...new Set([...this.tasks.values()].flatMap(({ error }) => error ?? []))];
  }

  /** Takes out each of the keys that may be written now. The rest stay for a later turn. */
  *take(keys: Set<string> = this.due): Generator<string> {
    for (const key of keys) {
      if (this.writing >= WRITES_IN_FLIGHT || this.io.yields()) return;
      if (this.tasks.get(key)?.free === false) continue;
      keys.delete(key);
      yield key;
    }
  }

  /** However the write ends, the key is due again. A reply at version `unchanged` means that it had no effect. */
  run(
    key: string,
    write: Promise<KubeObject | undefined>,
    unchanged: string | undefined,
    failed?: (error: unknown) => void,
  ): void {
    const task = obtain(this.tasks, key, () => new Task(this.io));
    const ended = (): void => {
      this.writing -= 1;
      this.due.add(key);
    };
    this.writing += 1;
    task.run(
      write,
      (written) => {
        ended();
        // The server pruned or undid it. Trying again at once would spin.
        if (written && written.metadata.resourceVersion === unchanged) task.backOff();
      },
      (error) => {
        ended();
        failed?.(error);
      },
    );
  }

  /** Drops the key's error and backoff. */
  forget(key: string): void {
    this.tasks.delete(key);
  }
}
