// Whether a WorkStatus describes the manifest that its work holds at present, rather than an earlier one.
import { SUPERSEDED } from '../../api/marks.js';
import { recordsIn } from '../../util/field-path.js';
import { isRecord, parseOrUndefined } from '../../util/json.js';
import { generationIn } from '../health/generation.js';
import { contentOf } from '../work/manifest.js';
import { isApplied, type ManifestEntry, type Work } from '../work/work.js';
import type { Status, WorkStatus } from './work-status.js';

/** Stands for the status as a whole, where a condition's type would. */
export const WHOLE = '';

/** One object in one of a member's works. */
export interface Carried {
  readonly work: Work;
  readonly entry: ManifestEntry;
}

export function observedIn(status: Status, field: string): number | undefined {
  const holder = field === WHOLE ? status : recordsIn(status.conditions).find(({ type }) => type === field);
  return typeof holder?.observedGeneration === 'number' ? holder.observedGeneration : undefined;
}

/** Whether the member had the entry's manifest when it reported. */
export function hasArrived({ observation }: WorkStatus, { work, entry }: Carried): boolean {
  // The hash is not enough. After an edit from A to B and back, the status of the first A has the hash of the second.
  return isApplied(work, entry.ref.key) && (observation === undefined || observation.hash === entry.manifest.hash);
}

/** Whether the member's controller had seen the present copy when it wrote the status, or one of its conditions. */
export function hasObserved(workStatus: WorkStatus, carried: Carried, field: string): boolean {
  return (observedIn(workStatus.status ?? {}, field) ?? -1) >= memberGeneration(workStatus, carried);
}

/** A status without any `observedGeneration` cannot be dated, and counts once the manifest has arrived. */
export function isCurrent(workStatus: WorkStatus, carried: Carried): boolean {
  const observed = observedIn(workStatus.status ?? {}, WHOLE) ?? latestObserved(workStatus.status) ?? Infinity;
  return hasArrived(workStatus, carried) && observed >= memberGeneration(workStatus, carried);
}

/** The least that the generation of the member's copy can be. */
export function memberGeneration(report: WorkStatus, { work, entry }: Carried): number {
  const { status = {}, observation } = report;
  if (observation) return observation.generation;
  const superseded = (recordOf(work, entry) ?? handedOver(report, entry))?.[0] ?? Infinity;
  // A lower generation is that of a copy which was made anew.
  const isSameCopy = (latestAnywhere(status) ?? 0) >= superseded;
  return Math.max(observedIn(status, WHOLE) ?? 0, isSameCopy ? superseded + 1 : 0);
}

/** A generation of the member's copy, and the content that the copy had then. */
export type Superseded = readonly [generation: number, content: string];

const parsed = new WeakMap<Work, unknown>();

/** The highest `observedGeneration` of a status and its conditions. */
export function latestObserved(status: Status = {}): number | undefined {
  const generations = [status, ...recordsIn(status.conditions)]
    .map(({ observedGeneration }) => observedGeneration)
    .filter((generation) => typeof generation === 'number');
  return generations.length > 0 ? generations.reduce((a, b) => Math.max(a, b)) : undefined;
}

/** It also reads Argo Rollouts' string, and the conditions that a Gateway API route has for each parent. */
function latestAnywhere(status: Status = {}): number | undefined {
  const ofParents = recordsIn(status.parents).flatMap((parent) => recordsIn(parent.conditions));
  const conditions = [...recordsIn(status.conditions), ...ofParents];
  return latestObserved({ observedGeneration: generationIn(status), conditions });
}

/**
 * A pull member's WorkStatus does not say which manifest its status is about. So when a work's content changes, the
 * work records the generation that the member had observed until then: a status with that generation is the old one.
 */
export function recordOf(work: Work, { manifest }: ManifestEntry): Superseded | undefined {
  const text = work.metadata.annotations?.[SUPERSEDED];
  if (text === undefined) return undefined;
  if (!parsed.has(work)) parsed.set(work, parseOrUndefined(text));
  const records = parsed.get(work);
  return asRecord(isRecord(records) ? records[manifest.hash] : undefined);
}

/** The last generation that a pull member is known to have observed, with the content that its copy had then. */
export function lastObserved(report: WorkStatus | undefined, { work, entry }: Carried): Superseded | undefined {
  const generation = latestAnywhere(report?.status);
  const record = recordOf(work, entry) ?? (report && handedOver(report, entry));
  return generation !== undefined && generation !== record?.[0] ? [generation, contentOf(entry.manifest)] : record;
}

/**
 * One edit can change an object and move it to a policy on another replica, which sees neither the old work nor its
 * WorkStatus, and so writes no record. The old replica puts one on the WorkStatus as it lets the other see that.
 */
function handedOver({ metadata }: WorkStatus, { manifest }: ManifestEntry): Superseded | undefined {
  const text = metadata.annotations?.[SUPERSEDED];
  const record = text === undefined ? undefined : asRecord(parseOrUndefined(text));
  return record && record[1] !== contentOf(manifest) ? record : undefined;
}

function asRecord(record: unknown): Superseded | undefined {
  const [generation, content] = Array.isArray(record) ? (record as unknown[]) : [];
  return typeof generation === 'number' && typeof content === 'string' ? [generation, content] : undefined;
}
