export interface Row {
  what: string;
  measured: string;
  baseline?: string;
  ratio?: string;
  target: string;
  met: boolean;
}

function percentile(samples: number[], fraction: number): number {
  const sorted = samples.toSorted((a, b) => a - b);
  const position = (sorted.length - 1) * fraction;
  const [below, above] = [sorted[Math.floor(position)]!, sorted[Math.ceil(position)]!];
  return below + (above - below) * (position % 1);
}

function summary(samples: number[]): string {
  const [low, median, high] = [0.1, 0.5, 0.9].map((fraction) => percentile(samples, fraction).toFixed(1));
  return `${median} ms (${low}–${high})`;
}

export function ratioRow(what: string, measured: number[], baseline: number[], test: '≤' | '<', limit: number): Row {
  const ratio = percentile(measured, 0.5) / percentile(baseline, 0.5);
  return {
    what,
    measured: summary(measured),
    baseline: summary(baseline),
    ratio: `${ratio.toFixed(2)}x`,
    target: `${test} ${limit}x`,
    met: test === '≤' ? ratio <= limit : ratio < limit,
  };
}

/** The slowest sample must meet the limit. */
export function deadlineRow(what: string, samples: number[], limitMs: number): Row {
  const [median, most] = [percentile(samples, 0.5), Math.max(...samples)];
  const measured = `median ${median.toFixed(0)} ms, most ${most.toFixed(0)} ms, of ${samples.length}`;
  return { what, measured, target: `≤ ${limitMs} ms`, met: most <= limitMs };
}

/** In Markdown, to be pasted into the docs. */
export function printTable(rows: Row[]) {
  const head = ['Scenario', 'Measured', 'Baseline', 'Ratio', 'Target', 'Result'];
  const body = rows.map(({ what, measured, baseline = '', ratio = '', target, met }) => {
    return [what, measured, baseline, ratio, target, met ? 'met' : 'MISSED'];
  });
  const widths = head.map((_, column) => Math.max(...[head, ...body].map((cells) => cells[column]!.length)));
  for (const cells of [head, widths.map((width) => '-'.repeat(width)), ...body]) {
    console.log(`| ${cells.map((cell, column) => cell.padEnd(widths[column]!)).join(' | ')} |`);
  }
}
