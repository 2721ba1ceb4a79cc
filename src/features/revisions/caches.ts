import type { KubeObject } from '../../api/object.js';
import { POLICY_MARK, REVISION_CHUNKS, REVISIONS, type Revision } from '../../api/revision.js';
import { IndexedCache, type Cached } from '../../cache/cache.js';
import type { KubeClient } from '../../kube/client.js';

/** A Revision or a RevisionChunk, without its content. Its key is its name. */
export interface Owned extends Cached {
  readonly uid: string;
  readonly policy: string;
  readonly createdAt: number;
}

export type RevisionInfo = Owned & Pick<Revision['spec'], 'number' | 'digest' | 'chunks'>;

/** Both are grouped by policy. */
export interface RevisionCaches {
  readonly revisions: IndexedCache<RevisionInfo>;
  readonly chunks: IndexedCache<Owned>;
}

export function revisionCaches(client: KubeClient): RevisionCaches {
  const byPolicy = ({ policy }: Owned): string => policy;
  return {
    revisions: new IndexedCache<RevisionInfo>({ client, type: REVISIONS, slim: revisionInfoOf }, byPolicy),
    chunks: new IndexedCache({ client, type: REVISION_CHUNKS, slim: ownedOf, listMetadataOnly: true }, byPolicy),
  };
}

export function ownedOf({ metadata }: Pick<KubeObject, 'metadata'>): Owned {
  const { name: key, resourceVersion, uid, annotations, creationTimestamp = '' } = metadata;
  return {
    key,
    resourceVersion,
    uid,
    policy: annotations?.[POLICY_MARK] ?? '',
    createdAt: Date.parse(creationTimestamp),
  };
}

export function revisionInfoOf(object: KubeObject): RevisionInfo {
  const { policy, number, digest, chunks } = object.spec as Revision['spec'];
  return { ...ownedOf(object), policy, number, digest, chunks };
}

/** Those with the highest number. There are two if two replicas cut at the same moment. */
export function newestOf(revisions: Iterable<RevisionInfo>): RevisionInfo[] {
  const all = [...revisions];
  const highest = all.reduce((most, { number }) => Math.max(most, number), 0);
  return all.filter(({ number }) => number === highest);
}
