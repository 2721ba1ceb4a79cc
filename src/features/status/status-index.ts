import { SetMap } from '../../util/collections.js';

/** Which objects' status is asked for. Each replica has one, which only its `StatusIndexer` writes. */
export interface StatusIndex {
  /** By object key: the policies that ask. */
  readonly requestedBy: Pick<SetMap<string, string>, 'get' | 'keys' | 'size'>;
  /** By policy: the objects whose singleton status cannot be returned, each with its count of clusters. */
  readonly miscounted: ReadonlyMap<string, ReadonlyMap<string, number>>;
  /** By policy that the indexer follows: the version of it that has been indexed to the end, if any has. */
  readonly indexedVersions: ReadonlyMap<string, string | undefined>;
  /** Types that stay watched although no policy may need them, because some object may still hold a status. */
  readonly retainedTypes: ReadonlySet<string>;
}

export class WritableStatusIndex implements StatusIndex {
  readonly requestedBy = new SetMap<string, string>();
  readonly miscounted = new Map<string, Map<string, number>>();
  readonly indexedVersions = new Map<string, string | undefined>();
  readonly retainedTypes = new Set<string>();
}
