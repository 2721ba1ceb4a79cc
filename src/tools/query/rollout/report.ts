// A rollout as the commands print it and the console draws it.
import type { ClusterProgress } from '../../../api/policy-state.js';
import type { CacheReader } from '../../../cache/caches.js';
import type { HealthState } from '../../../model/health/verdict.js';
import type { CompiledPolicy } from '../../../model/policy/compiled-policy.js';
import {
  rolloutOf,
  type ClusterView,
  type RolloutView,
  type StageView,
  type ViewCaches,
} from '../../../stages/rollout/view.js';

export type ReportCaches = ViewCaches & CacheReader<'destinationsOf'>;

export interface RolloutReport extends Pick<
  RolloutView,
  'policy' | 'strategy' | 'phase' | 'reason' | 'message' | 'awaitsApproval'
> {
  /** The one that is being rolled out, or was last. */
  readonly revision?: string | undefined;
  readonly stable?: string | undefined;
  readonly latest?: string | undefined;
  readonly pinned: boolean;
  readonly paused: boolean;
  readonly stages: StageReport[];
}

export interface StageReport extends Pick<StageView, 'name' | 'approval' | 'soakMs'> {
  readonly state: StageView['state'] | 'AwaitingApproval' | 'Failed' | 'RolledBack';
  /** How many of its clusters have passed. */
  readonly passed: number;
  readonly clusters: ClusterReport[];
}

export interface ClusterReport extends Pick<ClusterView, 'name' | 'target' | 'holds' | 'soakEndsAt' | 'waitsFor'> {
  /** Of what it holds. */
  readonly health: HealthState;
  /** Why it is not healthy. */
  readonly message?: string | undefined;
  readonly outcome?: ClusterProgress['outcome'];
}

export function viewOf(caches: ReportCaches, policy: CompiledPolicy): RolloutView | undefined {
  return rolloutOf(caches, policy, caches.destinationsOf(policy.unfrozen ?? policy));
}

export function hasFailed(phase: RolloutView['phase']): boolean {
  return phase === 'Halted' || phase === 'RollingBack' || phase === 'RolledBack';
}

export function reportOf(view: RolloutView): RolloutReport {
  const { policy, strategy, phase, reason, message, awaitsApproval, state } = view;
  const { revision, stable, latest, pinned = false, paused = false } = state ?? {};
  // A rollback forgets which stages had passed, but they are those before the one that failed.
  const isUndone = phase === 'RollingBack' || phase === 'RolledBack';
  const undone = isUndone ? view.stages.findIndex(({ name }) => name === state?.stage) : 0;
  const stages = view.stages.map((stage, at): StageReport => {
    const report = stageReport(view, stage);
    return at < undone ? { ...report, state: 'RolledBack' } : report;
  });
  return { policy, strategy, phase, reason, message, revision, stable, latest, pinned, paused, awaitsApproval, stages };
}

/** Such as "holds revision web-6-1a2b3c4d, and waits for stage canary to pass". */
export function describeCluster({ holds, waitsFor }: Pick<ClusterView, 'holds' | 'waitsFor'>): string {
  const held = holds === undefined ? 'holds no whole revision' : `holds revision ${holds}`;
  return waitsFor === undefined ? held : `${held}, and waits for ${waitsFor}`;
}

export function clustersIn<Cluster extends { readonly name: string }>(
  stages: readonly { readonly clusters: readonly Cluster[] }[],
): Map<string, Cluster> {
  return new Map(stages.flatMap(({ clusters }) => clusters.map((cluster) => [cluster.name, cluster] as const)));
}

function stageReport({ phase, awaitsApproval, state }: RolloutView, stage: StageView): StageReport {
  const { name, approval, soakMs } = stage;
  const clusters = stage.clusters.map(({ health, outcome, ...cluster }): ClusterReport => {
    // Those that had the stable revision from the start, or have caught up with it, were never put to the test.
    const isThere = phase === 'Complete' && cluster.holds === state?.revision && health.state === 'Healthy';
    return {
      ...cluster,
      health: health.state,
      message: health.message || undefined,
      outcome: isThere ? 'Passed' : outcome,
    };
  });
  const passed = clusters.filter(({ outcome }) => outcome === 'Passed').length;
  const isStopped = stage.state === 'Active' && hasFailed(phase);
  const shown = isStopped ? 'Failed' : awaitsApproval?.stage === name ? 'AwaitingApproval' : stage.state;
  return { name, state: shown, approval, soakMs, passed, clusters };
}
