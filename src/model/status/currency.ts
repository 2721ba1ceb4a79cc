// Whether a member's report is about the content that its work holds now.
import { recordsIn } from '../../util/field-path.js';
import { isApplied, type ManifestEntry, type Work } from '../work/work.js';
import { latestObserved, supersededGeneration } from './superseded.js';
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

/** Whether the member had the slot's manifest when it reported. */
export function hasArrived({ observation }: WorkStatus, { work, entry }: Carried): boolean {
  // The hash alone would take the report from before an edit for that of its undoing.
  return isApplied(work, entry.ref.key) && (observation === undefined || observation.hash === entry.manifest.hash);
}

/** Whether the member's controller had seen the present copy when it wrote the status, or one of its conditions. */
export function hasObserved(report: WorkStatus, carried: Carried, field: string): boolean {
  return (observedIn(report.status ?? {}, field) ?? -1) >= memberGeneration(report, carried);
}

/** A status without any `observedGeneration` cannot be dated, and counts once the manifest has arrived. */
export function isCurrent(report: WorkStatus, carried: Carried): boolean {
  const observed = observedIn(report.status ?? {}, WHOLE) ?? latestObserved(report.status) ?? Infinity;
  return hasArrived(report, carried) && observed >= memberGeneration(report, carried);
}

/** The least that the generation of the member's copy can be. */
export function memberGeneration({ status = {}, observation }: WorkStatus, { work, entry }: Carried): number {
  if (observation) return observation.generation;
  const superseded = supersededGeneration(work, entry) ?? Infinity;
  // A lower generation is that of a copy which was made anew.
  const isSameCopy = (latestObserved(status) ?? 0) >= superseded;
  return Math.max(observedIn(status, WHOLE) ?? 0, isSameCopy ? superseded + 1 : 0);
}
