import { typeKey, type ObjectRef } from '../../../api/identity.js';
import type { KubeObject } from '../../../api/object.js';
import { NAMESPACES } from '../../../api/well-known.js';
import type { Cache, Cached } from '../../../cache/cache.js';
import { Caches } from '../../../cache/caches.js';
import { ObjectCache } from '../../../cache/object-cache.js';
import type { Catalog } from '../../../model/catalog.js';
import { infoOf, type ObjectInfo } from '../../../model/object-info.js';
import type { Fact, Facts } from '../../../model/policy/compiled-policy.js';
import type { QuerySource } from '../feature.js';
import { setItems } from '../observer.js';
import { applied, PLANNED_VERSION } from './applied.js';
import { isPropertyMap, type Edit } from './edits.js';

/** The hub as it would be after some edits: a second set of caches, filled from the first and never from a server. */
export class Simulation {
  readonly caches: Caches;

  constructor(
    private readonly source: QuerySource,
    catalog: Catalog,
    private readonly edits: readonly Edit[],
    /** Namespaces that the edits take for granted. */
    private readonly assumed: readonly string[],
  ) {
    this.caches = new Caches(source, catalog);
    for (const type of catalog.types.filter((each) => source.caches.catalog.find(each) === undefined)) {
      const cache = new ObjectCache(source.wds, type);
      this.caches.objects.set(typeKey(type), cache);
      this.fill(cache, []);
    }
    this.catchUp();
  }

  /** Copies the caches that the source has filled since the last call. */
  catchUp(): void {
    const { caches } = this;
    const { wds, caches: present } = this.source;
    this.copy(present.policies, caches.policies);
    this.copy(present.bindings, caches.bindings);
    this.copy(present.clusters, caches.clusters);
    this.copy(present.transforms, caches.transforms);
    this.copy(present.properties, caches.properties);
    for (const [key, cache] of present.objects) {
      const copy = caches.objects.get(key) ?? new ObjectCache(wds, cache.source.type);
      caches.objects.set(key, copy);
      this.copy(cache, copy);
    }
  }

  private copy<T extends Cached>(from: Cache<T>, to: Cache<T>): void {
    if (from.synced && !to.synced) this.fill(to, [...from.items.values()]);
  }

  private fill<T extends Cached>(cache: Cache<T>, items: readonly T[]): void {
    const { client, type, namespace, slim } = cache.source;
    const edited = this.edits
      .filter((edit) => edit.client === client && typeKey(edit.ref) === typeKey(type))
      .filter(({ ref }) => namespace === undefined || isPropertyMap(ref))
      .map(({ next }) => next);
    const objects = [...edited, ...(type === NAMESPACES ? this.assumed.map(bareNamespace) : [])];
    const byKey = new Map([...items, ...objects.map((object) => slim(object))].map((item) => [item.key, item]));
    setItems(cache, [...byKey.values()], PLANNED_VERSION);
  }
}

/** The hub's facts, with one object as given, whether or not its type has been listed. */
export function factsWith(caches: Facts, { type, ref }: Edit, object: KubeObject | undefined): Facts {
  const fact: Fact<ObjectInfo> = object ? infoOf(type, object.metadata, object.type) : 'absent';
  return {
    catalog: caches.catalog,
    object: (other: ObjectRef) => (other.key === ref.key ? fact : caches.object(other)),
    cluster: (name) => caches.cluster(name),
  };
}

function bareNamespace(name: string): KubeObject {
  const manifest = { apiVersion: 'v1', kind: 'Namespace', metadata: { name } };
  return applied(manifest, undefined, { type: NAMESPACES, namespace: '', schema: undefined });
}
