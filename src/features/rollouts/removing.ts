import type { Removing, RolloutState } from '../../api/policy-state.js';
import { finalRevision } from '../../model/rollout/state.js';
import type { ObservedCluster } from './fleet.js';

// Keeps the PolicyState small. The rest are recorded once these have gone.
const MOST_RECORDED = 1_000;

type Holder = Pick<ObservedCluster, 'holds' | 'surplus'>;

/**
 * What may leave the clusters: once a rollout has completed or turned back, whatever its last revision lacks. It gives
 * `stored` itself if that will do. The record outlasts the removals, since a direct member deletes its copy only
 * afterwards, and must then still find that the policy does not want it.
 */
export function decideRemoving(
  state: RolloutState,
  clusters: readonly Holder[],
  stored: Removing | undefined,
): Removing | undefined {
  const revision = finalRevision(state);
  if (revision === undefined || state.latest === undefined) return withSpared(state, clusters, stored);
  // The rollback of an undo returns to the hub's content, but it is still Bindery that takes objects away.
  const withdrawn = state.phase !== 'Complete' || revision !== state.latest;
  const last = withdrawn ? withSpared(state, clusters, stored) : stored;
  const ofRevision = last?.revision === revision ? last : undefined;
  const earlier = withdrawn && ofRevision ? withoutDone(ofRevision) : ofRevision;
  const spared = new Set(withdrawn ? earlier?.spared : []);
  // There may be more to spare than the record could hold.
  if (spared.size >= MOST_RECORDED) return earlier;
  // A Job or a restore that was taken away would run again with the next revision that has it.
  const needed = keysOf(
    surplusOf(clusters, revision).filter(({ key, runsOnce }) => !(withdrawn && runsOnce) && !spared.has(key)),
  );
  const same = (earlier?.withdrawn ?? false) === withdrawn ? earlier : undefined;
  if (needed.length === 0) return withdrawn ? earlier : same;
  const recorded = new Set(same?.objects);
  const missing = needed.filter((key) => !recorded.has(key));
  const isFull = recorded.size >= MOST_RECORDED && missing.length < needed.length;
  if (missing.length === 0 || isFull) return same;
  const objects = [...new Set([...needed, ...recorded])].slice(0, MOST_RECORDED);
  return { revision, objects, ...(withdrawn && { withdrawn }), ...(spared.size > 0 && { spared: [...spared] }) };
}

/**
 * Notes, as the next rollout begins, what the stable revision dropped and the clusters still have. A user who restores
 * such objects on the hub means to keep them, and a rollback would otherwise take them for the failed release's own.
 */
function withSpared(
  { stable, rebuilt }: RolloutState,
  clusters: readonly Holder[],
  stored: Removing | undefined,
): Removing | undefined {
  const record = stored ?? (rebuilt && stable !== undefined ? { revision: stable, objects: [] } : undefined);
  if (record === undefined || record.revision !== stable || record.withdrawn || record.spared) return record;
  const unseen = clusters.every(({ holds }) => holds === stable) ? [] : record.objects.map((key) => ({ key }));
  return { ...record, spared: keysOf([...surplusOf(clusters, stable), ...unseen]).slice(0, MOST_RECORDED) };
}

/** The release that is taken back may have brought back what the user once deleted, and that must not go as theirs. */
function withoutDone(record: Removing): Removing {
  if (record.withdrawn) return record;
  const spared = new Set(record.spared);
  const objects = record.objects.filter((key) => spared.has(key));
  return objects.length === record.objects.length ? record : { ...record, objects };
}

function surplusOf(clusters: readonly Holder[], revision: string): Holder['surplus'] {
  return clusters.flatMap(({ holds, surplus }) => (holds === revision ? surplus : []));
}

function keysOf(objects: readonly { readonly key: string }[]): string[] {
  return [...new Set(objects.map(({ key }) => key))].sort();
}
