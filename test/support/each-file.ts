import tls from 'node:tls';
import { afterAll, vi } from 'vitest';

// Tests open thousands of connections, and the curve that some systems prefer costs three times as much for each.
tls.DEFAULT_ECDH_CURVE = 'X25519:prime256v1';

// A worker runs one file after another in the same process.
afterAll(() => {
  vi.unstubAllEnvs();
  vi.useRealTimers();
  vi.restoreAllMocks();
});
