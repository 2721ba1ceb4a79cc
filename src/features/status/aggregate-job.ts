// A Job's status only moves forward: the API refuses to take back an outcome, a time or a count of ended Pods.
import type { KubeObject } from '../../api/object.js';
import type { Status } from '../../model/status/work-status.js';
import { conditionsOf, latest, type ReportedCondition } from './aggregate-conditions.js';
import { earliestTime, keepHighest, latestTime, put, recordAt } from './aggregate-values.js';

const OUTCOMES = new Set(['SuccessCriteriaMet', 'Complete', 'FailureTarget', 'Failed']);

export function amendJob(merged: Status, members: readonly Status[], object: KubeObject): void {
  const present = recordAt(object, 'status');
  const outcome = outcomeOf(members, present);
  const conditions = [...conditionsOf(merged).filter(({ type }) => !OUTCOMES.has(type)), ...outcome];
  put(merged, 'conditions', conditions.length > 0 ? conditions : undefined);
  keepHighest(merged, present, 'succeeded');
  keepHighest(merged, present, 'failed');
  // These are the UIDs of Pods that the hub does not have.
  delete merged.uncountedTerminatedPods;

  const isComplete = outcome.some(({ type }) => type === 'Complete');
  const isFinished = isComplete || outcome.some(({ type }) => type === 'Failed');
  if (isFinished) for (const field of ['active', 'ready', 'terminating']) put(merged, field, undefined);

  const started =
    present.startTime ??
    earliestTime(members.map((member) => member.startTime)) ??
    (isFinished ? object.metadata.creationTimestamp : undefined);
  // Clocks differ, and the hub's start may be that of a cluster that has gone.
  const completed = present.completionTime ?? latestTime([started, ...members.map((member) => member.completionTime)]);
  put(merged, 'startTime', started);
  put(merged, 'completionTime', isComplete ? completed : undefined);
}

/** Only True conditions, since some readers go by the type alone. */
function outcomeOf(members: readonly Status[], present: Status): ReportedCondition[] {
  const written = conditionsOf(present).filter(({ type, status }) => OUTCOMES.has(type) && status === 'True');
  if (holding([present], 'Complete').length + holding([present], 'Failed').length > 0) return written;

  const [failureTarget] = holding([present], 'FailureTarget');
  const [criteriaMet] = holding([present], 'SuccessCriteriaMet');
  const failed = latest(holding(members, 'Failed'));
  const failing = failureTarget ?? latest(holding(members, 'FailureTarget')) ?? failed;
  if (failing && !criteriaMet) return [{ ...failing, type: 'FailureTarget' }, ...(failed ? [failed] : [])];

  // SuccessCriteriaMet waits for Complete: once it is written, no member's failure could show.
  const completions = holding(members, 'Complete');
  const complete = completions.length === members.length ? latest(completions) : undefined;
  return complete ? [criteriaMet ?? { ...complete, type: 'SuccessCriteriaMet' }, complete] : written;
}

function holding(statuses: readonly Status[], type: string): ReportedCondition[] {
  return statuses.flatMap(
    (status) => conditionsOf(status).find((each) => each.type === type && each.status === 'True') ?? [],
  );
}
