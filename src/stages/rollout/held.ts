// What one cluster holds of a staged policy, and how that fares, from the caches alone.
import { describe } from '../../api/identity.js';
import { objectHealth, worstOf, type DeliveredHealth, type HealthCaches } from '../../cache/health.js';
import type { Health } from '../../model/health/verdict.js';
import { isKeptOnRollback, isOfTarget } from '../../model/work/rollout-mark.js';
import { isApplied, type ManifestEntry, type Work } from '../../model/work/work.js';

const REFUSED = 'ApplyFailed';

/** The worst of several objects. Its message names that object. */
export interface RevisionHealth extends Health {
  /** If all are healthy: when the last of them became so, in ms since 1970. Only a direct member records that. */
  readonly since?: number | undefined;
}

/** The health of the revision in these works. What only waits for its removal does not count. */
export function revisionHealth(caches: HealthCaches, works: readonly Work[]): RevisionHealth {
  const judged = works.flatMap((work) =>
    work.entries
      .filter((entry) => isOfTarget(work, entry) && !isKeptOnRollback(work, entry))
      .map((entry) => ({ ref: entry.ref, health: healthOrRefusal(caches, work, entry) })),
  );
  const { ref, health } = worstOf(judged);
  const { state, reason, message } = health;
  if (state !== 'Healthy') {
    const isOfObject = ref !== undefined && reason !== REFUSED;
    return { state, reason, message: isOfObject ? `${describe(ref)}: ${message || `it is ${state}`}` : message };
  }
  const since = judged.reduce((last, each) => Math.max(last, Date.parse(each.health.since ?? '') || 0), 0);
  return { state, reason, message: '', since: since || undefined };
}

/** An object that the member will never accept has failed, and need not use up the deadline. */
function healthOrRefusal(caches: HealthCaches, work: Work, entry: ManifestEntry): DeliveredHealth {
  const health = objectHealth(caches, { work, entry });
  const message = work.rejection ?? work.failures[0];
  if (health.state !== 'Progressing' || message === undefined || isApplied(work, entry.ref.key)) return health;
  return { state: work.rejection === undefined ? 'Progressing' : 'Failed', reason: REFUSED, message };
}
