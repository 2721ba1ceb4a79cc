import type { KubeObject } from '../../api/object.js';
import { valueAt } from '../../util/field-path.js';
import type { Fields } from '../../util/json.js';
import { conditionsOf } from './checks.js';

/** Argo Rollouts writes the number as a string. */
export function generationIn(holder: unknown): number | undefined {
  const given = valueAt(holder, ['observedGeneration']);
  if (typeof given === 'number') return given;
  return typeof given === 'string' && /^\d+$/.test(given) ? Number(given) : undefined;
}

/**
 * Whether the status says that it is about an earlier generation. `decides` picks the conditions that the verdict will
 * rest on. Others may stay behind for ever, as one that records a past event does.
 */
export function isBehind(live: KubeObject, decides: (condition: Fields) => boolean): boolean {
  const generation = live.metadata.generation ?? 0;
  // In a condition, 0 is the value of a field that was never set.
  const dated = conditionsOf(live).filter((condition) => (generationIn(condition) ?? 0) > 0);
  const stale = dated.filter((condition) => (generationIn(condition) ?? 0) < generation);
  if (stale.some(decides)) return true;
  const whole = generationIn(live.status);
  return whole === undefined ? stale.length > 0 && stale.length === dated.length : whole < generation;
}
