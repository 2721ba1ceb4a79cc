const DECIMAL = /^\d+$/;

/** Negative when a is older than b, 0 when equal, and NaN when they have no order. */
export function compareRevisions(a: string, b: string): number {
  if (a === b) return 0;
  if (!DECIMAL.test(a) || !DECIMAL.test(b)) return NaN;
  const width = Math.max(a.length, b.length);
  const [left, right] = [a.padStart(width, '0'), b.padStart(width, '0')];
  return left < right ? -1 : Number(left > right);
}
