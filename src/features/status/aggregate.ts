// One status for an object that runs on many clusters.
import type { KubeObject } from '../../api/object.js';
import { groupKind } from '../../model/object-id.js';
import type { Status } from '../../model/status/work-status.js';
import { recordsIn } from '../../util/field-path.js';
import { canonicalJson, isRecord } from '../../util/json.js';
import {
  conditionsOf,
  earliestTime,
  keepHighest,
  latest,
  latestTime,
  mergeFields,
  put,
  recordAt,
  TIMED_OUT,
  type ReportedCondition,
} from './aggregate-values.js';

const JOB_OUTCOMES = new Set(['SuccessCriteriaMet', 'Complete', 'FailureTarget', 'Failed']);

/** Puts right what the general rules get wrong for a kind, or what its API would refuse. Changes `merged` in place. */
type Amendment = (merged: Status, members: readonly Status[], object: KubeObject) => void;

const AMENDMENTS = new Map<string, Amendment>([
  ['apps/Deployment', amendCollisions],
  ['apps/DaemonSet', amendCollisions],
  ['apps/StatefulSet', amendStatefulSet],
  ['batch/Job', amendJob],
  ['/Pod', amendPod],
  ['/PersistentVolumeClaim', amendVolumeClaim],
  ['/Service', amendAddresses],
  ['networking.k8s.io/Ingress', amendAddresses],
]);

/** Sorted by cluster, with undefined for one that has not reported. */
type Statuses = readonly (Status | undefined)[];

/** `object` is the hub's, with its present status, since some fields may not change once they are written. */
export function aggregate(object: KubeObject, statuses: Statuses): Status {
  const members = statuses.map((status) => status ?? {});
  const merged = mergeFields(members);
  AMENDMENTS.get(groupKind(object))?.(merged, members, object);
  return merged;
}

/** Whether `kubectl rollout status` would call `aggregated` finished although some member is not, or is silent. */
export function hidesRollout(object: KubeObject, aggregated: Status, statuses: Statuses): boolean {
  return isRolledOut(object, aggregated) && statuses.some((status) => !status || !isRolledOut(object, status));
}

/** False for whatever kubectl does not follow. */
export function isRolledOut(object: KubeObject, status: Status): boolean {
  const spec = recordAt(object, 'spec');
  const wanted = Number(spec.replicas ?? 0);
  const strategy = recordAt(spec, 'updateStrategy');
  const amount = (field: string): number => Number(status[field] ?? 0);
  if (strategy.type === 'OnDelete') return false;
  switch (groupKind(object)) {
    case 'apps/Deployment': {
      const updated = amount('updatedReplicas');
      const isReplaced = updated >= wanted && updated >= amount('replicas');
      const timedOut = conditionsOf(status).some(({ type, reason }) => type === 'Progressing' && reason === TIMED_OUT);
      return isReplaced && amount('availableReplicas') >= updated && !timedOut;
    }
    case 'apps/DaemonSet':
      return Math.min(amount('updatedNumberScheduled'), amount('numberAvailable')) >= amount('desiredNumberScheduled');
    case 'apps/StatefulSet':
      if (amount('readyReplicas') < wanted) return false;
      return isRecord(strategy.rollingUpdate)
        ? amount('updatedReplicas') >= wanted - Number(strategy.rollingUpdate.partition ?? 0)
        : status.currentRevision === status.updateRevision;
    default:
      return false;
  }
}

function amendCollisions(merged: Status, _members: readonly Status[], object: KubeObject): void {
  keepHighest(merged, recordAt(object, 'status'), 'collisionCount');
}

function amendStatefulSet(merged: Status, members: readonly Status[], object: KubeObject): void {
  amendCollisions(merged, members, object);
  // Readers take equal revisions, even two absent ones, for a finished rollout.
  const rolling = members.find((member) => member.currentRevision !== member.updateRevision);
  if (!rolling) return;
  for (const field of ['currentRevision', 'updateRevision']) put(merged, field, rolling[field]);
}

function amendPod(merged: Status, members: readonly Status[], object: KubeObject): void {
  const present = recordAt(object, 'status');
  merged.phase ??= members.length > 0 && members.every((member) => member.phase) ? 'Running' : 'Pending';
  put(merged, 'qosClass', present.qosClass ?? merged.qosClass);

  // The API refuses to see a container come back that is not meant to restart, but lets its entry go.
  const restarts = recordAt(object, 'spec').restartPolicy === 'Always';
  const lists = ['ephemeralContainerStatuses', ...(restarts ? [] : ['initContainerStatuses', 'containerStatuses'])];
  const hasEnded = (container: Status): boolean => recordAt(container, 'state').terminated !== undefined;
  for (const field of lists) {
    const ended = new Set(recordsIn(present[field]).flatMap((each) => (hasEnded(each) ? [each.name] : [])));
    if (recordsIn(merged[field]).some((each) => ended.has(each.name) && !hasEnded(each))) put(merged, field, undefined);
  }
}

function amendVolumeClaim(merged: Status): void {
  merged.phase ??= 'Pending';
}

/** Each cluster has addresses of its own, and readers take any address for readiness: so all of them, or none. */
function amendAddresses(merged: Status, members: readonly Status[], object: KubeObject): void {
  const lists = members.map((member) => recordsIn(recordAt(member, 'loadBalancer').ingress));
  const mayHaveAddresses = object.kind === 'Ingress' || recordAt(object, 'spec').type === 'LoadBalancer';
  const isReady = mayHaveAddresses && lists.length > 0 && lists.every((list) => list.length > 0);
  const distinct = new Map(lists.flat().map((address) => [canonicalJson(address), address]));
  merged.loadBalancer = isReady ? { ingress: [...distinct.values()] } : {};
}

/** A Job's status only moves forward: the API refuses to take back an outcome, a time or a count of ended Pods. */
function amendJob(merged: Status, members: readonly Status[], object: KubeObject): void {
  const present = recordAt(object, 'status');
  const outcome = outcomeOf(members, present);
  const conditions = [...conditionsOf(merged).filter(({ type }) => !JOB_OUTCOMES.has(type)), ...outcome];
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
  const written = conditionsOf(present).filter(({ type, status }) => JOB_OUTCOMES.has(type) && status === 'True');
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
