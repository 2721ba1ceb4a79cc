// A rollout as the commands and the console show it, from the caches alone.
import type { ClusterProgress, RolloutPhase, RolloutState } from '../../api/policy-state.js';
import type { CacheReader } from '../../cache/caches.js';
import type { HealthCaches } from '../../cache/health.js';
import { progressing, unknown } from '../../model/health/verdict.js';
import type { CompiledPolicy } from '../../model/policy/compiled-policy.js';
import { recordOf, rolloutIn } from '../../model/rollout/state.js';
import { stagesOf, type Stage } from '../../model/rollout/strategy.js';
import { heldRevision } from '../../model/work/rollout-mark.js';
import { revisionHealth, type RevisionHealth } from './held.js';

export type ViewCaches = HealthCaches & CacheReader<'rollouts' | 'policyIndex' | 'policies'>;

export interface RolloutView {
  readonly policy: string;
  /** Empty if the annotation is invalid or has vanished. */
  readonly strategy: string;
  /** Why it is `Frozen`. */
  readonly problem?: string | undefined;
  readonly state?: RolloutState | undefined;
  readonly phase: RolloutPhase | 'Pending' | 'Frozen';
  readonly reason: string;
  readonly message: string;
  /** It is complete, and every cluster holds the revision and is healthy. The hub may have an edit that is not cut yet. */
  readonly done: boolean;
  readonly awaitsApproval?: { readonly revision: string; readonly stage: string } | undefined;
  /** None while the strategy cannot be had. */
  readonly stages: readonly StageView[];
}

export interface StageView {
  readonly name: string;
  readonly state: 'Pending' | 'Active' | 'Passed';
  readonly approval: boolean;
  readonly soakMs: number;
  readonly clusters: readonly ClusterView[];
}

export interface ClusterView {
  readonly name: string;
  /** The revision that it is to hold. */
  readonly target?: string | undefined;
  /** The revision that is wholly in its works. */
  readonly holds?: string | undefined;
  /** Of `holds`. */
  readonly health: RevisionHealth;
  readonly outcome?: ClusterProgress['outcome'];
  /** ISO 8601. */
  readonly soakEndsAt?: string | undefined;
  /** What it waits for, as a phrase that can follow "It waits for". */
  readonly waitsFor?: string | undefined;
}

export const NO_REVISION_YET = 'The first revision is being made.';
const NOT_HELD = progressing('NotDelivered', 'no revision is wholly in its ManifestWorks');
const UNREACHABLE = unknown('Unreachable', 'it cannot be reached; see kubectl describe managedcluster');

/** Undefined if the policy is not staged. The rollout's caches, the works and the clusters must have been loaded. */
export function rolloutOf(
  caches: ViewCaches,
  policy: CompiledPolicy,
  destinations: Iterable<string>,
): RolloutView | undefined {
  if (policy.strategies.rollout.length === 0 && !caches.policyIndex.staged.has(policy.name)) return undefined;
  const state = rolloutIn(caches.rollouts.stateOf(policy));
  const strategy = caches.rollouts.strategyOf(policy);
  const problem = whyFrozen(caches, policy);
  const labelled = [...destinations].sort().map((name) => {
    const cluster = caches.cluster(name);
    return { name, labels: typeof cluster === 'string' ? {} : cluster.labels };
  });
  const stages = (typeof strategy === 'object' && !('problem' in strategy) ? stagesOf(strategy, labelled) : []).map(
    (stage): StageView => ({
      name: stage.name,
      state: stageState(state, stage.name),
      approval: stage.approval,
      soakMs: stage.soakMs,
      clusters: stage.clusters.map(({ name }) => clusterView(caches, policy, state, stage, name)),
    }),
  );
  const common = { policy: policy.name, strategy: policy.strategies.rollout[0] ?? '', state, stages, done: false };
  if (problem !== undefined) return { ...common, problem, phase: 'Frozen', reason: 'Frozen', message: problem };
  if (state === undefined) return { ...common, phase: 'Pending', reason: 'Pending', message: NO_REVISION_YET };
  const { phase, reason, message, revision, stage } = state;
  const isThere = ({ holds, health }: ClusterView): boolean => holds === revision && health.state === 'Healthy';
  const isSettled = phase === 'Complete' && state.request === undefined && stages.length > 0;
  const done = isSettled && stages.every(({ clusters }) => clusters.every(isThere));
  const awaitsApproval = reason === 'AwaitingApproval' && revision && stage ? { revision, stage } : undefined;
  return { ...common, phase, reason, message, done, awaitsApproval };
}

/** Why a staged policy's rollout cannot move, and every cluster stays as it is. */
export function whyFrozen({ rollouts }: CacheReader<'rollouts'>, policy: CompiledPolicy): string | undefined {
  if (policy.unfrozen) return policy.problems[0];
  const strategy = rollouts.strategyOf(policy);
  return typeof strategy === 'object' && 'problem' in strategy ? strategy.problem : undefined;
}

function stageState(state: RolloutState | undefined, name: string): StageView['state'] {
  if (state?.phase === 'Complete' || state?.passedStages.includes(name)) return 'Passed';
  return state?.stage === name ? 'Active' : 'Pending';
}

function clusterView(
  caches: ViewCaches,
  policy: CompiledPolicy,
  state: RolloutState | undefined,
  stage: Stage,
  name: string,
): ClusterView {
  const record = recordOf(state, name);
  const works = caches.works.inMailbox(policy.name, name);
  // A revision with no objects leaves no work to say so.
  const isEmpty = works.length === 0 && caches.policies.items.get(policy.name)?.status?.objects === 0;
  const holds = isEmpty ? record?.revision : heldRevision(works)?.revision;
  const cluster = caches.cluster(name);
  const isReachable = typeof cluster !== 'string' && cluster.unreachable === undefined;
  const health = !isReachable ? UNREACHABLE : holds === undefined ? NOT_HELD : revisionHealth(caches, works);
  const soakFrom = record?.outcome === undefined && stage.soakMs > 0 ? Date.parse(record?.healthySince ?? '') : NaN;
  const soakEndsAt = Number.isNaN(soakFrom) ? undefined : new Date(soakFrom + stage.soakMs).toISOString();
  const view = { name, target: record?.revision, holds, health, outcome: record?.outcome, soakEndsAt };
  return { ...view, waitsFor: state && waitOf(view, state, stage.name) };
}

function waitOf(cluster: ClusterView, state: RolloutState, stage: string): string | undefined {
  const { target, holds, health, soakEndsAt } = cluster;
  if (health === UNREACHABLE) return 'the cluster to be reachable';
  if (target !== undefined && holds !== target) return `revision ${target} to be delivered`;
  if (state.phase === 'Paused') return target === state.revision ? undefined : 'the rollout to be resumed';
  if (state.phase === 'Halted' || state.phase === 'RollingBack' || state.phase === 'RolledBack')
    return 'a new edit, or a retry';
  if (target === state.revision) {
    if (health.state !== 'Healthy') return 'its objects to be healthy';
    return soakEndsAt && `its soak, which ends at ${soakEndsAt}`;
  }
  if (state.stage !== undefined && state.stage !== stage) return `stage ${state.stage} to pass`;
  return state.reason === 'AwaitingApproval' ? `the approval of stage ${stage}` : `its turn in stage ${stage}`;
}
