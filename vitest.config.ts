import { availableParallelism, totalmem } from 'node:os';
import { defineConfig } from 'vitest/config';
import { LongestFirst } from './test/support/sequencer.js';

const UNIT = 'test/**/*.unit.test.ts';
const CHAOS = 'test/chaos/chaos.test.ts';
const BYTES_PER_WORKER = 2.5 * 2 ** 30;

// Tests of servers spend about half their time waiting, so it takes more workers than cores to keep the cores busy.
const integrationWorkers = Math.max(
  2,
  Math.min(8, 2 * availableParallelism(), Math.floor(totalmem() / BYTES_PER_WORKER)),
);

// A worker keeps its modules from one file to the next, and with them its compiled code and its shared servers.
const shared = { isolate: false, setupFiles: ['test/support/each-file.ts'], testTimeout: 120_000 };

export default defineConfig({
  test: {
    sequence: { sequencer: LongestFirst },
    projects: [
      {
        test: {
          ...shared,
          name: 'unit',
          include: [UNIT],
          unstubEnvs: true,
          maxWorkers: 2,
          sequence: { groupOrder: 1 },
        },
      },
      {
        test: {
          ...shared,
          name: 'integration',
          include: ['test/**/*.test.ts'],
          exclude: [UNIT, CHAOS],
          globalSetup: ['test/support/global-setup.ts'],
          hookTimeout: 240_000,
          maxWorkers: integrationWorkers,
          sequence: { groupOrder: 2 },
          // The servers are Go programs, and collect their garbage less often with this.
          env: { GOGC: '300' },
        },
      },
      // It runs alone. Its leases are short, and its proxies share a process with the changes that it makes, so beside
      // other tests they can be too slow for any replica to reach Redis.
      { test: { ...shared, name: 'chaos', include: [CHAOS], sequence: { groupOrder: 3 }, env: { GOGC: '300' } } },
    ],
  },
});
