import { markOf } from '../../model/work/names.js';
import { compare } from '../../util/collections.js';

/** One of the policies that want an object on a cluster. */
export interface Contender {
  readonly name: string;
  readonly priority: number;
  /** It names a RolloutStrategy. */
  readonly isStaged?: boolean;
  /** None of its rules applies to the object there. */
  readonly isPlain: boolean;
}

/** A copy of the object in some contender's work. */
export interface Copy {
  readonly binding: string;
  /** Its `patchedBy`, if that is known. */
  readonly by: string | undefined;
}

export type Precedence = 'staged' | 'priority' | 'delivering' | 'name';

/**
 * Whose rendering goes into every work that holds the object. Each replica decides this for itself, from the same
 * stored facts. The winner's mark spreads to the other works and no other mark does, so their answers come to agree and
 * then stay. `copiesOf` may start a list, so it is asked only if the answer matters.
 */
export function chooseWinner<T extends Contender>(
  contenders: readonly [T, ...T[]],
  copiesOf: (tied: readonly T[]) => readonly Copy[] | 'unknown',
): { readonly winner: T; readonly why: (loser: T) => Precedence } | 'unknown' {
  const hasStaged = contenders.some(({ isStaged }) => isStaged);
  const eligible = contenders.filter(({ isStaged }) => isStaged || !hasStaged);
  const highest = Math.max(...eligible.map(({ priority }) => priority));
  const tied = eligible.filter(({ priority }) => priority === highest).sort((a, b) => compare(a.name, b.name));
  const copies = tied.length > 1 ? copiesOf(tied) : [];
  if (copies === 'unknown') return copies;
  const hasPlain = tied.some(({ isPlain }) => isPlain);
  // A copy that no rule has changed is a plain policy's or, failing that, from its own policy's rules.
  const isDelivering = ({ name, isPlain }: T): boolean =>
    copies.some(({ binding, by }) => (by === '' ? (hasPlain ? isPlain : binding === name) : by === markOf(name)));
  const winner = tied.find(isDelivering) ?? tied[0] ?? contenders[0];
  const why = (loser: T): Precedence => {
    if (!eligible.includes(loser)) return 'staged';
    return loser.priority < highest ? 'priority' : isDelivering(winner) ? 'delivering' : 'name';
  };
  return { winner, why };
}
