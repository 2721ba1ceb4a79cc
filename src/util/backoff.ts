/** The delay after the given number of failures in a row, from 1: half to all of a ceiling that doubles each time. */
export function backoffMs(failures: number, { baseMs = 100, maxMs = 30_000 } = {}): number {
  const ceilingMs = Math.min(baseMs * 2 ** Math.max(failures - 1, 0), maxMs);
  return Math.round(ceilingMs * (0.5 + Math.random() / 2));
}
