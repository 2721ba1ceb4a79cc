import { afterAll, vi } from 'vitest';

// A worker runs one file after another in the same process.
afterAll(() => {
  vi.unstubAllEnvs();
  vi.useRealTimers();
  vi.restoreAllMocks();
});
