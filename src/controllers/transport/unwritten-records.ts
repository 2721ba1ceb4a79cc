// A change of Overrides that changes no content rewrites no work, so the work's record falls behind. The policy's owner
// keeps what it would have recorded, since the console has no body to compare.
import type { Manifest } from '../../model/work/manifest.js';
import type { RenderHash } from '../../model/work/render-hash.js';
import { stampedLike } from '../../model/work/restart-stamp.js';
import type { ManifestEntry } from '../../model/work/work.js';
import { obtain } from '../../util/collections.js';

const records = new WeakMap<Manifest, Map<string, RenderHash | undefined>>();

/** `rendered` is the present rendering of what `stored` holds. */
export function noteRecord(
  stored: ManifestEntry,
  cluster: string,
  rendered: Pick<ManifestEntry, 'manifest' | 'renderHash'>,
): void {
  const isBehind = (stored.renderHash?.patch?.hash ?? '') !== (rendered.renderHash?.patch?.hash ?? '');
  if (isBehind && stored.manifest.hash === stampedLike(rendered.manifest, stored.manifest).hash)
    obtain(records, stored.manifest, () => new Map<string, RenderHash | undefined>()).set(cluster, rendered.renderHash);
  else records.get(stored.manifest)?.delete(cluster);
}

export function latestRecord({ manifest, renderHash }: ManifestEntry, cluster: string): RenderHash | undefined {
  const known = records.get(manifest);
  return known?.has(cluster) ? known.get(cluster) : renderHash;
}
