import type { PolicyStateSpec } from '../../api/policy-state.js';
import { idsIn } from '../../model/revision/chunks.js';
import { chunkName } from '../../model/revision/names.js';
import type { RolloutMark } from '../../model/work/rollout-mark.js';
import type { Owned, RevisionInfo } from './caches.js';

/** What one policy's revisions are kept for. The caches give it, and then consistent reads. */
export interface GarbageFacts {
  /** How many of the newest to keep. `all` while a policy's rollout is not known, and 0 once it has no stages. */
  readonly history: number | 'all';
  readonly state: PolicyStateSpec | undefined;
  readonly marks: readonly RolloutMark[];
  readonly revisions: readonly RevisionInfo[];
  readonly chunks: readonly Owned[];
  /** Whatever was created at this time or later stays. */
  readonly notSince: number;
}

export interface Garbage {
  readonly revisions: RevisionInfo[];
  /** No revision names these, not even one that is to go. Its chunks follow when it has gone. */
  readonly chunks: Owned[];
}

export function findGarbage({ history, state, marks, revisions, chunks, notSince }: GarbageFacts): Garbage {
  if (history === 'all') return { revisions: [], chunks: [] };
  const { latest, revision, stable, request, clusters = {}, history: attempts = [] } = state?.rollout ?? {};
  const named = new Set([
    ...[latest, revision, stable, request?.revision],
    ...[...Object.values(clusters), ...attempts].map((each) => each.revision),
    ...marks.flatMap((mark) => [mark.revision, mark.stable]),
  ]);
  const numbers = [...new Set(revisions.map(({ number }) => number))].sort((a, b) => b - a);
  const recent = new Set(numbers.slice(0, history));
  const used = new Set(revisions.flatMap((each) => idsIn(each.chunks).map((id) => chunkName(each.policy, id))));
  const isOld = ({ createdAt }: Owned): boolean => createdAt < notSince;
  return {
    revisions: revisions.filter((each) => !named.has(each.key) && !recent.has(each.number) && isOld(each)),
    chunks: chunks.filter((each) => !used.has(each.key) && isOld(each)),
  };
}
