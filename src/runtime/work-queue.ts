import type { KubeObject } from '../api/object.js';
import type { Io } from './behaviour.js';
import { obtain } from '../util/collections.js';
import { Lane } from './task.js';

const WRITES_IN_FLIGHT = 4;

/** Keys that may need a write to the hub: a few writes at a time, and one for each key, with a backoff of its own. */
export class WriteQueue {
  readonly due = new Set<string>();
  private readonly lanes = new Map<string, Lane>();
  private writing = 0;

  constructor(private readonly io: Io) {}

  get idle(): boolean {
    return this.due.size + this.writing === 0;
  }

  get errors(): string[] {
    return [...new Set([...this.lanes.values()].flatMap(({ error }) => error ?? []))];
  }

  /** Takes out each of the keys that may be written now. The rest stay for a later turn. */
  *take(keys: Set<string> = this.due): Generator<string> {
    for (const key of keys) {
      if (this.writing >= WRITES_IN_FLIGHT || this.io.yields()) return;
      if (this.lanes.get(key)?.free === false) continue;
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
    const lane = obtain(this.lanes, key, () => new Lane(this.io));
    const ended = (): void => {
      this.writing -= 1;
      this.due.add(key);
    };
    this.writing += 1;
    lane.run(
      write,
      (written) => {
        ended();
        // The server pruned or undid it. Trying again at once would spin.
        if (written && written.metadata.resourceVersion === unchanged) lane.backOff();
      },
      (error) => {
        ended();
        failed?.(error);
      },
    );
  }

  /** Drops the key's error and backoff. */
  forget(key: string): void {
    this.lanes.delete(key);
  }
}
