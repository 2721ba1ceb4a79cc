// A pull member's WorkStatus does not say which manifest its status is about. So when a work's content changes, the
// work records the generation that the member had observed until then: a status with that generation is the old one.
import { SUPERSEDED } from '../../api/marks.js';
import { recordsIn } from '../../util/field-path.js';
import { isRecord, parseOrUndefined } from '../../util/json.js';
import type { ManifestEntry, Work } from '../work/work.js';
import type { Status } from './work-status.js';

/** A generation of the member's copy, and the content that the copy had then. */
export type Superseded = readonly [generation: number, content: string];

const parsed = new WeakMap<Work, unknown>();

/** The member's generation from before it was given this slot's content, if the work records one. */
export function supersededGeneration(work: Work, entry: ManifestEntry): number | undefined {
  return recordOf(work, entry)?.[0];
}

/** The highest `observedGeneration` of a status and its conditions. */
export function latestObserved(status: Status = {}): number | undefined {
  const generations = [status, ...recordsIn(status.conditions)]
    .map(({ observedGeneration }) => observedGeneration)
    .filter((generation) => typeof generation === 'number');
  return generations.length > 0 ? generations.reduce((a, b) => Math.max(a, b)) : undefined;
}

export function recordOf(work: Work, { manifest }: ManifestEntry): Superseded | undefined {
  const text = work.metadata.annotations?.[SUPERSEDED];
  if (text === undefined) return undefined;
  if (!parsed.has(work)) parsed.set(work, parseOrUndefined(text));
  const records = parsed.get(work);
  const record = isRecord(records) ? records[manifest.hash] : undefined;
  const [generation, content] = Array.isArray(record) ? (record as unknown[]) : [];
  return typeof generation === 'number' && typeof content === 'string' ? [generation, content] : undefined;
}
