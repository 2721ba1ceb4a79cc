import { compareRevisions } from '../../kube/revision.js';
import type { Settings } from '../settings.js';
import { bytesOf } from './manifest.js';
import { renderedAt } from './patch-record.js';
import type { ManifestEntry, Work } from './work.js';

export type Limits = Pick<Settings, 'maxSizeWrapped' | 'maxNumWrapped'>;

// A write costs by size, so works are filled only this far. Their objects may then grow up to the limit.
const FILL_BYTES = 12 * 1024;
const RECORD_BYTES = 100;

/** A caller that asks about every work of a cluster passes `bytes`, so that they are not summed again. */
export function hasRoom(
  holder: { entries: readonly ManifestEntry[]; bytes?: number },
  added: ManifestEntry,
  limits: Limits,
): boolean {
  const { entries } = holder;
  if (entries.length === 0) return true;
  if (entries.length >= limits.maxNumWrapped) return false;
  const bytes = (holder.bytes ?? bytesOf(entries)) + added.manifest.bytes;
  return bytes <= limits.maxSizeWrapped && bytes + entries.length * RECORD_BYTES <= FILL_BYTES;
}

/** The keys that must move out of a work that was filled under higher limits. */
export function overflowOf(work: Work, limits: Limits): Set<string> {
  const overflow = new Set<string>();
  let [bytes, count] = [0, 0];
  for (const { ref, manifest } of work.entries) {
    if (count >= limits.maxNumWrapped || bytes + manifest.bytes > limits.maxSizeWrapped) {
      overflow.add(ref.key);
    } else {
      bytes += manifest.bytes;
      count += 1;
    }
  }
  return overflow;
}

export function entryIn(work: Work, key: string): ManifestEntry | undefined {
  return work.entries.find(({ ref }) => ref.key === key);
}

/** Of one Binding's works that hold an object, the one that keeps it: the newest copy, then one that it fits in. */
export function homeOf(key: string, holders: readonly Work[], limits: Limits): Work | undefined {
  if (holders.length < 2) return holders[0];
  const version = (work: Work): string => entryIn(work, key)?.resourceVersion || '0';
  const overflows = (work: Work): number => Number(overflowOf(work, limits).has(key));
  const isNewer = (a: Work, b: Work): number =>
    compareRevisions(version(a), version(b)) || renderedAt(entryIn(a, key)) - renderedAt(entryIn(b, key));
  return holders.toSorted((a, b) => isNewer(b, a) || overflows(a) - overflows(b) || (a.name < b.name ? -1 : 1))[0];
}
