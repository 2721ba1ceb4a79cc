import { ENVELOPES, type Envelope } from '../api/envelope.js';
import type { Metadata } from '../api/object.js';
import { CRDS } from '../api/well-known.js';
import type { CacheReader } from '../cache/caches.js';
import type { Reader } from '../cache/reader.js';
import { ApiError } from '../kube/errors.js';
import type { Catalog } from '../model/catalog.js';
import { envelopeInfoOf, type EnvelopeInfo } from '../model/envelope/envelope-info.js';
import { ENVELOPE_CRD } from '../model/envelope/source.js';
import { WrappedObjects } from '../model/envelope/wrapped-objects.js';

type Caches = CacheReader<'envelopes' | 'crds' | 'works'>;

/**
 * What the Envelopes hold, by a consistent list of their metadata. Only those that the cache is wrong about are read
 * whole. It is `forbidden` if this replica has never been allowed to list them. Any other failure rejects.
 */
export async function readWrapped(
  wds: Reader,
  caches: Caches,
  catalog: Catalog,
): Promise<WrappedObjects | 'forbidden'> {
  const listed = await wds.envelopes().catch((error: unknown) => {
    if (error instanceof ApiError && [403, 404].includes(error.status)) return error;
    throw error;
  });
  const readCrd = async (): Promise<Metadata | undefined> => {
    const crd = (await wds.get(CRDS, ENVELOPE_CRD, { metadataOnly: true }))?.metadata;
    requireCached(crd, caches);
    return crd;
  };
  if (!Array.isArray(listed)) {
    // A server answers 403 before it looks whether the type exists, and 404 for a moment after it has started.
    if ((await readCrd()) === undefined) return new WrappedObjects([], catalog);
    if (listed.status === 403 && !caches.envelopes.synced) return 'forbidden';
    throw listed;
  }
  // The gate holds only what a work has from an Envelope, so a hub that uses none is spared this read.
  if (caches.works.hasWrapped) await readCrd();
  const read = async ({ name, uid, resourceVersion }: Metadata): Promise<EnvelopeInfo> => {
    const cached = caches.envelopes.items.get(name);
    if (cached?.uid === uid && cached.resourceVersion === resourceVersion) return cached;
    const found = await wds.get<Envelope>(ENVELOPES, { name });
    if (found === undefined) throw new Error(`Envelope ${name} was deleted while it was being read.`);
    return envelopeInfoOf(found);
  };
  return new WrappedObjects(await Promise.all(listed.map(read)), catalog, caches.envelopes.onlyNamespace);
}

/**
 * Envelopes that went with their CRD were not deleted on purpose. A gate tells that from the cached CRD, and is asked
 * after these reads. So they confirm nothing while that cache is behind.
 */
function requireCached(crd: Metadata | undefined, { crds }: Caches): void {
  const cached = crds.items.get(ENVELOPE_CRD.key);
  const isLive = crd !== undefined && crd.deletionTimestamp === undefined;
  if (cached === undefined || cached.terminating || (isLive && crd.uid === cached.uid)) return;
  throw new Error(`CRD ${ENVELOPE_CRD.name} has just been deleted.`);
}
