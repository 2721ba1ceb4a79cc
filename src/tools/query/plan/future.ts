import { typeKey, type ObjectRef } from '../../../api/identity.js';
import type { KubeObject } from '../../../api/object.js';
import { NAMESPACES } from '../../../api/well-known.js';
import type { Cache, Cached } from '../../../cache/cache.js';
import { ObjectCache } from '../../../cache/object-cache.js';
import { Hub } from '../../../hub/hub.js';
import type { Catalog } from '../../../model/catalog.js';
import { infoOf, type ObjectInfo } from '../../../model/object-info.js';
import type { Fact, Facts } from '../../../model/policy/compiled-policy.js';
import { compilePolicies, take } from '../observer.js';
import { applied, PLANNED_VERSION } from './applied.js';
import { isPropertyMap, type Edit } from './edits.js';

/** The hub as it would be after some edits: a second Hub, filled from the first and never from a server. */
export class Future {
  readonly hub: Hub;

  constructor(
    private readonly present: Hub,
    catalog: Catalog,
    private readonly edits: readonly Edit[],
    /** Namespaces that the edits take for granted. */
    private readonly assumed: readonly string[],
  ) {
    this.hub = new Hub({ ...present, catalog });
    for (const type of catalog.types.filter((each) => present.catalog.find(each) === undefined)) {
      const cache = new ObjectCache(present.wds, type);
      this.hub.objects.set(typeKey(type), cache);
      this.fill(cache, []);
    }
    this.catchUp();
    compilePolicies(this.hub);
  }

  /** Takes over the caches that the present hub has read since the last call. */
  catchUp(): void {
    const { hub, present } = this;
    this.copy(present.policies, hub.policies);
    this.copy(present.bindings, hub.bindings);
    this.copy(present.clusters, hub.clusters);
    this.copy(present.transforms, hub.transforms);
    this.copy(present.properties, hub.properties);
    for (const [key, cache] of present.objects) {
      const twin = hub.objects.get(key) ?? new ObjectCache(present.wds, cache.source.type);
      hub.objects.set(key, twin);
      this.copy(cache, twin);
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
    take(cache, [...byKey.values()], PLANNED_VERSION);
  }
}

/** The hub's facts, with one object as given, whether or not its type has been listed. */
export function factsWith(hub: Hub, { type, ref }: Edit, object: KubeObject | undefined): Facts {
  const fact: Fact<ObjectInfo> = object ? infoOf(type, object.metadata, object.type) : 'absent';
  return {
    catalog: hub.catalog,
    object: (other: ObjectRef) => (other.key === ref.key ? fact : hub.object(other)),
    cluster: (name) => hub.cluster(name),
  };
}

function bareNamespace(name: string): KubeObject {
  const manifest = { apiVersion: 'v1', kind: 'Namespace', metadata: { name } };
  return applied(manifest, undefined, { type: NAMESPACES, namespace: '', schema: undefined });
}
