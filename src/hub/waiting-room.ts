const CROWD = 32;
// Several times what one actor's look costs.
const PAUSE_PER_ACTOR_MS = 1;

/**
 * Actors that keep something which they cannot yet judge, and which any change may decide. While a list is slow or
 * refused that can be every policy, so a crowd is woken only as often as leaves time for other work.
 */
export class WaitingRoom {
  private readonly wakers = new Set<() => void>();
  private pause: { changed: boolean } | undefined;

  /** Calls `wake` once, after the next change. */
  enter(wake: () => void): void {
    this.wakers.add(wake);
  }

  changed(): void {
    if (this.wakers.size === 0) return;
    if (this.pause) {
      this.pause.changed = true;
      return;
    }
    const woken = [...this.wakers];
    this.wakers.clear();
    if (woken.length >= CROWD) this.pauseFor(woken.length * PAUSE_PER_ACTOR_MS);
    for (const wake of woken) wake();
  }

  private pauseFor(ms: number): void {
    const pause = (this.pause = { changed: false });
    setTimeout(() => {
      this.pause = undefined;
      if (pause.changed) this.changed();
    }, ms).unref();
  }
}
