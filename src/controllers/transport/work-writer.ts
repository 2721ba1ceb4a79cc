import { BINDING_LABEL, WDS_LABEL } from '../../api/marks.js';
import type { KubeObject } from '../../api/object.js';
import { WORKS } from '../../api/well-known.js';
import { createWithNamespace, writeThrough } from '../../cache/write-through.js';
import { lastObserved, type Superseded } from '../../model/status/currency.js';
import { workText, type Draft } from '../../model/work/draft.js';
import { contentOf } from '../../model/work/manifest.js';
import { entryIn } from '../../model/work/packing.js';
import type { Stamp } from '../../model/work/stamp.js';
import type { ManifestEntry } from '../../model/work/work.js';
import type { TransportDependencies } from './dependencies.js';

type WriterCaches = TransportDependencies['caches'];

/** Creates, replaces or deletes a work, on condition that it is still at the version that was planned from. */
export function writeWork(
  deps: TransportDependencies,
  cluster: string,
  draft: Draft,
  stamp: Stamp,
): Promise<KubeObject | undefined> {
  const { base, name } = draft;
  const { caches, its, settings, identity, name: binding } = deps;
  const id = { namespace: cluster, name };
  const bindingGeneration = caches.bindings.items.get(binding)?.metadata.generation ?? 0;
  const sender = { binding, bindingGeneration, wdsName: settings.wdsName, hub: identity, stamp };
  const text = (): string => workText(cluster, draft, sender, supersededText(caches, cluster, draft.entries));
  const send = (): Promise<KubeObject | undefined> => {
    if (base === undefined) return createWithNamespace(its, WORKS, cluster, text());
    if (draft.entries.length > 0) return its.replace(WORKS, id, text());
    return its.delete(WORKS, id, { uid: base.metadata.uid, resourceVersion: base.resourceVersion });
  };
  return writeThrough(caches.works, id, base, send(), (work) => isWatched(deps, work));
}

/** Whether the cache of works would show it. A work that it would not is somebody else's. */
export function isWatched(
  deps: Pick<TransportDependencies, 'settings'>,
  { metadata: { labels } }: KubeObject,
): boolean {
  return labels?.[WDS_LABEL] === deps.settings.wdsName && labels[BINDING_LABEL] !== undefined;
}

/** The annotation for a work that is about to hold these entries. */
function supersededText(caches: WriterCaches, cluster: string, entries: ManifestEntry[]): string | undefined {
  const records = entries.flatMap((entry) => {
    // A pull member's health is judged from whatever its add-on reports, whether or not a policy asks for that.
    const isRead = entry.reported || caches.workStatuses.reportFor(entry.ref.key, cluster)?.status !== undefined;
    const record = isRead ? nextRecord(caches, cluster, entry) : undefined;
    return record ? [[entry.manifest.hash, record] as const] : [];
  });
  return records.length > 0 ? JSON.stringify(Object.fromEntries(records)) : undefined;
}

function nextRecord(caches: WriterCaches, cluster: string, { ref, manifest }: ManifestEntry): Superseded | undefined {
  const report = caches.workStatuses.reportFor(ref.key, cluster);
  if (report?.observation) return undefined;
  const known = caches.knownCarriers(ref.key, cluster);
  // If there is a report, some work has brought the object. The plan has waited for the mailbox to show which.
  const carriers = known.length > 0 || report === undefined ? known : caches.partition.carriers(ref.key, cluster);
  const work = carriers === 'unknown' ? undefined : carriers[0];
  const entry = work && entryIn(work, ref.key);
  const record = work && entry && lastObserved(report, { work, entry });
  // A change that is undone may never have reached the member, whose generation then stays as it is.
  return record && record[1] !== contentOf(manifest) ? record : undefined;
}
