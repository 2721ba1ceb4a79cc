import { apiVersionOf, typeKey } from '../src/api/identity.js';
import { PROPERTIES_NAMESPACE, SYSTEM_NAMESPACE, WORKS } from '../src/api/well-known.js';
import { byName, Cache, type Cached } from '../src/cache/cache.js';
import type { AnyCache, Hub } from '../src/cache/caches.js';
import { DiscoveryPoller, type CatalogNews } from '../src/cache/discovery.js';
import { Informer, type InformerNews } from '../src/cache/informer.js';
import type { Addons } from '../src/features/addons/addons.js';
import type { ResourceCaches } from '../src/features/resources/resource-caches.js';
import { Actor, type AnyActor } from './actor.js';
import type { Router } from './router.js';
import type { ActorSystem } from './system.js';

/** The actors that keep a replica's caches warm: one informer for each watched type, and one for discovery. */
export class Informers {
  readonly discovery: Actor<CatalogNews>;
  private readonly fixed: Actor<InformerNews>[];
  private readonly forWorkloads = new Map<string, Actor<InformerNews>>();
  private syncDue = false;
  private stopped = false;

  constructor(
    private readonly system: ActorSystem,
    private readonly hub: Hub,
    private readonly router: Router,
    private readonly onMissing: (source: AnyCache['source']) => void,
  ) {
    this.fixed = [
      this.spawn(hub.policies),
      this.spawn(hub.bindings),
      ...(hub.transports || hub.returnsStatus
        ? [this.spawn(hub.works), this.spawn(hub.transforms)]
        : this.spawnForMembersAlone()),
      ...hub.statusCaches().map((cache) => this.spawn(cache as Cache<Cached>)),
      ...[hub.clusters, hub.namespaces, hub.crds, hub.apiServices].map((cache) => this.spawn(cache)),
      ...(hub.addons ? this.spawnForAddons(hub.addons) : []),
      ...(hub.site ? this.spawnForResources(hub.site) : []),
    ];
    hub.properties.onFirstUse = () => {
      if (!this.stopped) this.fixed.push(this.spawn(hub.properties, PROPERTIES_NAMESPACE));
    };
    hub.workStatuses.onFirstUse = () => {
      if (!this.stopped) this.fixed.push(this.spawn(hub.workStatuses));
    };
    this.discovery = new Actor<CatalogNews>(system, {
      kind: 'discovery',
      name: 'wds',
      noNews: () => ({ apiChanged: false }),
      create: (io) => new DiscoveryPoller(hub, io, () => router.catalogChanged()),
    });
  }

  all(): AnyActor[] {
    return [...this.fixed, ...this.forWorkloads.values(), this.discovery];
  }

  /** Watches the types that some claim needs, and no others. Merged, since a list of policies asks once for each. */
  followPolicies(): void {
    if (this.syncDue || !(this.hub.resolves || this.hub.transports || this.hub.returnsStatus)) return;
    this.syncDue = true;
    queueMicrotask(() => {
      this.syncDue = false;
      if (!this.stopped) this.sync();
    });
  }

  async stop(): Promise<void> {
    this.stopped = true;
    await Promise.all(this.all().map((actor) => actor.stop()));
  }

  private sync(): void {
    const { hub } = this;
    const needed = new Map(hub.catalog.types.filter((type) => hub.seesType(type)).map((type) => [typeKey(type), type]));
    for (const key of needed.keys()) {
      if (hub.policyIndex.namesByType.get(key).size === 0 && !hub.subjects.types.has(key)) needed.delete(key);
    }
    for (const [key, actor] of this.forWorkloads) {
      const [type, watched] = [needed.get(key), hub.objects.get(key)?.source.type];
      if (type && watched && apiVersionOf(type) === apiVersionOf(watched) && type.kind === watched.kind) continue;
      void actor.stop();
      this.forWorkloads.delete(key);
      hub.objects.delete(key);
    }
    for (const [key, type] of needed) {
      if (hub.objects.has(key)) continue;
      const cache = hub.newCache(type);
      hub.objects.set(key, cache);
      this.router.attach(cache);
      this.forWorkloads.set(key, this.spawn(cache));
    }
  }

  /** Members watch their own mailboxes. This watch of a namespace with no works only tells when their CRD has gone. */
  private spawnForMembersAlone(): Actor<InformerNews>[] {
    const { its: client, settings } = this.hub;
    if (!settings.controllers.includes('member')) return [];
    return [this.spawn(new Cache({ client, type: WORKS, namespace: SYSTEM_NAMESPACE, slim: byName<object> }))];
  }

  private spawnForAddons({ stored, deployments, installations, works, secrets }: Addons): Actor<InformerNews>[] {
    const named = [this.spawn(works, 'addon-works'), this.spawn(secrets, 'registry-secrets')];
    return [this.spawn(stored), this.spawn(deployments), this.spawn(installations), ...named];
  }

  /** One for ManagedResources and one for Secrets, in each namespace that is served. */
  private spawnForResources({ scopes }: ResourceCaches): Actor<InformerNews>[] {
    const within = <T extends Cached>(scope: string, cache: Cache<T>): Actor<InformerNews> =>
      this.spawn(cache, `${typeKey(cache.source.type)}/${scope}`);
    return [...scopes].flatMap(([scope, { resources, secrets }]) => [within(scope, resources), within(scope, secrets)]);
  }

  private spawn<T extends Cached>(cache: Cache<T>, name = typeKey(cache.source.type)): Actor<InformerNews> {
    return new Actor<InformerNews>(this.system, {
      kind: 'informer',
      name,
      noNews: () => ({ jobs: [] }),
      create: (io, post) => new Informer(cache, io, post, () => this.onMissing(cache.source)),
    });
  }
}
