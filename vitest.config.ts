import { defineConfig } from 'vitest/config';

const UNIT = 'test/**/*.unit.test.ts';

export default defineConfig({
  test: {
    // Most files start real servers, which need the other cores and can be slow to get them.
    maxWorkers: 2,
    projects: [
      // These files share their workers and modules, since loading takes longer than their tests do.
      { test: { name: 'unit', include: [UNIT], isolate: false, unstubEnvs: true, testTimeout: 60_000 } },
      {
        test: {
          name: 'integration',
          include: ['test/**/*.test.ts'],
          exclude: [UNIT],
          globalSetup: ['test/support/global-setup.ts'],
          testTimeout: 120_000,
          hookTimeout: 240_000,
        },
      },
    ],
  },
});
