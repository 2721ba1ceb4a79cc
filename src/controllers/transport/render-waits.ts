import type { WakeKey } from '../../model/wake-keys.js';
import type { Io } from '../../runtime/behaviour.js';
import { Requeue } from '../../runtime/requeue.js';
import { SetMap } from '../../util/collections.js';

/** Has objects rendered again when something changes that no message tells of, such as another policy's works. */
export class RenderWaits {
  /** No object waits for a list or a read. */
  idle = true;
  /** Object keys by cluster. */
  private waiting = new SetMap<string, string>();
  private count = 0;
  private readonly requeue: Requeue;

  constructor(
    io: Io,
    private readonly enqueue: (key: string, cluster: string) => void,
  ) {
    this.requeue = new Requeue(io, () => this.release());
  }

  add(key: string, cluster: string, wakeOn: readonly WakeKey[], isUnknown: boolean): void {
    if (!this.waiting.get(cluster).has(key)) this.count += 1;
    this.waiting.add(cluster, key);
    this.idle &&= !isUnknown;
    this.requeue.on(wakeOn, this.count);
  }

  /** Those that must still wait are added again as they are planned. */
  release(): void {
    const { waiting } = this;
    if (this.count === 0) return;
    this.waiting = new SetMap();
    this.count = 0;
    this.idle = true;
    this.requeue.cancel();
    for (const cluster of waiting.keys()) for (const key of waiting.get(cluster)) this.enqueue(key, cluster);
  }
}
