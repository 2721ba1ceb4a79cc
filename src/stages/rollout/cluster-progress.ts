// The timers of one cluster whose turn has come: its soak, the grace of a failure, and its deadline.
import type { ClusterProgress, FailureCause } from '../../api/policy-state.js';
import type { HealthState } from '../../model/health/verdict.js';
import { formatDuration } from '../../util/duration.js';
import { oneLine } from '../../util/text.js';
import type { Draft, RolloutStage } from './draft.js';
import type { RolloutCluster, RolloutInput } from './input.js';

const AT_DEADLINE: Readonly<Record<Exclude<HealthState, 'Healthy'>, FailureCause>> = {
  Failed: 'Unhealthy',
  Progressing: 'ProgressDeadlineExceeded',
  Unknown: 'HealthUnknown',
};

// How long Bindery is given, once it runs again, to look at a direct member and renew its report.
const RENEWAL_MS = 15_000;

/** Whether the caches have yet to say anything of it, as just after a takeover. */
export function isChecking({ health }: RolloutCluster): boolean {
  return health.reason === 'Checking';
}

/** Brings a cluster's timers and outcome up to date. Time counts towards its deadline only while the rollout runs. */
export function observe(draft: Draft, stage: RolloutStage, cluster: RolloutCluster, isRunning: boolean): void {
  const record = draft.records.get(cluster.name);
  if (record?.startedAt === undefined || isChecking(cluster)) return;
  const { now, strategy } = draft.input;
  // The health of other content says nothing of this revision.
  const state = cluster.reachable && draft.holdsTarget(cluster) ? cluster.health.state : undefined;

  if (state !== 'Healthy') record.healthySince = undefined;
  if (state !== 'Failed') record.failedSince = undefined;
  if (cluster.reachable && record.outcome === 'Skipped') record.outcome = undefined;
  if (state === 'Failed' && record.outcome === 'Passed') record.outcome = undefined;
  if (state === 'Healthy' && record.outcome === 'Failed') record.outcome = record.cause = undefined;
  countTime(draft, record, isRunning && cluster.reachable && state !== 'Healthy' && record.outcome === undefined);
  if (record.outcome !== undefined) return;

  if (state === 'Healthy') {
    soak(record, stage, cluster, draft.input);
    return;
  }
  if (state === 'Failed') record.failedSince ??= draft.time;
  const graceEnd = endOf(record.failedSince, strategy.failureGraceMs, cluster, draft.input);
  if (now < Math.min(graceEnd, deadlineOf(record, draft.input))) return;
  countTime(draft, record, false);
  record.failedSince = undefined;
  record.outcome = 'Failed';
  record.cause = state === undefined ? 'NotDelivered' : AT_DEADLINE[state];
  const message = `In revision ${record.revision}, ${describeFailure(draft.input, cluster, record.cause)}.`;
  draft.step('ClusterFailed', message, { stage: stage.name, cluster: cluster.name });
}

/** When each of the record's timers ends. One that is not running never does. */
export function timersOf(
  record: ClusterProgress,
  stage: RolloutStage,
  cluster: RolloutCluster,
  input: RolloutInput,
): number[] {
  return [
    endOf(record.healthySince, stage.soakMs, cluster, input),
    endOf(record.failedSince, input.strategy.failureGraceMs, cluster, input),
    deadlineOf(record, input),
  ];
}

export function deadlineOf(
  { waitingSince, waitedMs = 0 }: Pick<ClusterProgress, 'waitingSince' | 'waitedMs'>,
  { strategy: { progressDeadlineMs }, watchingSince = -Infinity }: RolloutInput,
): number {
  return Math.max(after(waitingSince, progressDeadlineMs - waitedMs), watchingSince + progressDeadlineMs);
}

/** A clause that names the cluster and, where its health does, the object. */
export function describeFailure({ strategy }: RolloutInput, cluster: RolloutCluster, cause: FailureCause): string {
  const { name, health } = cluster;
  const deadline = formatDuration(strategy.progressDeadlineMs);
  const detail = health.message === '' ? '' : `: ${oneLine(health.message, 700).replace(/\.$/, '')}`;
  switch (cause) {
    case 'Unhealthy':
      return `cluster ${name} failed${detail}`;
    case 'ProgressDeadlineExceeded':
      return `cluster ${name} was not healthy within ${deadline}${detail}`;
    case 'HealthUnknown':
      return `the health of cluster ${name} was not known within ${deadline}${detail}`;
    case 'NotDelivered':
      return `cluster ${name} was not given all of it within ${deadline}; the policy's Ready condition says why`;
  }
}

function soak(record: ClusterProgress, { soakMs }: RolloutStage, cluster: RolloutCluster, input: RolloutInput): void {
  const { now } = input;
  const reportedSince = cluster.health.since ?? 0;
  // The reported time can be from before this revision, so it never shortens a soak. A later one tells of a lapse that
  // no decision saw.
  if (record.healthySince === undefined || reportedSince > Date.parse(record.healthySince)) {
    record.healthySince = new Date(Math.max(now, Math.ceil(reportedSince))).toISOString();
  }
  if (soakMs > 0 && now < endOf(record.healthySince, soakMs, cluster, input)) return;
  record.outcome = 'Passed';
  record.healthySince = record.waitedMs = undefined;
}

/** The times add up, so a cluster that is healthy only now and then fails in the end, and one short lapse does not. */
function countTime({ input, time }: Draft, record: ClusterProgress, counts: boolean): void {
  if (counts) {
    record.waitingSince ??= time;
  } else if (record.waitingSince !== undefined) {
    const from = Math.max(Date.parse(record.waitingSince), input.watchingSince ?? 0);
    record.waitedMs = (record.waitedMs ?? 0) + Math.max(0, Math.round(input.now - from));
    record.waitingSince = undefined;
  }
}

/**
 * When a soak or a grace ends. One that ran out while Bindery was away must not end on a report from before that. The
 * wait is at most half its length, so that a takeover never amounts to starting it again.
 */
function endOf(
  since: string | undefined,
  ms: number,
  { isDirect }: RolloutCluster,
  { watchingSince = -Infinity }: RolloutInput,
): number {
  return Math.max(after(since, ms), isDirect ? watchingSince + Math.min(Math.floor(ms / 2), RENEWAL_MS) : -Infinity);
}

function after(time: string | undefined, ms: number): number {
  return time === undefined ? Infinity : Date.parse(time) + ms;
}
