// An undo takes away what later revisions added. A work records which of its objects the cluster had all along.
import type { ObjectRef } from '../../api/identity.js';
import { INHERITED } from '../../api/marks.js';
import type { Labels } from '../../api/object.js';
import { markOf } from './names.js';
import { isOfTarget, isRollback, type RolloutMark } from './rollout-mark.js';

type Entry = Parameters<typeof isOfTarget>[1] & { readonly inherited?: boolean | undefined };

/** Whether the entry was waiting for its removal when `next`, a revision that has it, came to the cluster. */
export function isRestored(
  work: { readonly rollout?: RolloutMark | undefined },
  entry: Entry,
  next: RolloutMark,
): boolean {
  const { rollout: mark } = work;
  // What a rollback has yet to take away came with the release that is now tried again.
  if (mark === undefined || mark.decision === next.decision || isRollback(mark) || isOfTarget(work, entry))
    return false;
  return next.stable === mark.revision || next.stable === next.revision;
}

export function inheritedText(entries: readonly Entry[]): string | undefined {
  return entries.flatMap(({ ref, inherited }) => (inherited ? markOf(ref.key) : [])).join() || undefined;
}

export function withInherited<T extends { readonly ref: ObjectRef }>(entries: T[], annotations: Labels): T[] {
  if (annotations[INHERITED] === undefined) return entries;
  const marks = new Set(annotations[INHERITED].split(','));
  return entries.map((entry) => (marks.has(markOf(entry.ref.key)) ? { ...entry, inherited: true } : entry));
}
