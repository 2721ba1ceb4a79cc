import type { Run } from './usage.js';

export interface Row {
  what: string;
  measured: string;
  baseline?: string;
  ratio?: string;
  /** None for a figure that is only reported. */
  target?: string;
  /** Undefined if there is no target, or if the peer that it names was not given. */
  met?: boolean;
  /** The two medians, for the plot. */
  bars?: { ours: number; theirs: number; unit: string };
}

/** What one contender spent on one piece of work, in each of its runs. */
export interface Cost {
  what: string;
  who: string;
  runs: Run[];
}

export type Finding = Row | Cost;
export const isCost = (finding: Finding): finding is Cost => 'runs' in finding;

export function percentile(samples: number[], fraction: number): number {
  const sorted = samples.toSorted((a, b) => a - b);
  const position = (sorted.length - 1) * fraction;
  const [below, above] = [sorted[Math.floor(position)]!, sorted[Math.ceil(position)]!];
  return below + (above - below) * (position % 1);
}

export const median = (samples: number[]) => percentile(samples, 0.5);

export const figure = (value: number) =>
  value.toLocaleString('en', { maximumFractionDigits: value < 100 && !Number.isInteger(value) ? 1 : 0 });

/** The median, the spread and the count. Of 20 or more samples the spread leaves out the tenth at each end. */
export function summary(samples: number[], unit = 'ms'): string {
  const tail = samples.length >= 20 ? 0.1 : 0;
  const spread =
    samples.length > 1 ? `${figure(percentile(samples, tail))}–${figure(percentile(samples, 1 - tail))}, ` : '';
  return `${figure(median(samples))} ${unit} (${spread}n=${samples.length})`;
}

const TESTS = {
  '≤': (ratio: number, limit: number) => ratio <= limit,
  '<': (ratio: number, limit: number) => ratio < limit,
  '≥': (ratio: number, limit: number) => ratio >= limit,
};

/** Compares medians. `baseline` is undefined if it is a peer's that was not run. */
export function ratioRow(
  what: string,
  measured: number[],
  baseline: number[] | undefined,
  test?: keyof typeof TESTS,
  limit = 1,
  unit = 'ms',
): Row {
  const row = { what, measured: summary(measured, unit), target: test && `${test} ${limit}x` };
  if (baseline === undefined) return row;
  const bars = { ours: median(measured), theirs: median(baseline), unit };
  const ratio = bars.ours / bars.theirs;
  const met = test && TESTS[test](ratio, limit);
  return {
    ...row,
    baseline: summary(baseline, unit),
    ratio: `${ratio < 0.1 ? ratio.toPrecision(2) : ratio.toFixed(2)}x`,
    met,
    bars,
  };
}

/** Bindery must be `least` times as fast as the peer. */
export function speedUpRow(what: string, measured: number[], peer: number[] | undefined, least?: number): Row {
  const row = { ...ratioRow(what, measured, peer), target: least === undefined ? undefined : `≥ ${least}x faster` };
  if (peer === undefined) return row;
  const speedUp = median(peer) / median(measured);
  return {
    ...row,
    ratio: speedUp < 2 ? `${speedUp.toFixed(2)}x as fast` : `${figure(speedUp)}x faster`,
    met: least === undefined ? undefined : speedUp >= least,
  };
}

/** The slowest sample must meet the limit. */
export function deadlineRow(what: string, samples: number[], limitMs: number): Row {
  const most = Math.max(...samples);
  const measured = `median ${median(samples).toFixed(0)} ms, most ${most.toFixed(0)} ms, of ${samples.length}`;
  return { what, measured, target: `≤ ${limitMs} ms`, met: most <= limitMs };
}

export function zeroRow(what: string, count: number): Row {
  return { what, measured: String(count), target: '0', met: count === 0 };
}

/** In Markdown, to be pasted into the docs. */
export function tablesOf(findings: Finding[]): string {
  const rows = findings.flatMap((finding) => {
    if (isCost(finding)) return [];
    const { what, measured, baseline = '', ratio = '', target = '', met } = finding;
    return [
      [what, measured, baseline, ratio, target, met === undefined ? target && 'not run' : met ? 'met' : 'MISSED'],
    ];
  });
  const costs = findings.filter(isCost).map(({ what, who, runs }) => {
    const of = (field: keyof Run) => runs.map((run) => run[field]);
    const peak = `${figure(Math.round(Math.max(...of('peakMib'))))} MiB`;
    return [what, who, figure(median(of('requests'))), summary(of('cpuMs')), peak];
  });
  return [
    table(['Scenario', 'Measured', 'Baseline', 'Ratio', 'Target', 'Result'], rows),
    table(['Work', 'By', 'API requests', 'CPU', 'Peak memory'], costs),
  ]
    .filter(Boolean)
    .join('\n\n');
}

function table(head: string[], body: string[][]): string {
  if (body.length === 0) return '';
  return [head, head.map(() => '---'), ...body].map((cells) => `| ${cells.join(' | ')} |`).join('\n');
}
