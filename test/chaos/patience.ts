import * as support from '../support/eventually.js';

/** Long enough that a machine which is busy with other programs is not taken for a product that has stalled. */
export const PATIENCE_MS = 180_000;

export const eventually: typeof support.eventually = (check, timeoutMs = PATIENCE_MS) =>
  support.eventually(check, timeoutMs);

export const until: typeof support.until = (read, timeoutMs = PATIENCE_MS) => support.until(read, timeoutMs);
