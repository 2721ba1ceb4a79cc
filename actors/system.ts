import { start, stop, type Ref } from 'nact';
import type { Logger } from 'pino';

/**
 * The nact system that a replica's actors are children of. It routes nothing: nact slows with each child of a router.
 */
export class ActorSystem {
  readonly system: Ref<never> = start();
  /** What each actor does at a resync. */
  readonly resyncs = new Set<() => void>();

  constructor(
    readonly log: Logger,
    readonly onCrash: (kind: string) => void = () => undefined,
    readonly maxRequeues?: number,
  ) {}

  resync(): void {
    for (const resync of this.resyncs) resync();
  }

  close(): void {
    stop(this.system);
  }
}
