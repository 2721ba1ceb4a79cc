import type { ClusterProgress, HistoryEntry, RolloutState } from '../../api/policy-state.js';
import { numberInName } from '../../model/revision/names.js';

/** What one work says of the decision that it was written for. */
export interface WorkMark {
  readonly cluster: string;
  readonly decision: number;
  readonly revision: string;
  readonly stable?: string | undefined;
}

/** A state in place of a lost one. Every cluster's target is what it has, and nothing moves until the user resumes. */
export function rebuildRollout(
  marks: readonly WorkMark[],
  destinations: readonly string[],
  now: number,
): { state: RolloutState; decision: number } {
  // What waits for its removal from a cluster that has left may be of any age, and says nothing of the fleet.
  const selected = new Set(destinations);
  const oldestFirst = marks
    .filter(({ cluster }) => selected.has(cluster))
    .sort((a, b) => a.decision - b.decision || numberInName(a.revision) - numberInName(b.revision));
  const clusters: Record<string, ClusterProgress> = Object.fromEntries(
    oldestFirst.map(({ cluster, revision, decision }) => [cluster, { revision, decision }]),
  );
  const newest = oldestFirst.at(-1);
  // Works are not written again when their revision becomes the stable one. So one that no cluster has any more may
  // be long outdated, and a rollback to it would take the whole fleet back in time.
  const stable = Object.values(clusters).find(({ revision }) => revision === newest?.stable)?.revision;
  const startedAt = new Date(now).toISOString();
  const history: HistoryEntry[] = [];
  if (stable !== undefined) history.push({ revision: stable, startedAt, endedAt: startedAt, outcome: 'Complete' });
  if (newest) history.push({ revision: newest.revision, startedAt, outcome: 'Progressing' });
  const state: RolloutState = {
    ...(newest && { revision: newest.revision }),
    ...(stable !== undefined && { stable }),
    phase: 'Paused',
    reason: 'StateRebuilt',
    message: 'The PolicyState was lost, and is rebuilt from what the clusters hold.',
    paused: true,
    rebuilt: true,
    passedStages: [],
    clusters,
    history,
  };
  return { state, decision: marks.reduce((most, { decision }) => Math.max(most, decision), 0) + 1 };
}
