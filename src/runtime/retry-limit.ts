import { hasStatus } from '../kube/errors.js';

/** False for a lost race, and for a server that is away or busy: nothing is wrong with the item, so it only waits. */
export function isFailure(error: unknown): boolean {
  return !hasStatus(error, 0, 409, 429);
}

/** One actor's `--max-num-requeues`. Each change and each resync begins a new round, which resumes its stalled tasks. */
export class RetryLimit {
  round = 0;
  private readonly stalled: (() => void)[] = [];

  constructor(readonly maxRequeues: number) {}

  onNextRound(resume: () => void): void {
    this.stalled.push(resume);
  }

  renew(): void {
    this.round += 1;
    for (const resume of this.stalled.splice(0)) resume();
  }
}
