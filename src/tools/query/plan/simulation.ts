import { ENVELOPES } from '../../../api/envelope.js';
import { typeKey } from '../../../api/identity.js';
import type { KubeObject, ResourceType } from '../../../api/object.js';
import { BINDINGS, CRDS, NAMESPACES, POLICIES } from '../../../api/well-known.js';
import type { Cache, Cached } from '../../../cache/cache.js';
import { Caches } from '../../../cache/caches.js';
import { ObjectCache } from '../../../cache/object-cache.js';
import type { Catalog } from '../../../model/catalog.js';
import { openEnvelope } from '../../../model/envelope/envelope-info.js';
import type { ObjectInfo } from '../../../model/object-info.js';
import type { CompiledPolicy } from '../../../model/policy/compiled-policy.js';
import { obtain } from '../../../util/collections.js';
import type { QuerySource } from '../feature.js';
import { setItems } from '../observer.js';
import { applied, PLANNED_VERSION } from './applied.js';
import { isOfType, isPropertyMap, type HubChange } from './edits.js';

/** The hub as it would be after some changes: a second set of caches, filled from the first and never from a server. */
export class Simulation {
  readonly caches: Caches;

  constructor(
    private readonly source: QuerySource,
    catalog: Catalog,
    readonly changes: readonly HubChange[],
    /** Namespaces that the changes take for granted. */
    private readonly assumed: readonly string[],
  ) {
    this.caches = new Caches(source, catalog);
    this.caches.overrides.schemas = source.caches.overrides.schemas;
    // Which policy renders an object can depend on what the works hold before the changes.
    this.caches.worksOf = source.caches.worksOf.bind(source.caches);
    this.caches.knownCarriers = source.caches.knownCarriers.bind(source.caches);
    this.fill(this.caches.envelopes, [...source.caches.envelopes.items.values()]);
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
    this.copy(present.overrides, caches.overrides);
    this.copy(present.properties, caches.properties);
    this.copy(present.profiles, caches.profiles);
    this.copy(present.rollouts.strategies, caches.rollouts.strategies);
    this.copy(present.rollouts.states, caches.rollouts.states);
    this.copy(present.rollouts.approvals, caches.rollouts.approvals);
    for (const cache of present.objects.values()) this.copy(cache, this.cacheFor(cache.source.type));
  }

  /** Each of these policies as it is, and as it would be. */
  versionsOf(names: Iterable<string>): CompiledPolicy[] {
    return [...names].flatMap((name) => [this.source.caches.policy(name), this.caches.policy(name)]);
  }

  /** The contents of the objects that the changes write, which no server has yet. */
  *bodies(): Generator<[ObjectInfo, KubeObject | undefined]> {
    for (const { ref, next } of this.changes) {
      if (next === undefined) continue;
      const wrapped = isOfType(ref, ENVELOPES) && this.caches.envelopes.wrapped.placementOf(ref.name)?.object;
      const plain = this.caches.plainObject(ref);
      if (wrapped) yield [wrapped, openEnvelope(next, wrapped)];
      else if (typeof plain !== 'string' && plain.resourceVersion === next.metadata.resourceVersion)
        yield [plain, next];
    }
  }

  private cacheFor(type: ResourceType): ObjectCache {
    return obtain(this.caches.objects, typeKey(type), () => new ObjectCache(this.source.wds, type));
  }

  private copy<T extends Cached>(from: Cache<T>, to: Cache<T>): void {
    if (from.synced && !to.synced) this.fill(to, [...from.items.values()]);
  }

  private fill<T extends Cached>(cache: Cache<T>, items: readonly T[]): void {
    const { client, type, namespace, slim } = cache.source;
    const own = this.changes
      .filter((change) => change.client === client && isOfType(change.ref, type))
      .filter(({ ref }) => namespace === undefined || isPropertyMap(ref));
    const byKey = new Map(items.map((item) => [item.key, item]));
    for (const { live, next } of own) if (live && !next) byKey.delete(slim(live).key);
    const objects = [...own.flatMap(remainsOf), ...(type === NAMESPACES ? this.assumed.map(bareNamespace) : [])];
    for (const item of objects.map((object) => slim(object))) byKey.set(item.key, item);
    // The server deletes every object of a deleted CRD, and everything in a deleted Namespace.
    const [crds, namespaces] = [this.deleted(CRDS), this.deleted(NAMESPACES)];
    const survives = (item: T): boolean => !('namespace' in item && namespaces.has(String(item.namespace)));
    setItems(cache, crds.has(typeKey(type)) ? [] : [...byKey.values()].filter(survives), PLANNED_VERSION);
  }

  private deleted(type: ResourceType): Set<string> {
    return new Set(this.changes.flatMap(({ ref, next }) => (!next && isOfType(ref, type) ? [ref.name] : [])));
  }
}

/** A finalizer keeps a deleted policy or Binding until its objects have gone, and its annotations decide their fate. */
function remainsOf({ ref, live, next }: HubChange): KubeObject[] {
  if (next) return [next];
  if (!live || !(isOfType(ref, POLICIES) || isOfType(ref, BINDINGS))) return [];
  return [{ ...live, metadata: { ...live.metadata, deletionTimestamp: new Date().toISOString() } }];
}

function bareNamespace(name: string): KubeObject {
  const manifest = { apiVersion: 'v1', kind: 'Namespace', metadata: { name } };
  return applied(manifest, undefined, { type: NAMESPACES, namespace: '', schema: undefined });
}
