import { byId, fill, h } from './dom.js';
import type { RolloutDetail, RolloutStage } from './wire.js';
import { clock, count, fact, figure, shownState, type ShownState } from './words.js';

const MOST_CLUSTERS = 6;

type Cluster = RolloutStage['clusters'][number];

const PHASES: Record<RolloutDetail['phase'], readonly [words: string, mark: ShownState]> = {
  Pending: ['Starting', 'pending'],
  Frozen: ['Frozen', 'failing'],
  Progressing: ['Progressing', 'progressing'],
  Paused: ['Paused', 'pending'],
  Halted: ['Halted', 'failing'],
  RollingBack: ['Rolling back', 'failing'],
  RolledBack: ['Rolled back', 'failing'],
  Complete: ['Complete', 'upToDate'],
};

const STAGE_STATES: Record<RolloutStage['state'], string> = {
  Pending: 'Not started',
  AwaitingApproval: 'Waits for approval',
  Active: 'Under way',
  Failed: 'Failed',
  RolledBack: 'Rolled back',
  Passed: 'Passed',
};

/** A policy's rollout: its phase, and then each stage with the clusters that need a look most. */
export function showRollout(rollout: RolloutDetail | undefined): void {
  byId('rollout-section').hidden = rollout === undefined;
  if (rollout === undefined) return;
  const { strategy, phase, message, revision, stable, stages } = rollout;
  const [words, mark] = PHASES[phase];
  const origin = `RolloutStrategy ${strategy}${stable && stable !== revision ? ` · stable: ${stable}` : ''}`;
  fill(byId('rollout'), fact(mark, revision ?? 'No revision yet', words, message, origin));
  fill(byId('rollout-stages'), ...stages.map((stage) => stageItem(stage, revision)));
}

function stageItem({ name, state, passed, clusters }: RolloutStage, revision: string | undefined): HTMLElement {
  const tally = `${figure(passed)} of ${count(clusters.length, 'cluster')}`;
  const bar = { value: `${passed}`, max: `${clusters.length}`, 'aria-label': `Clusters of ${name} that have passed` };
  const shown = clusters.toSorted((a, b) => rankOf(a, revision) - rankOf(b, revision)).slice(0, MOST_CLUSTERS);
  const rest = clusters.length - shown.length;
  return h(
    'li',
    {},
    h(
      'h3',
      {},
      h('b', {}, name),
      h('span', { class: 'aside' }, clusters.length > 0 ? `${STAGE_STATES[state]} · ${tally}` : 'Matches no cluster'),
    ),
    clusters.length > 0 && h('progress', bar),
    h(
      'ul',
      { class: 'facts' },
      ...shown.map((cluster) => clusterItem(cluster, revision)),
      rest > 0 && h('li', { class: 'none' }, `and ${count(rest, 'more cluster')}`),
    ),
  );
}

/** Failures come first, and then the clusters that have the revision and have yet to pass. */
function rankOf({ holds, health, outcome }: Cluster, revision: string | undefined): number {
  if (outcome === 'Failed' || health === 'Failed') return 0;
  if (outcome === 'Passed') return 3;
  return holds === revision ? 1 : 2;
}

function clusterItem(cluster: Cluster, revision: string | undefined): HTMLElement {
  const { name, holds, health, message, outcome, soakEndsAt, waitsFor } = cluster;
  const hasIt = holds !== undefined && holds === revision;
  const state = shownState(hasIt && outcome === 'Passed' ? 'upToDate' : 'pending', health);
  const awaited = soakEndsAt ? `its soak, which ends at ${clock(new Date(soakEndsAt))}` : waitsFor;
  const details = [awaited && `It waits for ${awaited}.`, message];
  return fact(outcome === 'Failed' ? 'unhealthy' : state, name, holds ?? 'No whole revision', ...details);
}
