import { start, stop, type Ref } from 'nact';
import type { Logger } from 'pino';
import type { WakeKey } from '../src/model/wake-keys.js';
import { PLAIN_TIMERS } from '../src/runtime/debounce.js';
import { SetMap } from '../src/util/collections.js';

const CROWD = 32;
// Several times what one actor's turn costs.
const PAUSE_PER_ACTOR_MS = 1;

/** The nact system of one replica. Its root routes nothing, since nact slows with each child of an actor that does. */
export class ActorSystem {
  readonly root: Ref<never> = start();
  /** What each actor does at a resync. */
  readonly resyncs = new Set<() => void>();
  /** The inboxes of the actors that watch each key. */
  readonly watchers = new SetMap<WakeKey, (key: WakeKey) => void>();
  /** Keys that have just woken many actors, and whether each has changed again since. */
  private readonly paused = new Map<WakeKey, boolean>();

  constructor(
    readonly log: Logger,
    readonly onCrash: (kind: string) => void = () => undefined,
    readonly maxRequeues?: number,
  ) {}

  wake(key: WakeKey): void {
    for (const wake of this.watchers.get(key)) wake(key);
  }

  /** As `wake`, for a key that changes often. If many wait for it, they are woken only now and then. */
  wakePaced(key: WakeKey): void {
    if (this.paused.has(key)) return void this.paused.set(key, true);
    const { size } = this.watchers.get(key);
    this.wake(key);
    if (size < CROWD) return;
    this.paused.set(key, false);
    PLAIN_TIMERS.after(size * PAUSE_PER_ACTOR_MS, () => {
      const changed = this.paused.get(key);
      this.paused.delete(key);
      if (changed) this.wakePaced(key);
    });
  }

  resync(): void {
    for (const resync of this.resyncs) resync();
  }

  close(): void {
    stop(this.root);
  }
}
