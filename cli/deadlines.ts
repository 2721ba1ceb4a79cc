import { setTimeout as delay } from 'node:timers/promises';

/** A fix takes a moment to show: the other half of one `kubectl apply`, or a member's report after a deletion there. */
export const SETTLE_MS = 2_000;

const LONGEST_TIMER_MS = 2 ** 31 - 1;

/** It does not keep the process alive. */
export function after(ms: number): Promise<undefined> {
  return delay(Math.min(ms, LONGEST_TIMER_MS), undefined, { ref: false });
}
