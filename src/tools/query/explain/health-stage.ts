import type { CacheReader } from '../../../cache/caches.js';
import { APPLIED, objectHealth, worstOf, type HealthCaches } from '../../../cache/health.js';
import type { HealthState } from '../../../model/health/verdict.js';
import { entryIn } from '../../../model/work/packing.js';
import { isApplied } from '../../../model/work/work.js';
import type { Stage } from '../feature.js';
import type { StageInput } from './stages.js';

const STATES: Record<HealthState, Stage['state']> = {
  Healthy: 'done',
  Progressing: 'waiting',
  Failed: 'stopped',
  Unknown: 'unknown',
};

/** For an object whose present version the cluster has applied. There is no stage if that is all its health means. */
export function healthStage(
  caches: HealthCaches & CacheReader<'policy'>,
  { contents, object, cluster }: StageInput,
): Stage[] {
  const found = caches.works.carriers(object.key, cluster).flatMap((work) => {
    const entry = entryIn(work, object.key);
    if (entry === undefined || !isApplied(work, object.key)) return [];
    const isCurrent = contents.compare(entry, object, cluster, caches.policy(work.binding)) === 'current';
    return isCurrent ? [{ health: objectHealth(caches, { work, entry }) }] : [];
  });
  const { state, reason, message } = worstOf(found).health;
  if (reason === APPLIED.reason) return [];
  return [{ stage: 'health', state: STATES[state], message: state === 'Healthy' ? state : `${state}: ${message}` }];
}
