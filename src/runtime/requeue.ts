import type { WakeKey } from '../model/wake-keys.js';
import { obtain } from '../util/collections.js';
import type { Io } from './behaviour.js';
import { Debounce } from './debounce.js';

const LEAST_PAUSE_MS = 5;
const PAUSE_PER_ITEM_MS = 0.1;
// If a hold has left out one of its keys, the change that it waits for is late and not lost.
const LONGEST_WAIT_MS = 60_000;

/**
 * Waits for any of the keys that held items name. `onDue` must then look at all the items again, and those that are
 * still held name their keys anew. The more items there are, the less often that happens.
 */
export class Requeue {
  private readonly unwatch = new Map<WakeKey, () => void>();
  private readonly debounce: Debounce;
  private notBefore: number | undefined;
  private items = 0;

  constructor(
    private readonly io: Io,
    onDue?: () => void,
  ) {
    this.debounce = new Debounce(io, () => {
      this.cancel();
      onDue?.();
    });
  }

  /** `items` is how many objects must be looked at again, in all, when one of the keys changes. */
  on(keys: Iterable<WakeKey>, items = 1): void {
    this.items = Math.max(this.items, items);
    this.notBefore ??= performance.now() + LEAST_PAUSE_MS;
    this.debounce.schedule(LONGEST_WAIT_MS);
    for (const key of keys) obtain(this.unwatch, key, () => this.io.watch(key, this.wake));
  }

  /** Nothing is held any longer. */
  cancel(): void {
    for (const unwatch of this.unwatch.values()) unwatch();
    this.unwatch.clear();
    this.debounce.cancel();
    this.notBefore = undefined;
    this.items = 0;
  }

  private readonly wake = (): void => {
    const dueAt = (this.notBefore ?? 0) + this.items * PAUSE_PER_ITEM_MS;
    this.debounce.schedule(Math.max(0, dueAt - performance.now()));
  };
}
