import { expect, test } from 'vitest';
import { FAULTS } from './faults.js';
import { runChaos } from './run.js';

test('three replicas come through one of each quick fault with no violation', { timeout: 300_000 }, async () => {
  const lines: string[] = [];
  // This seed puts the slow one last.
  const quick = FAULTS.filter(({ name }) => name !== 'API server restart');
  const options = { seed: 1, minutes: Infinity, faults: quick.length, leaseMs: 1_500 };
  const { struck, violations, changes, writes } = await runChaos(options, (line) => lines.push(line));

  expect(violations, lines.join('\n')).toEqual([]);
  expect(new Set(struck.map(({ fault }) => fault))).toEqual(new Set(quick));
  expect(Math.min(changes, writes)).toBeGreaterThan(quick.length);
});
