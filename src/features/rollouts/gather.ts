import type { CompiledPolicy } from '../../model/policy/compiled-policy.js';
import { isLive } from '../../model/policy/compile.js';
import { recordChanges } from '../../model/policy/strategies.js';
import type { RolloutInput } from '../../stages/rollout/input.js';
import { undoTarget } from '../../stages/rollout/requests.js';
import { obtain } from '../../util/collections.js';
import type { RolloutDependencies } from './dependencies.js';

/** What a decision takes besides the state, the clusters and the time. */
export interface Facts extends Pick<RolloutInput, 'strategy' | 'latest' | 'baseline' | 'exists' | 'approvals'> {
  readonly destinations: readonly string[];
}

const undecided = new WeakMap<readonly string[], boolean>();

/** Undefined while the rollout must stand still: the policy is frozen or suspended, or something is not known yet. */
export function gatherFacts({ caches, name }: RolloutDependencies, policy: CompiledPolicy): Facts | undefined {
  const { rollouts, revisions, works, clusters } = caches;
  const [stored, state] = [caches.policies.items.get(name), rollouts.stateOf(policy)];
  const strategy = rollouts.strategyOf(policy);
  if (!isLive(stored) || policy.source !== 'policy' || policy.unfrozen || policy.guards.suspended) return undefined;
  if (typeof strategy !== 'object' || 'problem' in strategy || recordChanges(stored).add.length > 0) return undefined;
  if (revisions === undefined || state === 'unknown' || !works.knows(name) || !clusters.synced) return undefined;
  const destinations = caches.destinationsOf(policy);
  // Under a broken selector a stage would seem to have no clusters, and pass.
  const isUndecided = (cluster: { name: string }): boolean =>
    !['yes', 'no'].includes(policy.matchCluster(cluster.name, caches));
  if (obtain(undecided, destinations, () => [...clusters.items.values()].some(isUndecided))) return undefined;
  const head = revisions.head(name);
  const rollout = state === 'absent' ? undefined : state.rollout;
  const { latest, baseline } = head === 'unknown' ? { latest: undefined, baseline: undefined } : head;
  const undo = rollout?.request?.action === 'undo' ? undoTarget(rollout, rollout.request.revision) : undefined;
  const named = [
    latest,
    baseline,
    rollout?.revision,
    rollout?.stable,
    undo && 'revision' in undo ? undo.revision : undefined,
  ];
  if (named.some((revision) => revision !== undefined && revisions.exists(revision) === 'unknown')) return undefined;
  // A policy that is created again starts its revisions' names afresh.
  const created = stored.metadata.creationTimestamp ?? '';
  const approvals = [...rollouts.approvals.under(name)].flatMap(({ metadata, spec }) =>
    spec && isLive({ metadata }) && (metadata.creationTimestamp ?? '') >= created ? spec : [],
  );
  return {
    strategy,
    latest,
    baseline,
    approvals,
    destinations,
    exists: (revision) => revisions.exists(revision) === true,
  };
}
