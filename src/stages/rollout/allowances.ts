// The strategy's allowances for failed and unreachable clusters. Both count over the whole rollout.
import type { ClusterProgress, FailureCause } from '../../api/policy-state.js';
import { amountOf } from '../../model/rollout/strategy.js';
import { someOf } from '../../util/text.js';
import { describeFailure } from './cluster-progress.js';
import type { Draft } from './draft.js';
import type { RolloutCluster } from './input.js';
import type { Failure } from './phases.js';

export interface Wait {
  readonly reason: 'Progressing' | 'Soaking' | 'AwaitingApproval' | 'ClustersFailing' | 'ClustersUnreachable';
  /** A clause that says what is awaited. */
  readonly what: string;
}

/** What keeps a rollout from going further. */
export type Obstacle = Wait | Failure;

const MOST_TELLING_FIRST: readonly FailureCause[] = [
  'Unhealthy',
  'ProgressDeadlineExceeded',
  'HealthUnknown',
  'NotDelivered',
];

/** Why no more clusters may be given the revision, going by those that have it. */
export function overAllowance(draft: Draft): Obstacle | undefined {
  const { clusters, strategy } = draft.input;
  const allowed = amountOf(strategy.maxFailures, clusters.length);
  const failed = having(draft, clusters, ({ outcome }) => outcome === 'Failed');
  if (failed.length > allowed) return failureOf(draft, failed);
  const failing = having(draft, clusters, ({ failedSince }) => failedSince !== undefined);
  if (failed.length + failing.length > allowed) {
    return { reason: 'ClustersFailing', what: `waits to see whether ${namesOf(failing)} will stay Failed` };
  }
  // The revision itself may be what has cut them off.
  const silent = having(draft, clusters, (record) => record.startedAt !== undefined && isUndecided(record));
  return overUnreachable(draft, silent.filter(isUnreachable));
}

/** Why these clusters cannot be skipped, on top of those that earlier stages cannot reach. */
export function whyNoSkip(draft: Draft, clusters: readonly RolloutCluster[]): Wait | undefined {
  if (clusters.length === 0) return undefined;
  const earlier = draft.stages.slice(0, draft.state.passedStages.length).flatMap((stage) => stage.clusters);
  return overUnreachable(draft, [...having(draft, earlier, isUndecided).filter(isUnreachable), ...clusters]);
}

export function failureOf(draft: Draft, failed: readonly RolloutCluster[]): Failure | undefined {
  for (const cause of MOST_TELLING_FIRST) {
    const [first] = inOrder(having(draft, failed, (record) => record.cause === cause));
    if (first === undefined) continue;
    const others = failed.filter((cluster) => cluster !== first);
    const more = others.length > 0 ? `. Also failed: ${namesOf(others)}` : '';
    const blamesContent = cause === 'Unhealthy' || cause === 'ProgressDeadlineExceeded';
    return { reason: cause, what: describeFailure(draft.input, first, cause) + more, blamesContent, cluster: first };
  }
  return undefined;
}

export function having(
  { records }: Draft,
  clusters: readonly RolloutCluster[],
  test: (record: Partial<ClusterProgress>) => boolean,
): RolloutCluster[] {
  return clusters.filter(({ name }) => test(records.get(name) ?? {}));
}

export function isUndecided({ outcome }: Partial<ClusterProgress>): boolean {
  return outcome !== 'Passed' && outcome !== 'Failed';
}

export function isUnreachable({ reachable }: RolloutCluster): boolean {
  return !reachable;
}

/** By name, so that every replica decides and says the same, in whatever order its caches have them. */
export function inOrder(clusters: readonly RolloutCluster[]): RolloutCluster[] {
  return clusters.toSorted((a, b) => (a.name < b.name ? -1 : 1));
}

export function namesOf(clusters: readonly RolloutCluster[]): string {
  return someOf(inOrder(clusters).map(({ name }) => name));
}

function overUnreachable({ input }: Draft, clusters: readonly RolloutCluster[]): Wait | undefined {
  const allowed = amountOf(input.strategy.maxUnreachable, input.clusters.length);
  if (clusters.length <= allowed) return undefined;
  const what = `cannot reach ${namesOf(clusters)}, and maxUnreachable allows ${allowed}`;
  return { reason: 'ClustersUnreachable', what };
}
