// What a rollout remembers of earlier revisions: how each attempt ended, and which content failed.
import type { HistoryEntry, RolloutState } from '../../api/policy-state.js';
import { numberInName } from '../../model/revision/names.js';

const MAX_REJECTED_EARLIER = 100;

/** A revision's name is POLICY-NUMBER-DIGEST. */
export function digestOf(revision: string): string {
  return revision.slice(revision.lastIndexOf('-') + 1);
}

export function isRejected(state: RolloutState, revision: string): boolean {
  return rejectedIn(state).includes(digestOf(revision));
}

/** The fields that remember failed content, once this revision's is added or taken out. */
export function withRejection(
  state: RolloutState,
  revision: string,
  isFailed: boolean,
): Pick<RolloutState, 'rejected' | 'rejectedEarlier'> {
  const digest = digestOf(revision);
  const earlier = rejectedIn(state).filter((other) => other !== digest);
  const rejected = isFailed ? digest : earlier.pop();
  return { rejected, rejectedEarlier: earlier.length > 0 ? earlier.slice(-MAX_REJECTED_EARLIER) : undefined };
}

/** The last revision to complete that is older than this one, and has other content. */
export function completedBefore(history: readonly HistoryEntry[], revision: string): HistoryEntry | undefined {
  return history.findLast(
    (entry) =>
      entry.outcome === 'Complete' &&
      numberInName(entry.revision) < numberInName(revision) &&
      digestOf(entry.revision) !== digestOf(revision),
  );
}

/** A run of failed releases must not push out the stable revision, nor the one that an undo of it would pin. */
export function trimHistory({ history, stable }: RolloutState, most: number): HistoryEntry[] {
  const ofStable = history.findLast(({ revision, outcome }) => revision === stable && outcome === 'Complete');
  const previous = stable === undefined ? undefined : completedBefore(history, stable);
  return history.filter((entry, index) => index >= history.length - most || entry === ofStable || entry === previous);
}

function rejectedIn({ rejected, rejectedEarlier = [] }: RolloutState): string[] {
  return rejected === undefined ? [...rejectedEarlier] : [...rejectedEarlier, rejected];
}
