import type { ResourceType } from '../../../api/object.js';
import { ROLLOUT_STRATEGIES } from '../../../api/rollout.js';
import { POLICIES } from '../../../api/well-known.js';
import type { CacheReader } from '../../../cache/caches.js';
import type { CompiledPolicy } from '../../../model/policy/compiled-policy.js';
import { rolloutIn } from '../../../model/rollout/state.js';
import { concurrencyOf, stagesOf, type Strategy } from '../../../model/rollout/strategy.js';
import { isWanted } from '../../../stages/pack/release.js';
import type { Observer } from '../observer.js';
import { isStaged, loadRollouts, rightsLacked } from '../rollout/access.js';
import { hasFailed } from '../rollout/report.js';
import type { Planned } from './change.js';
import type { PlanCaches } from './compare.js';
import { isOfType, type Edit } from './edits.js';
import type { Simulation } from './simulation.js';

/** The order in which one policy's changes would reach its clusters. */
export interface PlannedRollout {
  readonly policy: string;
  readonly strategy: string;
  readonly onFailure: Strategy['onFailure'];
  readonly stages: readonly PlannedStage[];
}

export interface PlannedStage {
  readonly name: string;
  readonly clusters: readonly string[];
  readonly approval: boolean;
  readonly soakMs: number;
  /** How many of them are updated at once. */
  readonly maxConcurrent: number;
}

export async function loadStrategies(
  observer: Observer,
  simulation: Simulation,
  edits: readonly Edit[],
): Promise<void> {
  const { caches } = simulation;
  const hasPlanned = edits.some(({ ref }) => isOfType(ref, ROLLOUT_STRATEGIES));
  const versions = simulation.versionsOf(caches.policyIndex.names());
  await Promise.all([
    loadRollouts(observer, versions),
    hasPlanned && observer.loadOptional(observer.caches.rollouts.strategies),
  ]);
  simulation.catchUp();
}

/** The stages of each staged policy that has a part in some change, or that the files edit, or whose strategy they do. */
export function planRollouts(
  before: PlanCaches & CacheReader<'rollouts'>,
  after: PlanCaches & CacheReader<'rollouts'>,
  { names, planned, edits }: { names: readonly string[]; planned: readonly Planned[]; edits: readonly Edit[] },
): { rollouts: PlannedRollout[]; warnings: string[] } {
  const rollouts: PlannedRollout[] = [];
  const warnings: string[] = [];
  const isEdited = (type: ResourceType, name?: string): boolean =>
    edits.some(({ ref }) => isOfType(ref, type) && ref.name === name);
  const hasPart = (name: string): boolean =>
    names.includes(name) &&
    planned.some(({ ref, change }) =>
      [after, before].some((caches) => isWanted(caches.policy(name), ref, change.cluster, caches) === 'yes'),
    );
  for (const name of [...new Set([...names, ...after.policyIndex.staged.keys()])].sort()) {
    const policy = after.policy(name);
    const wasStaged = isStaged(before, before.policy(name));
    if (policy.strategies.rollout.length === 0) {
      if (wasStaged && policy.source === 'policy' && !policy.unfrozen)
        warnings.push(
          `Policy ${name} would have no RolloutStrategy, so every cluster would get the hub's content at once.`,
        );
      continue;
    }
    const changes = hasPart(name);
    if (!changes && !isEdited(POLICIES, name) && !isEdited(ROLLOUT_STRATEGIES, policy.strategies.rollout[0])) continue;
    const strategy = rightsLacked(before.rollouts.caches) ?? strategyOf(after, policy);
    if (typeof strategy === 'string') warnings.push(`The stages of policy ${name} are not known. ${strategy}`);
    else
      rollouts.push({
        policy: name,
        strategy: strategy.name,
        onFailure: strategy.onFailure,
        stages: stagesIn(after, policy, strategy),
      });
    warnings.push(...(changes ? stateWarnings(before, name) : gateWarnings(before, name)));
  }
  return { rollouts, warnings };
}

function strategyOf({ rollouts }: CacheReader<'rollouts'>, policy: CompiledPolicy): Strategy | string {
  const strategy = rollouts.strategyOf(policy);
  if (typeof strategy !== 'object') return 'Its RolloutStrategy could not be read.';
  return 'problem' in strategy ? strategy.problem : strategy;
}

function stagesIn(after: PlanCaches, policy: CompiledPolicy, strategy: Strategy): PlannedStage[] {
  const labelled = after.destinationsOf(policy).map((name) => {
    const cluster = after.cluster(name);
    return { name, labels: typeof cluster === 'string' ? {} : cluster.labels };
  });
  return stagesOf(strategy, labelled).map((stage) => {
    const { name, approval, soakMs, clusters } = stage;
    const maxConcurrent = Math.min(concurrencyOf(stage), clusters.length);
    return { name, clusters: clusters.map((cluster) => cluster.name), approval, soakMs, maxConcurrent };
  });
}

/** A strategy applies at once to a rollout that is running, although no object changes on the hub. */
function gateWarnings(before: CacheReader<'rollouts' | 'policy'>, name: string): string[] {
  const { phase, revision } = rolloutIn(before.rollouts.stateOf(before.policy(name))) ?? {};
  if (revision === undefined || (phase !== 'Progressing' && phase !== 'Paused')) return [];
  return [
    `Policy ${name} is rolling out revision ${revision}, which would go on by these stages. A cluster that waits for ` +
      `an approval or a soak now may get it at once; bindery rollout diff ${name} shows what would change there.`,
  ];
}

/** The changes are counted from the hub's objects, which the clusters need not hold. */
function stateWarnings(before: CacheReader<'rollouts' | 'policy'>, name: string): string[] {
  const state = rolloutIn(before.rollouts.stateOf(before.policy(name)));
  if (state === undefined) return [];
  const { phase, pinned, paused, latest = '' } = state;
  const warnings = paused
    ? [`The rollout of policy ${name} is paused, so its changes would wait for "bindery rollout resume".`]
    : [];
  if (phase === 'Complete' && !pinned) return warnings;
  const standing = hasFailed(phase) ? 'has failed' : pinned ? 'is set aside by an undo' : 'is not everywhere yet';
  return [
    ...warnings,
    `Policy ${name}: the hub's content, revision ${latest}, ${standing}. The changes are counted from it, so a cluster ` +
      `without it would get that revision's too, and the rollout would start again at the first stage.`,
  ];
}
