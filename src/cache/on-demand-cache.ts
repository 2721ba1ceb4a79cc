import { Cache, type Cached } from './cache.js';

/** A cache that is followed only from its first use on, so that a hub with no use for the type needs no right to it. */
export class OnDemandCache<T extends Cached> extends Cache<T> {
  followed = false;
  onFirstUse: () => void = () => undefined;

  use(): void {
    if (this.followed) return;
    this.followed = true;
    this.onFirstUse();
  }
}
