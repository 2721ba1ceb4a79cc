import type { HealthState } from '../src/model/health/verdict.js';
import type { ClusterHealth } from '../src/tools/query/health.js';
import type { ClusterProgress, Progress } from '../src/tools/query/policy-progress.js';
import type { Colour } from './output.js';

/** How a state is shown. The lowest rank needs attention most. */
export interface Look {
  readonly words: string;
  readonly colour: Colour;
  readonly rank: number;
}

/** One cluster, for people. Its words are about delivery alone, and its colour and rank about health too. */
export interface ShownCluster extends Look, Required<ClusterProgress> {
  /** Its health, where that adds something to its state. */
  readonly health: string | undefined;
}

export const STATES: Record<ClusterProgress['state'], Look> = {
  failing: { words: 'failing', colour: 'red', rank: 0 },
  unreachable: { words: 'unreachable', colour: 'red', rank: 1 },
  unknown: { words: 'not known', colour: 'yellow', rank: 2 },
  pending: { words: 'pending', colour: 'yellow', rank: 3 },
  upToDate: { words: 'up to date', colour: 'green', rank: 4 },
};
const HEALTH: Record<Exclude<HealthState, 'Healthy'>, Look> = {
  Failed: { words: 'FAILED', colour: 'red', rank: 0.5 },
  Unknown: { words: 'health unknown', colour: 'yellow', rank: 3.2 },
  Progressing: { words: 'progressing', colour: 'yellow', rank: 3.3 },
};

export function shownClusters({ clusters, health }: Progress): ShownCluster[] {
  const healthOn = new Map(health?.clusters.map((each) => [each.name, each]));
  return clusters.map(({ name, state, outstanding, remarks = [] }) => {
    const shown = { ...STATES[state], name, state, health: undefined, outstanding, remarks };
    const own = healthOn.get(name);
    // Of a cluster that is not up to date, only a failure is news.
    if (own === undefined || own.state === 'Healthy' || (state !== 'upToDate' && own.state !== 'Failed')) return shown;
    const { words, colour, rank } = HEALTH[own.state];
    return { ...shown, health: `${words}: ${describeWorst(own)}`, colour, rank: Math.min(rank, shown.rank) };
  });
}

function describeWorst({ objects: [worst], unhealthy }: ClusterHealth): string {
  const more = unhealthy > 1 ? ` (and ${unhealthy - 1} more not healthy)` : '';
  return `${worst?.object}: ${worst?.message}${more}`;
}
