import { expect, test } from 'vitest';
import { FAULTS } from './faults.js';
import { runChaos } from './run.js';

test('three replicas come through one fault of each kind with no violation', { timeout: 300_000 }, async () => {
  const lines: string[] = [];
  const options = { seed: 1, minutes: Infinity, faults: FAULTS.length, leaseMs: 1_500 };
  const { struck, violations, changes, writes } = await runChaos(options, (line) => lines.push(line));

  expect(violations, lines.join('\n')).toEqual([]);
  expect(new Set(struck.map(({ fault }) => fault))).toEqual(new Set(FAULTS));
  expect(Math.min(changes, writes)).toBeGreaterThan(FAULTS.length);
});
