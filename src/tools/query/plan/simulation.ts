import { typeKey } from '../../../api/identity.js';
import type { KubeObject, ResourceType } from '../../../api/object.js';
import { NAMESPACES } from '../../../api/well-known.js';
import type { Cache, Cached } from '../../../cache/cache.js';
import { Caches } from '../../../cache/caches.js';
import { ObjectCache } from '../../../cache/object-cache.js';
import type { Catalog } from '../../../model/catalog.js';
import type { CompiledPolicy } from '../../../model/policy/compiled-policy.js';
import { obtain } from '../../../util/collections.js';
import type { QuerySource } from '../feature.js';
import { setItems } from '../observer.js';
import { applied, PLANNED_VERSION } from './applied.js';
import { isOfType, isPropertyMap, type Edit } from './edits.js';

/** The hub as it would be after some edits: a second set of caches, filled from the first and never from a server. */
export class Simulation {
  readonly caches: Caches;

  constructor(
    private readonly source: QuerySource,
    catalog: Catalog,
    readonly edits: readonly Edit[],
    /** Namespaces that the edits take for granted. */
    private readonly assumed: readonly string[],
  ) {
    this.caches = new Caches(source, catalog);
    // A type that only the files define has no object but theirs.
    for (const type of catalog.types) if (!source.caches.catalog.find(type)) this.fill(this.cacheFor(type), []);
    this.catchUp();
  }

  /** Copies the caches that the source has filled since the last call. */
  catchUp(): void {
    const { caches } = this;
    const present = this.source.caches;
    this.copy(present.policies, caches.policies);
    this.copy(present.bindings, caches.bindings);
    this.copy(present.clusters, caches.clusters);
    this.copy(present.transforms, caches.transforms);
    this.copy(present.properties, caches.properties);
    for (const cache of present.objects.values()) this.copy(cache, this.cacheFor(cache.source.type));
  }

  /** Each of these policies as it is, and as it would be. */
  versionsOf(names: Iterable<string>): CompiledPolicy[] {
    return [...names].flatMap((name) => [this.source.caches.policy(name), this.caches.policy(name)]);
  }

  private cacheFor(type: ResourceType): ObjectCache {
    return obtain(this.caches.objects, typeKey(type), () => new ObjectCache(this.source.wds, type));
  }

  private copy<T extends Cached>(from: Cache<T>, to: Cache<T>): void {
    if (from.synced && !to.synced) this.fill(to, [...from.items.values()]);
  }

  private fill<T extends Cached>(cache: Cache<T>, items: readonly T[]): void {
    const { client, type, namespace, slim } = cache.source;
    const edited = this.edits
      .filter((edit) => edit.client === client && isOfType(edit.ref, type))
      .filter(({ ref }) => namespace === undefined || isPropertyMap(ref))
      .map(({ next }) => next);
    const objects = [...edited, ...(type === NAMESPACES ? this.assumed.map(bareNamespace) : [])];
    const byKey = new Map([...items, ...objects.map((object) => slim(object))].map((item) => [item.key, item]));
    setItems(cache, [...byKey.values()], PLANNED_VERSION);
  }
}

function bareNamespace(name: string): KubeObject {
  const manifest = { apiVersion: 'v1', kind: 'Namespace', metadata: { name } };
  return applied(manifest, undefined, { type: NAMESPACES, namespace: '', schema: undefined });
}
