import type { RolloutProgress } from '../../src/tools/query/rollout/progress.js';
import type { ClusterReport, StageReport } from '../../src/tools/query/rollout/report.js';
import { obtain } from '../../src/util/collections.js';
import { formatDuration } from '../../src/util/duration.js';
import { someOf } from '../../src/util/text.js';
import { oneLine } from '../one-line.js';
import { paint, paintedTable, type Colour } from '../output.js';

const BAR_WIDTH = 20;

const STAGE_STATES: Record<StageReport['state'], { readonly words: string; readonly colour: Colour }> = {
  Pending: { words: 'not started', colour: 'dim' },
  AwaitingApproval: { words: 'waits for approval', colour: 'yellow' },
  Active: { words: 'under way', colour: 'yellow' },
  Failed: { words: 'failed', colour: 'red' },
  RolledBack: { words: 'rolled back', colour: 'yellow' },
  Passed: { words: 'passed', colour: 'green' },
};

// A selector with a typo must not look like a canary that has passed.
const EMPTY_STAGE = { words: 'matches no cluster', colour: 'yellow' } as const;

/** A rollout for people: where it stands, a bar for each stage, and what the clusters hold. */
export function drawRollout(rollout: RolloutProgress): string[] {
  const { policy, strategy, phase, message, revision, stable, stages, done, stopped, outstanding } = rollout;
  const facts = [
    strategy ? `RolloutStrategy ${strategy}` : 'no RolloutStrategy',
    stable && stable !== revision && `stable ${stable}`,
  ].filter(Boolean);
  const head = [
    paint('bold', oneLine(`Policy ${policy}: ${revision ?? 'no revision yet'} (${facts.join(', ')})`)),
    paint(done ? 'green' : stopped ? 'red' : 'yellow', oneLine(`${phase}: ${message}`)),
    ...outstanding.map((line) => paint('yellow', oneLine(line))),
  ];
  if (stages.length === 0) return head;
  const bars = stages.map((stage) => {
    const { words, colour } = stage.clusters.length > 0 ? STAGE_STATES[stage.state] : EMPTY_STAGE;
    const tally = `${stage.passed}/${stage.clusters.length}`;
    return { colour, cells: [stage.name, barOf(stage, revision), tally, words, gatesOf(stage)] };
  });
  const clusters = stages.flatMap((stage) => clusterRows(stage, revision));
  return [
    ...head,
    '',
    ...paintedTable(['STAGE', 'PROGRESS', 'PASSED', 'STATE', 'GATES'], bars),
    ...(clusters.length > 0 ? ['', ...paintedTable(['STAGE', 'CLUSTERS', 'HOLDS', 'HEALTH', 'DETAIL'], clusters)] : []),
  ];
}

/** `#` has passed, `x` has failed, `>` holds the revision and has yet to pass, and `.` is the rest. */
function barOf({ clusters }: StageReport, revision: string | undefined): string {
  const signOf = ({ outcome, holds }: ClusterReport): string =>
    outcome === 'Passed' ? '#' : outcome === 'Failed' ? 'x' : holds !== undefined && holds === revision ? '>' : '.';
  const signs = clusters.map(signOf).sort((a, b) => '#x>.'.indexOf(a) - '#x>.'.indexOf(b));
  // Each place shows the last cluster that it stands for, so the bar is full only when all have passed.
  const signAt = (place: number): string => signs[Math.ceil(((place + 1) * signs.length) / BAR_WIDTH) - 1] ?? '.';
  return `[${Array.from({ length: BAR_WIDTH }, (_, place) => signAt(place)).join('')}]`;
}

export function gatesOf({ approval, soakMs }: Pick<StageReport, 'approval' | 'soakMs'>): string {
  const soak = soakMs < 1_000 ? `${soakMs}ms` : formatDuration(soakMs);
  return [approval && 'approval', soakMs > 0 && `soak ${soak}`].filter(Boolean).join(', ');
}

/** Clusters that stand alike share a row. */
function clusterRows(stage: StageReport, revision: string | undefined): { colour: Colour; cells: string[] }[] {
  const groups = new Map<string, { first: ClusterReport; detail: string; names: string[] }>();
  for (const cluster of stage.clusters) {
    const { name, holds, health, message, outcome, waitsFor } = cluster;
    const detail = [outcome?.toLowerCase(), waitsFor && `waits for ${waitsFor}`, message].filter(Boolean).join('; ');
    obtain(groups, `${holds} ${health} ${detail}`, () => ({ first: cluster, detail, names: [] })).names.push(name);
  }
  return [...groups.values()].map(({ first: { holds, health, outcome }, detail, names }) => {
    const isWell = health === 'Healthy' && outcome === 'Passed' && holds === revision;
    const colour = isWell ? 'green' : health === 'Failed' || outcome === 'Failed' ? 'red' : 'yellow';
    return { colour, cells: [stage.name, someOf(names), holds ?? '-', health, detail] };
  });
}
