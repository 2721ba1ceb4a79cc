// What the works of a staged policy record of its rollout. A lost PolicyState is rebuilt from this.
import { typeKey, type GroupResource, type ObjectRef } from '../../api/identity.js';
import type { Labels } from '../../api/object.js';
import { REVISION_MARK } from '../../api/revision.js';
import { isRestore } from '../../api/stash.js';
import { NAMESPACES } from '../../api/well-known.js';
import { isRecord, parseOrUndefined } from '../../util/json.js';
import { numberInName } from '../revision/names.js';
import { holdsData } from './data.js';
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

type Entry = { readonly ref: ObjectRef; readonly renderHash?: RenderHash | undefined };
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

/** An entry that was made from a revision records this in place of the hash of its Overrides, which it never equals. */
export function decisionText(decision: number): string {
  return `r${decision}`;
}

/** The last decision for which the entry was made or found right. Undefined unless it is from a revision. */
export function decisionOf(entry: Pick<Entry, 'renderHash'> | undefined): number | undefined {
  const hash = entry?.renderHash?.patch?.hash;
  return hash?.startsWith('r') ? Number(hash.slice(1)) : undefined;
}

/** False for an entry that is yet to be brought to the work's revision, or that the revision lacks. */
export function isOfTarget({ rollout }: Pick<Marked, 'rollout'>, entry: Entry): boolean {
  return rollout !== undefined && decisionOf(entry) === rollout.decision;
}

export function isRollback({ revision, highest }: Pick<RolloutMark, 'revision' | 'highest'>): boolean {
  return numberInName(revision) < highest;
}

/** To deliver one of these again would run it again. */
export function runsWhenDelivered(type: GroupResource): boolean {
  return typeKey(type) === 'jobs.batch' || isRestore(type);
}

/** An earlier version of a CRD may drop stored fields, and one of a claim or a volume may be refused or lose data. */
export function isNeverReverted(type: GroupResource): boolean {
  return runsWhenDelivered(type) || (holdsData(type) && typeKey(type) !== NAMESPACES.resource);
}

/** Whether a rollback has left the entry as it was, so that it may be of a later revision than its work's. */
export function isKeptOnRollback({ rollout }: Pick<Marked, 'rollout'>, entry: Entry): boolean {
  return rollout !== undefined && isRollback(rollout) && isNeverReverted(entry.ref);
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
