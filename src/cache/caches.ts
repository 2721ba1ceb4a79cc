import pLimit from 'p-limit';
import type { Logger } from 'pino';
import { refTo, typeKey, type GroupResource, type ObjectRef } from '../api/identity.js';
import type { Labels, ResourceType } from '../api/object.js';
import type { Binding, BindingPolicy } from '../api/policy.js';
import { API_SERVICES, BINDINGS, CLUSTERS, CRDS, NAMESPACES, POLICIES } from '../api/well-known.js';
import type { Addons } from '../features/addons/addons.js';
import type { ResourceCaches } from '../features/resources/resource-caches.js';
import { CollectorCache } from '../features/status/collector-cache.js';
import { CombinedCache } from '../features/status/combined-cache.js';
import { StatusIndex } from '../features/status/status-index.js';
import type { KubeClient } from '../kube/client.js';
import type { CrdSchema } from '../kube/crds.js';
import type { Catalog } from '../model/catalog.js';
import type { FleetFacts } from '../model/facts.js';
import type { ObjectInfo } from '../model/object-info.js';
import type { CompiledPolicy, Fact } from '../model/policy/compiled-policy.js';
import type { Settings } from '../model/settings.js';
import type { Work } from '../model/work/work.js';
import type { ShardLease } from '../runtime/behaviour.js';
import { SILENT, type Telemetry } from '../runtime/telemetry/telemetry.js';
import type { SelectionView } from '../stages/select/selection.js';
import { OwnCrds } from '../verify/own-crds.js';
import { byName, Cache, type Cached } from './cache.js';
import { ObjectCache } from './object-cache.js';
import { PolicyIndex } from './policy-index.js';
import { PropertyCache } from './property-cache.js';
import { Reader } from './reader.js';
import { TransformCache } from './transform-cache.js';
import { WorkCache } from './work-cache.js';
import { WorkStatusCache } from './work-status-cache.js';

const STATUS_WRITES_IN_FLIGHT = 8;

/** What is known of any cache, whatever it holds. */
export type AnyCache = Pick<Cache<Cached>, 'synced' | 'failure' | 'heardAt' | 'refresher' | 'catchUp'> & {
  readonly source: { readonly type: ResourceType; readonly client: KubeClient };
};

export interface HubOptions {
  readonly wds: KubeClient;
  readonly its: KubeClient;
  readonly settings: Settings;
  readonly identity: string;
  readonly itsIdentity: string;
  readonly catalog: Catalog;
  readonly log: Logger;
  readonly telemetry?: Telemetry;
}

/** One replica's warm view of the WDS and the ITS. Actors read it; informers and replies to writes fill it. */
export class Hub implements FleetFacts, SelectionView {
  readonly wds: KubeClient;
  readonly its: KubeClient;
  readonly wdsReader: Reader;
  readonly itsReader: Reader;
  readonly settings: Settings;
  readonly identity: string;
  /** Marks what is applied to members: every WDS that shares the ITS serves them alike. */
  readonly itsIdentity: string;
  readonly log: Logger;
  readonly telemetry: Telemetry;
  /** Whether the binding, the transport and the status controller are on. */
  readonly resolves: boolean;
  readonly transports: boolean;
  readonly returnsStatus: boolean;

  catalog: Catalog;
  /** Which fields the installed CRDs store, if they could be read. */
  schemas: { policy?: CrdSchema; binding?: CrdSchema } = {};
  /** Set if the resources controller is on. */
  site: ResourceCaches | undefined;
  /** Set if the addons controller is on. */
  addons: Addons | undefined;
  /** Hears the annotations of the WDS's `kube-system`, whenever a confirmation reads it. */
  onIdentityRead: (annotations: Labels | undefined) => void = () => undefined;
  readonly ownCrds = new OwnCrds(this);
  readonly policyIndex: PolicyIndex;
  readonly policies: Cache<BindingPolicy & Cached>;
  readonly bindings: Cache<Binding & Cached>;
  readonly works: WorkCache;
  readonly transforms: TransformCache;
  readonly properties: PropertyCache;
  readonly workStatuses: WorkStatusCache;
  readonly collectors: CollectorCache;
  readonly combined: CombinedCache;
  readonly subjects = new StatusIndex();
  readonly statusWrites = pLimit(STATUS_WRITES_IN_FLIGHT);
  readonly clusters: ObjectCache;
  readonly namespaces: ObjectCache;
  readonly crds: ObjectCache;
  readonly apiServices: ObjectCache;
  /** By type key: the three above, and the types that some claim needs. */
  readonly objects = new Map<string, ObjectCache>();
  /** Stands in for each type that `--restrict-to-namespace` hides wholly. It is never listed, and never loading. */
  private readonly hidden: ObjectCache;
  private readonly destinations = new WeakMap<CompiledPolicy, { version: number; names: string[] }>();

  constructor({ wds, its, settings, identity, itsIdentity, catalog, log, telemetry = SILENT }: HubOptions) {
    this.wds = wds;
    this.its = its;
    this.wdsReader = new Reader(wds);
    this.itsReader = its === wds ? this.wdsReader : new Reader(its);
    this.settings = settings;
    this.identity = identity;
    this.itsIdentity = itsIdentity;
    this.catalog = catalog;
    this.log = log;
    this.telemetry = telemetry;
    this.resolves = settings.controllers.includes('binding');
    this.transports = settings.controllers.includes('transport');
    this.returnsStatus = settings.controllers.includes('status');
    this.policyIndex = new PolicyIndex(this.resolves);
    this.policies = new Cache({ client: wds, type: POLICIES, slim: byName<BindingPolicy> });
    this.bindings = new Cache({ client: wds, type: BINDINGS, slim: byName<Binding> });
    this.works = new WorkCache(its, settings, identity, () => this.catalog);
    this.transforms = new TransformCache(wds);
    this.properties = new PropertyCache(its);
    this.workStatuses = new WorkStatusCache(its, settings.wdsName);
    this.workStatuses.followed = settings.controllers.some((name) => ['member', 'status', 'addons'].includes(name));
    this.collectors = new CollectorCache(wds);
    this.combined = new CombinedCache(wds);
    this.clusters = new ObjectCache(its, CLUSTERS);
    this.namespaces = new ObjectCache(wds, NAMESPACES);
    this.crds = new ObjectCache(wds, CRDS);
    this.apiServices = new ObjectCache(wds, API_SERVICES);
    this.hidden = Object.assign(new ObjectCache(wds, NAMESPACES), { synced: true });
    for (const cache of [this.namespaces, this.crds, this.apiServices]) {
      this.objects.set(typeKey(cache.source.type), cache);
    }
  }

  /** Under `--restrict-to-namespace`, only that Namespace and what is in it. Of the rest nothing is known. */
  sees(ref: ObjectRef): boolean {
    const only = this.settings.restrictToNamespace;
    return only === undefined || only === (typeKey(ref) === typeKey(NAMESPACES) ? ref.name : ref.namespace);
  }

  /** Whether it can see any object of the type. */
  seesType(type: GroupResource): boolean {
    if (this.settings.restrictToNamespace === undefined || typeKey(type) === typeKey(NAMESPACES)) return true;
    return this.catalog.find(type)?.namespaced ?? true;
  }

  cacheOf(type: GroupResource): ObjectCache | undefined {
    return this.seesType(type) ? this.objects.get(typeKey(type)) : this.hidden;
  }

  /** An empty cache for the workloads of a type that it sees. */
  newCache(type: ResourceType): ObjectCache {
    const namespace = this.settings.restrictToNamespace;
    return new ObjectCache(this.wds, type, { namespace, specTypes: this.addons !== undefined });
  }

  object(ref: ObjectRef): Fact<ObjectInfo> {
    if (!this.sees(ref)) return 'unknown';
    const cache = this.cacheOf(ref);
    if (cache) return factIn(cache, ref.key);
    const mayExist = this.catalog.find(ref) || this.catalog.failedGroups.has(ref.group) || this.hasCrd(ref);
    return mayExist ? 'unknown' : 'absent';
  }

  hasCrd(type: GroupResource): boolean {
    return this.crds.items.has(refTo(CRDS, '', typeKey(type)).key);
  }

  cluster(name: string): Fact<ObjectInfo> {
    return factIn(this.clusters, refTo(CLUSTERS, '', name).key);
  }

  policy(name: string): CompiledPolicy {
    return this.policyIndex.desired(name);
  }

  /** The clusters that a claim selects, sorted. */
  destinationsOf(policy: CompiledPolicy): readonly string[] {
    const version = this.clusters.selectionVersion;
    let known = this.destinations.get(policy);
    if (known?.version !== version) {
      const candidates = policy.listed?.clusters ?? [...this.clusters.items.values()].map(({ name }) => name);
      known = { version, names: candidates.filter((name) => policy.matchCluster(name, this) === 'yes').sort() };
      this.destinations.set(policy, known);
    }
    return known.names;
  }

  policyAsOf(policy: CompiledPolicy): number {
    return policy.source === 'binding' ? this.bindings.asOf : this.policies.asOf;
  }

  policiesFor(ref: ObjectRef): Iterable<CompiledPolicy> {
    return this.policiesMatching(ref, this.object(ref), this.namespaceOf(ref));
  }

  /** At least every claim that selects the object, given these facts about it and its namespace. */
  policiesMatching(ref: ObjectRef, object: Fact<ObjectInfo>, namespace: Fact<ObjectInfo>): Iterable<CompiledPolicy> {
    if (object === 'absent') return [];
    if (object === 'unknown' || namespace === 'unknown') {
      return [...this.policyIndex.index.all()].filter((policy) => policy.matchType(ref) === 'yes');
    }
    return this.policyIndex.index.candidates(object, namespace === 'absent' ? undefined : namespace.labels);
  }

  namespaceOf(ref: ObjectRef): Fact<ObjectInfo> {
    return ref.namespace === '' ? 'absent' : factIn(this.namespaces, refTo(NAMESPACES, '', ref.namespace).key);
  }

  carriers(objectKey: string, cluster: string): Work[] {
    return this.works.carriers(objectKey, cluster);
  }

  caches(): AnyCache[] {
    const fixed = [
      this.policies,
      this.bindings,
      this.clusters,
      ...(this.transports || this.returnsStatus ? [this.works, this.transforms] : []),
    ];
    return [
      ...fixed,
      ...(this.addons?.essentials ?? []),
      ...(this.properties.followed ? [this.properties] : []),
      ...this.objects.values(),
    ];
  }

  /** No delivery depends on these, so none waits for them. */
  statusCaches(): AnyCache[] {
    if (this.returnsStatus) return [this.workStatuses, this.collectors, this.combined];
    return this.workStatuses.followed ? [this.workStatuses] : [];
  }

  catchUp(): void {
    for (const cache of this.caches()) if (cache !== this.works) cache.catchUp();
  }

  /** For a writer that has missed what others wrote until now: the caches must catch up before it trusts them. */
  doubting(lease: ShardLease): ShardLease {
    const since = performance.now();
    this.catchUp();
    return {
      get epoch() {
        return lease.epoch;
      },
      since,
      meet: (epoch) => lease.meet(epoch),
    };
  }

  /** A consistent read was older than a cache: the hub was restored from a backup. */
  wentBack(): void {
    this.log.warn('The hub holds an older version than was seen before, as after a restore; listing everything again');
    for (const cache of [...this.caches(), ...this.statusCaches()]) cache.refresher?.relist();
  }
}

function factIn(cache: ObjectCache, key: string): Fact<ObjectInfo> {
  return cache.items.get(key) ?? (cache.synced ? 'absent' : 'unknown');
}
