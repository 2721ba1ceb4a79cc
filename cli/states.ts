import type { ClusterProgress } from '../src/tools/query/progress.js';
import type { Colour } from './output.js';

/** How each state of a cluster is shown. The lowest rank needs attention most. */
export const STATES: Record<ClusterProgress['state'], { words: string; colour: Colour; rank: number }> = {
  failing: { words: 'failing', colour: 'red', rank: 0 },
  unreachable: { words: 'unreachable', colour: 'red', rank: 1 },
  unknown: { words: 'not known', colour: 'yellow', rank: 2 },
  pending: { words: 'pending', colour: 'yellow', rank: 3 },
  upToDate: { words: 'up to date', colour: 'green', rank: 4 },
};
