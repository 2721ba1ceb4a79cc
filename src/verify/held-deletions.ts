import type { Workplace } from '../hub/workplace.js';
import { Requeue } from '../runtime/requeue.js';

/** Why one deletion must wait, if it must. */
export interface HoldCheck {
  /** By the caches. */
  cached(): string | undefined;
  /** By consistent reads. It is asked only if the caches allow the deletion. */
  confirmed(): Promise<string | undefined>;
}

/** Checks an applier's deletions, and has those that waited tried again as soon as their reason changes. */
export class DeletionGate {
  private readonly waiting = new Map<string, { check: HoldCheck; reason: string | undefined }>();
  private readonly requeue: Requeue;

  constructor(
    { io, onNextChange }: Pick<Workplace, 'io' | 'onNextChange'>,
    private readonly retry: () => void,
  ) {
    this.requeue = new Requeue(io, onNextChange, () => this.review());
  }

  async reasonToHold(id: string, check: HoldCheck): Promise<string | undefined> {
    this.waiting.delete(id);
    const reason = check.cached() ?? (await check.confirmed());
    if (reason === undefined) return undefined;
    this.waiting.set(id, { check, reason: check.cached() });
    this.requeue.arm(this.waiting.size);
    return reason;
  }

  private review(): void {
    if ([...this.waiting.values()].some(({ check, reason }) => check.cached() !== reason)) {
      this.waiting.clear();
      this.retry();
    } else if (this.waiting.size > 0) {
      this.requeue.arm(this.waiting.size);
    }
  }
}
