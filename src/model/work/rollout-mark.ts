// What the works of a staged policy record of its rollout. A lost PolicyState is rebuilt from this.
import type { Labels } from '../../api/object.js';
import { REVISION_MARK } from '../../api/revision.js';
import { isRecord, parseOrUndefined } from '../../util/json.js';
import { numberInName } from '../revision/names.js';
import type { RenderHash } from './render-hash.js';

/** The target that a work was last written for. */
export interface RolloutMark {
  readonly decision: number;
  readonly revision: string;
  /** The policy's stable revision at that time. */
  readonly stable?: string | undefined;
  /** How many objects of the revision the cluster is to hold, in all the policy's works. */
  readonly objects: number;
  /** The highest number of any revision that the cluster has been given. A target below it is a rollback. */
  readonly highest: number;
}

/** What one entry records, in place of the hash of its Overrides. */
export interface EntryMark {
  /** The last decision for which it was found or made right. */
  readonly decision: number;
  /** The number of the revision that brought its content. */
  readonly since: number;
}

type Entry = { readonly ref: { readonly key: string }; readonly renderHash?: RenderHash | undefined };
type Marked = { readonly rollout?: RolloutMark | undefined; readonly entries: readonly Entry[] };

export function rolloutMarkOf(annotations: Labels | undefined): RolloutMark | undefined {
  const stored = parseOrUndefined(annotations?.[REVISION_MARK]);
  if (!isRecord(stored)) return undefined;
  const { decision, revision, stable, objects, highest } = stored;
  if (typeof revision !== 'string' || !isCount(decision) || !isCount(objects) || !isCount(highest)) return undefined;
  return { decision, revision, stable: typeof stable === 'string' ? stable : undefined, objects, highest };
}

/** A change of the stable revision alone is no reason to write a work. */
export function sameRolloutMark(a: RolloutMark | undefined, b: RolloutMark | undefined): boolean {
  return a?.decision === b?.decision && a?.revision === b?.revision && a?.objects === b?.objects;
}

export function entryMarkText({ decision, since }: EntryMark): string {
  return `r${since}d${decision}`;
}

/** Undefined unless the entry was made from a revision. */
export function entryMarkOf(entry: Pick<Entry, 'renderHash'> | undefined): EntryMark | undefined {
  const hash = entry?.renderHash?.patch?.hash;
  const found = hash?.startsWith('r') ? /^r(\d+)d(\d+)$/.exec(hash) : null;
  return found ? { since: Number(found[1]), decision: Number(found[2]) } : undefined;
}

/** False for an entry that is yet to be brought to the work's revision, or that the revision lacks. */
export function isOfTarget({ rollout }: Pick<Marked, 'rollout'>, entry: Entry): boolean {
  return rollout !== undefined && entryMarkOf(entry)?.decision === rollout.decision;
}

/** Whether it is a CRD, a claim or a Job that has stayed as a later revision made it. */
export function isKeptOnRollback(work: Pick<Marked, 'rollout'>, entry: Entry): boolean {
  return isOfTarget(work, entry) && (entryMarkOf(entry)?.since ?? 0) > numberInName(work.rollout?.revision ?? '');
}

/** The mark that one policy's works in one mailbox all have, if nothing of its revision is missing from them. */
export function heldRevision(works: readonly Marked[]): RolloutMark | undefined {
  const mark = works[0]?.rollout;
  if (mark === undefined || !works.every(({ rollout }) => sameRolloutMark(rollout, mark))) return undefined;
  const held = new Set<string>();
  for (const work of works) for (const entry of work.entries) if (isOfTarget(work, entry)) held.add(entry.ref.key);
  return held.size >= mark.objects ? mark : undefined;
}

function isCount(value: unknown): value is number {
  return Number.isSafeInteger(value) && (value as number) >= 0;
}
