import type { Metadata } from '../../api/object.js';
import type { CompiledPolicy } from '../../model/policy/compiled-policy.js';
import { isLive } from '../../model/policy/compile.js';
import { recordChanges } from '../../model/policy/strategies.js';
import type { RolloutInput } from '../../stages/rollout/input.js';
import { undoTarget } from '../../stages/rollout/requests.js';
import { obtain } from '../../util/collections.js';
import type { RolloutDependencies } from './dependencies.js';

/** What a decision takes besides the state, the clusters and the time. */
export interface Facts extends Pick<
  RolloutInput,
  'strategy' | 'latest' | 'isSettling' | 'baseline' | 'exists' | 'approvals'
> {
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
  // Revisions are numbered afresh once a policy has been created again, or has been without a strategy.
  const approvals = [...rollouts.approvals.under(name)].flatMap(({ metadata, spec }) => {
    const since = Math.max(createdAt(stored.metadata), revisions.recordedAt(spec?.revision ?? '') ?? Infinity);
    return spec && isLive({ metadata }) && createdAt(metadata) >= since ? spec : [];
  });
  return {
    strategy,
    latest,
    // If no revision can be cut, an undo may be the only way out, and must not wait for one.
    isSettling: head === 'unknown' || (!head.isCurrent && head.problem === undefined),
    baseline,
    approvals,
    destinations,
    exists: (revision) => revisions.exists(revision) === true,
  };
}

function createdAt({ creationTimestamp }: Metadata): number {
  return creationTimestamp === undefined ? 0 : Date.parse(creationTimestamp);
}
