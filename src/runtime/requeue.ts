import type { Io } from './behaviour.js';

const LEAST_PAUSE_MS = 5;
const PAUSE_PER_ITEM_MS = 0.1;

/** Looks again at what cannot be decided yet: after any change, but no more often than the looking is worth. */
export class Requeue {
  private armed = false;
  private wanted = false;

  constructor(
    private readonly io: Io,
    private readonly onNextChange: (wake: () => void) => void,
    private readonly onDue: () => void,
  ) {}

  arm(items: number): void {
    this.wanted = true;
    if (this.armed) return;
    this.armed = true;
    const notBefore = performance.now() + LEAST_PAUSE_MS + items * PAUSE_PER_ITEM_MS;
    this.onNextChange(() => {
      this.armed = this.wanted;
      if (!this.wanted) return;
      this.io.after(Math.max(0, notBefore - performance.now()), () => {
        this.armed = false;
        this.onDue();
      });
    });
  }

  /** Everything has been decided meanwhile. */
  disarm(): void {
    this.wanted = false;
  }
}
