import { start, stop, type Ref } from 'nact';
import type { Logger } from 'pino';
import type { WakeKey } from '../src/model/wake-keys.js';
import { SetMap } from '../src/util/collections.js';

/** The nact system of one replica. Its root routes nothing, since nact slows with each child of an actor that does. */
export class ActorSystem {
  readonly root: Ref<never> = start();
  /** What each actor does at a resync. */
  readonly resyncs = new Set<() => void>();
  /** The inboxes of the actors that watch each key. */
  readonly watchers = new SetMap<WakeKey, (key: WakeKey) => void>();

  constructor(
    readonly log: Logger,
    readonly onCrash: (kind: string) => void = () => undefined,
    readonly maxRequeues?: number,
  ) {}

  wake(key: WakeKey): void {
    for (const wake of this.watchers.get(key)) wake(key);
  }

  resync(): void {
    for (const resync of this.resyncs) resync();
  }

  close(): void {
    stop(this.root);
  }
}
