import { ApiError } from '../kube/errors.js';

/** False for a lost race, and for a server that is away or busy: nothing is wrong with the item, so it only waits. */
export function isFailure(error: unknown): boolean {
  return !(error instanceof ApiError && [0, 409, 429].includes(error.status));
}

/** In front, since a status may cut the end off. */
export function stalledMessage(maxRequeues: number, cause: string): string {
  return `Stalled until the next change or resync (--max-num-requeues=${maxRequeues}): ${cause}`;
}

/** One actor's limit on retries. Each change and each resync begins a new round, and ends the stalls. */
export class RetryLimit {
  round = 0;
  private readonly stalled = new Set<() => void>();

  constructor(readonly most: number) {}

  /** Calls `resume` once, when the next round begins. */
  park(resume: () => void): void {
    this.stalled.add(resume);
  }

  renew(): void {
    this.round += 1;
    const due = [...this.stalled];
    this.stalled.clear();
    for (const resume of due) resume();
  }
}
