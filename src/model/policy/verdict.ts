/**
 * Whether a policy selects an object or a cluster. Only `yes` delivers and only `no` removes. A boolean would turn
 * every failure to find out into a deletion, so there are two more answers, and both leave the members as they are:
 * - `unknown`: a fact is missing, as when a cache has not synced. It is settled without anyone's help.
 * - `broken`: the input is faulty, as with an invalid selector or a misspelt resource. It lasts until that is mended.
 */
export type Verdict = 'no' | 'broken' | 'unknown' | 'yes';

const RANK: Record<Verdict, number> = { no: 0, broken: 1, unknown: 2, yes: 3 };

/** Logical AND. A definite `no` outweighs an undecided verdict. */
export function both(a: Verdict, b: Verdict): Verdict {
  return RANK[a] <= RANK[b] ? a : b;
}

/** Logical OR. A definite `yes` outweighs an undecided verdict. */
export function either(a: Verdict, b: Verdict): Verdict {
  return RANK[a] >= RANK[b] ? a : b;
}

export function opposite(verdict: Verdict): Verdict {
  return verdict === 'yes' ? 'no' : verdict === 'no' ? 'yes' : verdict;
}
