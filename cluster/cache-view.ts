import { refTo } from '../src/api/identity.js';
import type { Caches } from '../src/cache/caches.js';
import type { ObjectCache } from '../src/cache/object-cache.js';
import type { ObjectInfo } from '../src/model/object-info.js';

/** A copy of what the controller has cached of an object: metadata, never its data. */
export interface CachedObject {
  group: string;
  version: string;
  resource: string;
  /** "" for a cluster-scoped object. */
  namespace: string;
  name: string;
  uid: string;
  resourceVersion: string;
  labels: Record<string, string>;
}

export interface CachedType {
  group: string;
  resource: string;
}

/**
 * Read-only access to a controller's caches. Namespaces, CRDs and APIServices are always cached; any other type only
 * while some policy can select it.
 */
export interface CacheView {
  /** The WDS's types that are cached and fully listed. */
  types(): CachedType[];
  /** Undefined if the type is not among `types()`. */
  list(type: CachedType): CachedObject[] | undefined;
  get(type: CachedType, name: string, namespace?: string): CachedObject | undefined;
  clusters(): CachedObject[];
}

export function viewOf(caches: () => Caches | undefined): CacheView {
  const copies = (cache: ObjectCache): CachedObject[] => [...cache.items.values()].map(copy);
  return {
    types: () =>
      [...(caches()?.objects.values() ?? [])]
        .filter((cache) => cache.synced)
        .map(({ source: { type } }) => ({ group: type.group, resource: type.resource })),
    list: (type) => {
      const cache = caches()?.cacheOf(type);
      return cache?.synced ? copies(cache) : undefined;
    },
    get: (type, name, namespace) => {
      const object = caches()
        ?.cacheOf(type)
        ?.items.get(refTo(type, namespace, name).key);
      return object && copy(object);
    },
    clusters: () => {
      const cache = caches()?.clusters;
      return cache ? copies(cache) : [];
    },
  };
}

function copy({ group, version, resource, namespace, name, uid, resourceVersion, labels }: ObjectInfo): CachedObject {
  return { group, version, resource, namespace, name, uid, resourceVersion, labels: { ...labels } };
}
