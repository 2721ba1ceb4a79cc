import type { CacheReader } from '../../cache/caches.js';
import { contentOf } from '../../model/status/content.js';
import { latestObserved, recordOf, type Superseded } from '../../model/status/superseded.js';
import { entryIn } from '../../model/work/packing.js';
import type { ManifestEntry } from '../../model/work/work.js';

/** The annotation for a work that is about to hold these entries. */
export function supersededText(
  caches: CacheReader<'workStatuses' | 'carriers'>,
  cluster: string,
  entries: readonly ManifestEntry[],
): string | undefined {
  const records = entries.flatMap((entry) => {
    const record = entry.reported ? nextRecord(caches, cluster, entry) : undefined;
    return record ? [[entry.manifest.hash, record] as const] : [];
  });
  return records.length > 0 ? JSON.stringify(Object.fromEntries(records)) : undefined;
}

function nextRecord(
  caches: CacheReader<'workStatuses' | 'carriers'>,
  cluster: string,
  { ref, manifest }: ManifestEntry,
): Superseded | undefined {
  const report = caches.workStatuses.reportFor(ref.key, cluster);
  if (report?.observation) return undefined;
  const [work] = caches.carriers(ref.key, cluster);
  const stored = work && entryIn(work, ref.key);
  if (!work || !stored) return undefined;
  const generation = latestObserved(report?.status);
  let record = recordOf(work, stored);
  if (generation !== undefined && generation !== record?.[0]) record = [generation, contentOf(stored.manifest)];
  // A change that is undone may never have reached the member, whose generation then stays as it is.
  return record && record[1] !== contentOf(manifest) ? record : undefined;
}
