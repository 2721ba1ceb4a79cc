/**
 * Only `yes` adds and only `no` removes.
 * `unknown` lacks a fact, and may yet turn out to be yes. `broken` stays undecided until a user mends something.
 */
export type Verdict = 'no' | 'broken' | 'unknown' | 'yes';

const RANK: Record<Verdict, number> = { no: 0, broken: 1, unknown: 2, yes: 3 };

export function both(a: Verdict, b: Verdict): Verdict {
  return RANK[a] <= RANK[b] ? a : b;
}

export function either(a: Verdict, b: Verdict): Verdict {
  return RANK[a] >= RANK[b] ? a : b;
}

export function opposite(verdict: Verdict): Verdict {
  return verdict === 'yes' ? 'no' : verdict === 'no' ? 'yes' : verdict;
}
