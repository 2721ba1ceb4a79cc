// Questions that are put to a stored PolicyState.
import type { ClusterProgress, PolicyStateSpec, RolloutState } from '../../api/policy-state.js';
import { obtain } from '../../util/collections.js';
import type { FleetFacts } from '../facts.js';
import type { CompiledPolicy } from '../policy/compiled-policy.js';

const keySets = new WeakMap<readonly string[], ReadonlySet<string>>();

/** A cluster may be named `constructor`, which every object seems to have. */
export function recordOf(state: RolloutState | undefined, cluster: string): ClusterProgress | undefined {
  return state && Object.hasOwn(state.clusters, cluster) ? state.clusters[cluster] : undefined;
}

/** Undefined too while the PolicyState is absent or not known. */
export function rolloutIn(stored: PolicyStateSpec | 'absent' | 'unknown'): RolloutState | undefined {
  return typeof stored === 'string' ? undefined : stored.rollout;
}

/** What every cluster is to end with. Undefined until the rollout has completed or turned back. */
export function finalRevision({ phase, revision, stable }: RolloutState): string | undefined {
  if (phase === 'Complete') return revision;
  return phase === 'RollingBack' || phase === 'RolledBack' ? stable : undefined;
}

/** Whether the rollout has recorded that the object may leave the cluster. */
export function mayLeave({ rollout, removing }: PolicyStateSpec, objectKey: string, cluster: string): boolean {
  if (removing === undefined || recordOf(rollout, cluster)?.revision !== removing.revision) return false;
  return obtain(keySets, removing.objects, () => new Set(removing.objects)).has(objectKey);
}

/** Whether a rollback or an undo takes the object off the cluster, although the policy may still select it. */
export function isWithdrawn(
  facts: Pick<FleetFacts, 'stateOf'>,
  policy: CompiledPolicy,
  objectKey: string,
  cluster: string,
): boolean {
  const state = policy.strategies.rollout.length > 0 ? facts.stateOf?.(policy) : undefined;
  return typeof state === 'object' && state.removing?.withdrawn === true && mayLeave(state, objectKey, cluster);
}
