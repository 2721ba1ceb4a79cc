import type { Removing, RolloutState } from '../../api/policy-state.js';
import type { ObservedCluster } from './fleet.js';

// Keeps the PolicyState small. The rest are recorded once these have gone.
const MOST_RECORDED = 1_000;

/**
 * What may leave the clusters: once a rollout has completed or turned back, whatever its last revision lacks. It gives
 * `stored` itself if that will do. The record outlasts the removals, since a direct member deletes its copy only
 * afterwards, and must then still find that the policy does not want it.
 */
export function decideRemoving(
  state: RolloutState,
  clusters: readonly Pick<ObservedCluster, 'holds' | 'surplus'>[],
  stored: Removing | undefined,
): Removing | undefined {
  const revision = finalRevision(state);
  if (revision === undefined) return stored;
  const withdrawn = revision !== state.latest;
  const surplus = clusters.flatMap((cluster) => (cluster.holds === revision ? cluster.surplus : []));
  // A Job or a restore that was taken away would run again with the next revision that has it.
  const needed = [...new Set(surplus.flatMap(({ key, runsOnce }) => (withdrawn && runsOnce ? [] : key)))].sort();
  const same = stored?.revision === revision && (stored.withdrawn ?? false) === withdrawn ? stored : undefined;
  if (needed.length === 0) return same;
  const recorded = new Set(same?.objects);
  const missing = needed.filter((key) => !recorded.has(key));
  const isFull = recorded.size >= MOST_RECORDED && missing.length < needed.length;
  if (missing.length === 0 || isFull) return same;
  const objects = [...new Set([...needed, ...recorded])].slice(0, MOST_RECORDED);
  return { revision, objects, ...(withdrawn && { withdrawn }) };
}

function finalRevision({ phase, revision, stable }: RolloutState): string | undefined {
  if (phase === 'Complete') return revision;
  return phase === 'RollingBack' || phase === 'RolledBack' ? stable : undefined;
}
