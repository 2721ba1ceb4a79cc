import { typeKey, type ObjectRef } from '../../api/identity.js';
import { CONFIG_MAPS } from '../../api/well-known.js';
import { compareRevisions } from '../../kube/revision.js';
import { isSecret } from '../../model/object-info.js';
import type { ProfileLookup } from '../../model/profile/profile.js';
import { contentOf, type Manifest } from '../../model/work/manifest.js';
import { markOf } from '../../model/work/names.js';
import { entryIn } from '../../model/work/packing.js';
import { restartStampOf } from '../../model/work/restart-stamp.js';
import { isApplied, type ManifestEntry, type Work } from '../../model/work/work.js';
import { digest } from '../../util/text.js';
import { referencesOf } from './references.js';

export interface StampFacts {
  readonly profiles: Pick<ProfileLookup, 'profileFor'>;
  /** The works of every policy that take the object to the workload's cluster. */
  carriers(key: string): readonly Work[] | 'unknown';
}

export interface Stamp {
  /** Undefined if nothing that it refers to is delivered. */
  readonly text: string | undefined;
  readonly refs: readonly ObjectRef[];
  /** Those whose new data the member has yet to apply. Pods that started now would read the old data. */
  readonly unapplied: readonly ObjectRef[];
}

/**
 * The stamp for a workload's Pod template: a digest for each ConfigMap and Secret that it refers to, of the data that
 * the cluster's works hold. One that has left the works keeps its digest from `delivered`, since Pods that run should
 * not be replaced by Pods that cannot start.
 */
export function restartStampFor(
  workload: ObjectRef,
  manifest: Manifest,
  delivered: Manifest | undefined,
  facts: StampFacts,
): Stamp | 'unknown' {
  const { references, gap } = referencesOf(workload, manifest, facts.profiles);
  if (gap?.verdict === 'unknown') return 'unknown';
  const refs = references.map(({ ref }) => ref).filter(isStamped);
  const rows = (delivered && restartStampOf(delivered))?.split(',') ?? [];
  const earlier = new Map(rows.map((row) => [row.split(':')[0], row]));
  const parts = new Map(gap ? earlier : []);
  const unapplied: ObjectRef[] = [];
  for (const ref of refs) {
    const works = facts.carriers(ref.key);
    if (works === 'unknown') return works;
    const mark = markOf(ref.key);
    const copies = works.flatMap((work) => entryIn(work, ref.key) ?? []).filter(isDigested);
    const [newest] = copies.sort(newestFirst);
    const part = newest ? `${mark}:${digestOf(workload, newest)}` : earlier.get(mark);
    if (part !== undefined) parts.set(mark, part);
    // If nobody has taken the work up yet, no Pod can have read an earlier version from it.
    const hasIt = (work: Work): boolean =>
      entryIn(work, ref.key)?.manifest.hash === newest?.manifest.hash && (isApplied(work, ref.key) || !work.pulled);
    if (part !== earlier.get(mark) && !works.some(hasIt)) unapplied.push(ref);
  }
  return { text: [...parts.values()].sort().join() || undefined, refs, unapplied };
}

export function isStamped(ref: ObjectRef): boolean {
  return isSecret(ref) || typeKey(ref) === CONFIG_MAPS.resource;
}

/**
 * More people may read a Pod than its Secrets, and could test guesses against a plain digest. So a Secret's is salted
 * with its UID on the hub, which is random and is not on the member's Pods.
 */
function digestOf(workload: ObjectRef, { ref, uid, manifest }: ManifestEntry): string {
  return digest(JSON.stringify([workload.key, isSecret(ref) ? uid : '', contentOf(manifest)]), 12);
}

/** The member may hold other data than a `createOnly` copy has, and a Secret with no recorded UID has no salt. */
function isDigested({ ref, uid, createOnly }: ManifestEntry): boolean {
  return !createOnly && (uid !== '' || !isSecret(ref));
}

function newestFirst(a: ManifestEntry, b: ManifestEntry): number {
  const byVersion = compareRevisions(b.resourceVersion || '0', a.resourceVersion || '0');
  return byVersion || a.manifest.hash.localeCompare(b.manifest.hash);
}
