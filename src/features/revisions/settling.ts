// When the hub's content is cut into a revision. Times are those of `performance.now()`.
import { GRACE_MS } from '../../controllers/transport/render-checks.js';
import type { Strategy } from '../../model/rollout/strategy.js';
import { sum } from '../../util/collections.js';

// With the default `settle` this is a minute, which outlasts a large `kubectl apply`.
const MOST_SETTLES = 30;
const LEAST_PATIENCE_MS = 3_000;

/** The edits that are in no revision yet. */
export interface Edits {
  readonly firstAt: number;
  readonly lastAt: number;
  /** When the policy, or what its objects are rendered with, last changed. Undefined if that calls for no wait. */
  readonly renderedAnewAt: number | undefined;
}

/** `isOverdue` if the content is not to be waited for any longer, since it may never stand still. */
export function whenToCut(
  { firstAt, lastAt, renderedAnewAt }: Edits,
  { settleMs, progressDeadlineMs, stages }: Strategy,
  isRollingOut: boolean,
): { readonly at: number; readonly isOverdue: boolean } {
  // Each revision starts again at the first stage, so the one that is under way is given the time to reach the last.
  const rolloutMs = isRollingOut ? progressDeadlineMs + sum(stages, ({ soakMs }) => soakMs) : 0;
  const isOverdue = lastAt - firstAt >= Math.max(MOST_SETTLES * settleMs, LEAST_PATIENCE_MS) + rolloutMs;
  // One `kubectl apply` may bring a policy and what its objects are rendered with, which must not be cut apart.
  const graceEndsAt = renderedAnewAt === undefined ? -Infinity : (isOverdue ? renderedAnewAt : lastAt) + GRACE_MS;
  return { at: Math.max(isOverdue ? lastAt : lastAt + settleMs, graceEndsAt), isOverdue };
}

/** After such a pause it was a fault that kept the edits waiting, so the `kubectl apply` that mends it may settle. */
export function hasStoodStill({ settleMs }: Strategy, pauseMs: number): boolean {
  return pauseMs > settleMs + LEAST_PATIENCE_MS;
}
