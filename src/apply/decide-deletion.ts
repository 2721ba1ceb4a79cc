import { REMOVING } from '../api/marks.js';
import type { KubeObject } from '../api/object.js';
import { isContainer, show, type Named } from '../model/object-id.js';
import { someOf } from '../util/text.js';
import type { Discard } from './action.js';

const LONGEST_WAIT_MS = 3_600_000;

export interface DeletionFacts {
  readonly action: Discard;
  readonly live: KubeObject;
  /** From `ApplyRules`. */
  readonly reasonToLeave: string | undefined;
  /** Consistent reads of the hub, begun after the last attempt, show that the object is still unwanted. */
  readonly confirmed: boolean;
  /** The removal mark that the object had before those reads. */
  readonly markBefore: string | undefined;
  /** What deleting a Namespace or a CRD would take with it. `pending` objects are still the applier's concern. */
  readonly contents: 'unlisted' | readonly { readonly object: Named; readonly pending: boolean }[];
}

export type DeletionDecision =
  | { readonly action: 'mark' | 'listContents' | 'delete' | 'awaitDeletion' }
  /** `mark` is the one that the object must still have afterwards, if it is to be deleted. */
  | { readonly action: 'confirm'; readonly mark?: string }
  | { readonly action: 'leave' | 'hold'; readonly why: string };

/**
 * An object is marked, then its removal is confirmed, and then it is deleted if the mark still stands. Another replica
 * may come to want the object just after the confirmation has read the hub. That replica takes the mark off, so this
 * one either sees that the mark has changed, or sends a delete that fails on the object's version.
 */
export function decideDeletion(facts: DeletionFacts): DeletionDecision {
  const { action, live, reasonToLeave, confirmed, markBefore, contents } = facts;
  if (live.metadata.deletionTimestamp !== undefined) return { action: 'awaitDeletion' };
  const why = action.orphan ? 'it is to be kept' : reasonToLeave;
  if (why !== undefined) return confirmed ? { action: 'leave', why } : { action: 'confirm' };
  const mark = live.metadata.annotations?.[REMOVING];
  if (mark === undefined) return { action: 'mark' };
  if (!confirmed || mark !== markBefore) return { action: 'confirm', mark };
  if (contents === 'unlisted') return { action: isContainer(action.object) ? 'listContents' : 'delete' };
  if (contents.length === 0) return { action: 'delete' };
  const pending = contents.filter((content) => content.pending);
  const names = someOf((pending.length > 0 ? pending : contents).map(({ object }) => show(object)));
  return pending.length > 0
    ? { action: 'hold', why: `it still holds ${names}` }
    : { action: 'leave', why: `it holds ${names}, which Bindery may not delete` };
}

/** For an object that is being deleted. Without `delayMs`, only its watch ends the wait. */
export function decideFinalizers(
  { action, live }: Pick<DeletionFacts, 'action' | 'live'>,
  timeoutMs: number | undefined,
  now: number,
): { readonly action: 'wait'; readonly delayMs?: number } | { readonly action: 'removeFinalizers' } {
  const { deletionTimestamp = '', finalizers } = live.metadata;
  if (action.orphan || !finalizers?.length || timeoutMs === undefined) return { action: 'wait' };
  const delayMs = Math.min(Date.parse(deletionTimestamp) + timeoutMs - now, LONGEST_WAIT_MS);
  return delayMs > 0 ? { action: 'wait', delayMs } : { action: 'removeFinalizers' };
}
