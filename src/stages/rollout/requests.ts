// Whether an undo or a retry can be granted. The commands ask before they store a request, and the decision asks again.
import type { RolloutState } from '../../api/policy-state.js';
import { quote } from '../../util/text.js';
import { completedBefore, isRejected } from './history.js';

export const REVISION_LOST = 'RevisionLost';

/** The revision that an undo pins: `to`, or else the previous one that completed. */
export function undoTarget(state: RolloutState, to?: string): { revision: string } | { problem: string } {
  const revision = to ?? previousOf(state);
  if (revision === undefined) return { problem: 'No earlier revision has completed, so there is none to go back to.' };
  const isKnown = [state.stable, state.latest, ...state.history.map((entry) => entry.revision)].includes(revision);
  if (!isKnown) return { problem: `Revision ${quote(revision)} is not in the history; see bindery rollout history.` };
  if (revision === state.revision) return { problem: `Revision ${revision} is the present one already.` };
  if (isRejected(state, revision)) {
    return { problem: `The content of revision ${revision} has failed. To try it again, apply it and then retry.` };
  }
  return { revision };
}

export function overtakenUndo(edit: string): string {
  return `An edit on the hub has only now become revision ${edit}. To go back from that one, run the undo again.`;
}

/** `seen` is the revision whose failure the user means. */
export function whyNoRetry(state: RolloutState, seen?: string): string | undefined {
  const { phase, reason, revision } = state;
  if (seen !== undefined && seen !== revision) return `Revision ${quote(seen)} is no longer the one being rolled out.`;
  if (reason === REVISION_LOST) return state.message;
  if (phase === 'Halted' || phase === 'RollingBack' || phase === 'RolledBack') return undefined;
  return `The rollout is ${phase}, so there is nothing to retry.`;
}

function previousOf({ revision, stable, pinned, history }: RolloutState): string | undefined {
  if (revision === undefined) return undefined;
  return revision !== stable && !pinned ? stable : completedBefore(history, revision)?.revision;
}
