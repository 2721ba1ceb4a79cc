import { EventEmitter } from 'node:events';
import { refTo, typeKey, type GroupResource, type ObjectRef } from '../api/identity.js';
import type { Metadata, ResourceType } from '../api/object.js';
import type { PolicyStateSpec } from '../api/policy-state.js';
import type { Binding, BindingPolicy } from '../api/policy.js';
import {
  API_SERVICES,
  BINDINGS,
  CLUSTERS,
  CRDS,
  NAMESPACES,
  POLICIES,
  PROPERTIES_NAMESPACE,
} from '../api/well-known.js';
import type { KubeClient } from '../kube/client.js';
import type { CrdSchema } from '../kube/crds.js';
import { travelsOnlyWrapped, type Catalog } from '../model/catalog.js';
import { followsType, type Follows, type ReferenceSource } from '../model/dependencies.js';
import { factOf } from '../model/envelope/wrapped-objects.js';
import type { FleetFacts } from '../model/facts.js';
import type { ObjectInfo } from '../model/object-info.js';
import { matchDelivery, type CompiledPolicy, type Fact } from '../model/policy/compiled-policy.js';
import { desiredSourceFor, type DesiredSource } from '../model/policy/desired-source.js';
import type { Verdict } from '../model/policy/verdict.js';
import type { RevisionSource } from '../model/rollout/revision-source.js';
import type { Settings } from '../model/settings.js';
import type { Wait } from '../model/wait.js';
import type { Work } from '../model/work/work.js';
import { byName, Cache, keyOfChange, type AnyCache, type Cached, type Change, type Lister } from './cache.js';
import { EnvelopeCache } from './envelope-cache.js';
import { ObjectCache } from './object-cache.js';
import { OverrideCache } from './override-cache.js';
import { Partition } from './partition.js';
import { PolicyIndex } from './policy-index.js';
import { ProfileCache } from './profile-cache.js';
import { givesSameProperties, PropertyCache } from './property-cache.js';
import { RolloutCaches } from './rollout-cache.js';
import { ALL, TransformCache } from './transform-cache.js';
import { WorkCache } from './work-cache.js';
import { WorkStatusCache } from './work-status-cache.js';

/**
 * What depends on a cache. `required`: no delivery starts until it is listed. `optional`: delivery goes on without it,
 * and the readiness probe tells why it is missing. `private`: only its owner.
 */
type Importance = 'required' | 'optional' | 'private';

type Stored = Cached & { readonly metadata: Metadata };

/** The change of a stored object that made a policy compile differently. There is none if discovery did. */
export interface PolicyCause {
  readonly of: 'policy' | 'binding';
  readonly change: Change<Stored>;
  readonly earlier: CompiledPolicy;
}

/** Where a change of an object comes from: its type's cache, or the Envelopes. */
export interface ObjectOrigin {
  readonly asOf: number;
  readonly source: { readonly type: Pick<ResourceType, 'kind'> };
}

interface CacheEvents {
  /** A cache needs an informer. */
  follow: [cache: Cache<Cached>, name: string];
  /** A compiled policy has changed. */
  policy: [name: string, cause?: PolicyCause];
  cluster: [name: string, change: Change<ObjectInfo>];
  /** The session has ended, so watches that have no informer must stop. */
  close: [];
  /** Other types of workload may need to be watched. */
  types: [];
  /** Discovery has found other types. */
  catalog: [];
  /** The `change` events of every cache in `objects`, and the changes of the objects that Envelopes hold. */
  object: [change: Change<ObjectInfo>, origin: ObjectOrigin];
  /** The `health` events of every cache in `objects`. */
  objectsHealth: [cache: ObjectCache, firstList: boolean];
  /** The `health` event of every required cache. */
  health: [cache: AnyCache, firstList: boolean];
  /** Objects of this type, or of every type if it is `ALL`, may have to be delivered differently. */
  transforms: [type: string];
  /** `profiles` may answer differently for this type key, or for every type if it is `ALL`. */
  profiles: [type: string];
  /** What templates read of this cluster has changed, or of every cluster if it is `ALL`. */
  properties: [cluster: string];
  /** Through Overrides, the policy may render this object, or each if it is `ALL`, differently for a cluster, or any. */
  rendering: [policy: string, key: string, cluster?: string];
}

/** The members of `Caches` that a controller reads. It can fill no cache through them, and replace none. */
export type CacheReader<Name extends keyof Caches> = { readonly [N in Name]: ReadOnly<Caches[N]> };

type ReadOnly<T> = T extends Cache<infer Item> ? Lister<Item> & Readonly<Omit<T, keyof Cache<Item>>> : T;

/** One replica's caches of the hub, and the facts that they give. Only the root, features and tools see it whole. */
export class Caches extends EventEmitter<CacheEvents> implements FleetFacts {
  catalog: Catalog;
  /** Which fields the installed CRDs store, if they could be read. */
  schemas: { policy?: CrdSchema; binding?: CrdSchema } = {};
  readonly desiredSource: DesiredSource;
  readonly policyIndex: PolicyIndex;
  readonly policies: Cache<BindingPolicy & Cached>;
  readonly bindings: Cache<Binding & Cached>;
  /** This and `workStatuses` may hold only some policies' objects. `partition` answers for the rest. */
  readonly works: WorkCache;
  readonly partition: Partition;
  /** Whether Bindery writes the works. If another transport does, no policy depends on their cache. */
  readonly delivers: boolean;
  /** Caches of the ManifestWorks that features write, which belong to no Binding. */
  readonly featureWorks: { readonly items: ReadonlyMap<string, Work>; inCluster(cluster: string): readonly Work[] }[] =
    [];
  /** What holds back each policy's ManifestWorks, which the works cannot show. Only for this replica's policies. */
  readonly waits = new Map<string, readonly Wait[]>();
  readonly transforms: TransformCache;
  readonly profiles: ProfileCache;
  readonly properties: PropertyCache;
  readonly overrides: OverrideCache;
  readonly rollouts: RolloutCaches;
  readonly workStatuses: WorkStatusCache;
  readonly clusters: ObjectCache;
  readonly namespaces: ObjectCache;
  readonly crds: ObjectCache;
  readonly apiServices: ObjectCache;
  /** What they hold is not in `objects`, but outranks it in every fact. */
  readonly envelopes: EnvelopeCache;
  /** By type key: the three above, and the types of workload that are watched. */
  readonly objects = new Map<string, ObjectCache>();
  /** Whether the caches of workloads keep each object's `spec.type`, for which whole objects must be listed. */
  keepsSpecTypes = false;
  /** Set in a controller. A command works references out for itself. */
  references: ReferenceSource | undefined;
  /** Set in a controller that delivers. */
  revisions: RevisionSource | undefined;
  /** Sets of type keys that are watched beside the policies' own. */
  readonly watchedTypes: ReadonlySet<string>[] = [];
  private readonly onlyNamespace: string | undefined;
  private readonly followed = new Map<AnyCache, Importance>();
  /** Stands in for each type that `--restrict-to-namespace` hides wholly. It is never listed, and never loading. */
  private readonly hidden: ObjectCache;
  private readonly destinations = new WeakMap<CompiledPolicy, { version: number; names: string[] }>();

  constructor(hub: { wds: KubeClient; its: KubeClient; settings: Settings; identity: string }, catalog: Catalog) {
    super();
    // Each feature subscribes, and there is no leak to warn of.
    this.setMaxListeners(0);
    const { wds, its, settings, identity } = hub;
    this.onlyNamespace = settings.restrictToNamespace;
    this.catalog = catalog;
    this.delivers = settings.controllers.includes('transport');
    this.desiredSource = desiredSourceFor(settings);
    this.policyIndex = new PolicyIndex(this.desiredSource);
    this.policies = new Cache({ client: wds, type: POLICIES, slim: byName<BindingPolicy> });
    this.bindings = new Cache({ client: wds, type: BINDINGS, slim: byName<Binding> });
    this.policies.on('change', (change) => this.recompile(keyOfChange(change), { of: 'policy', change }));
    this.bindings.on('change', (change) => this.recompile(keyOfChange(change), { of: 'binding', change }));
    const create = {
      works: (): WorkCache => new WorkCache(its, settings, identity, () => this.catalog),
      statuses: (): WorkStatusCache => new WorkStatusCache(its, settings.wdsName),
    };
    this.works = create.works();
    this.transforms = new TransformCache(wds);
    this.transforms.onRemovalsChange = (type) => {
      // No policy lists a wrapped type among its `types`, so each must look for itself.
      const isWrapped = this.catalog.wrapped.some((each) => typeKey(each) === type);
      this.emit('transforms', isWrapped ? ALL : type);
    };
    this.transforms.on('health', (firstList) => firstList && this.emit('transforms', ALL));
    this.properties = new PropertyCache(its);
    this.properties.onFirstUse = () => this.followProperties();
    this.overrides = new OverrideCache(wds);
    this.overrides.onFirstUse = () => this.follow(this.overrides, 'optional');
    this.rollouts = new RolloutCaches(wds);
    this.rollouts.onFirstUse = () => this.rollouts.caches.forEach((cache) => this.follow(cache, 'optional'));
    this.workStatuses = create.statuses();
    this.workStatuses.onFirstUse = () => this.follow(this.workStatuses, 'optional');
    this.partition = new Partition(this.works, this.workStatuses, create);
    this.on('close', () => this.partition.close());
    this.clusters = new ObjectCache(its, CLUSTERS);
    this.clusters.on('change', (change) => this.emit('cluster', (change.after ?? change.before)?.name ?? '', change));
    this.namespaces = this.addObjects(new ObjectCache(wds, NAMESPACES));
    this.crds = this.addObjects(new ObjectCache(wds, CRDS));
    this.apiServices = this.addObjects(new ObjectCache(wds, API_SERVICES));
    this.envelopes = new EnvelopeCache(wds, catalog, this.onlyNamespace, {
      object: (change, kind) => this.wrappedChanged(change, kind),
      types: () => this.setCatalog(this.catalog),
      listed: () => [...this.policyIndex.names()].forEach((name) => this.emit('policy', name)),
    });
    this.profiles = new ProfileCache(wds, this.crds, (type) => this.emit('profiles', type));
    this.hidden = Object.assign(new ObjectCache(wds, NAMESPACES), { synced: true });
  }

  /** Has an informer keep the cache filled, unless one does already. */
  follow<T extends Cached>(cache: Cache<T>, importance: Importance, name = typeKey(cache.source.type)): void {
    if (this.followed.has(cache)) return;
    this.followed.set(cache, importance);
    if (importance === 'required') cache.on('health', (firstList) => this.emit('health', cache, firstList));
    this.emit('follow', cache as unknown as Cache<Cached>, name);
  }

  followedAs(importance: Importance): AnyCache[] {
    return [...this.followed.keys()].filter((cache) => this.followed.get(cache) === importance);
  }

  /** Every cache that some delivery may depend on. */
  forDelivery(): AnyCache[] {
    return [
      ...this.followedAs('required'),
      ...(this.properties.followed ? [this.properties] : []),
      ...this.objects.values(),
    ];
  }

  /** Has each cache find out how far the server has got, for a writer that may have missed what others wrote. */
  catchUp(): void {
    for (const cache of this.forDelivery()) if (cache !== this.works) cache.catchUp();
  }

  setCatalog(catalog: Catalog): void {
    this.envelopes.setCatalog(catalog);
    this.catalog = catalog.withWrapped(this.envelopes.wrapped.types);
    this.partition.reparseOpaque();
    for (const name of [...this.policyIndex.names()]) this.recompile(name);
    this.emit('catalog');
  }

  /** Under `--restrict-to-namespace`, only that Namespace and what is in it. Of the rest nothing is known. */
  sees(ref: ObjectRef): boolean {
    const only = this.onlyNamespace;
    return only === undefined || only === (typeKey(ref) === typeKey(NAMESPACES) ? ref.name : ref.namespace);
  }

  /** Whether it can see any object of the type. */
  seesType(type: GroupResource): boolean {
    if (this.onlyNamespace === undefined || typeKey(type) === typeKey(NAMESPACES)) return true;
    return this.catalog.find(type)?.namespaced ?? true;
  }

  cacheOf(type: GroupResource): ObjectCache | undefined {
    return this.seesType(type) ? this.objects.get(typeKey(type)) : this.hidden;
  }

  /** Adds an empty cache for the workloads of a type that it sees. */
  addType(type: ResourceType): ObjectCache {
    const cache = new ObjectCache(this.policies.source.client, type, {
      namespace: this.onlyNamespace,
      specTypes: this.keepsSpecTypes,
    });
    return this.addObjects(cache);
  }

  object(ref: ObjectRef): Fact<ObjectInfo> {
    return this.sees(ref) ? factOf(this.envelopes.wrappingOf(ref), () => this.plainObject(ref)) : 'unknown';
  }

  /** The hub's own object, whether or not an Envelope outranks it. The hub's APIServices are no workload. */
  plainObject(ref: ObjectRef): Fact<ObjectInfo> {
    if (travelsOnlyWrapped(ref)) return 'absent';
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

  stateOf(policy: CompiledPolicy): Fact<PolicyStateSpec> {
    return this.rollouts.stateOf(policy);
  }

  /** The clusters that a policy selects, sorted. */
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

  /** At least every policy that selects the object, given these facts about it and its namespace. */
  policiesMatching(ref: ObjectRef, object: Fact<ObjectInfo>, namespace: Fact<ObjectInfo>): Iterable<CompiledPolicy> {
    if (object === 'absent') return [];
    if (object === 'unknown' || namespace === 'unknown') {
      const mayWant = (policy: CompiledPolicy): boolean => policy.matchType(ref) === 'yes' || followsType(policy, ref);
      // A frozen policy matches no type, but an object may still be moving to it.
      return [...this.policyIndex.index.all()].filter((policy) => mayWant(policy.unfrozen ?? policy));
    }
    return this.policyIndex.index.candidates(object, namespace === 'absent' ? undefined : namespace.labels);
  }

  namespaceOf(ref: ObjectRef): Fact<ObjectInfo> {
    if (ref.namespace === '') return 'absent';
    const namespace = refTo(NAMESPACES, '', ref.namespace);
    return factOf(this.envelopes.wrappingOf(namespace), () => factIn(this.namespaces, namespace.key));
  }

  placementOf(policy: CompiledPolicy, cluster: string): Verdict {
    return policy.matchCluster(cluster, this);
  }

  readonly follows: Follows = (policy, ref, cluster) =>
    followsType(policy, ref) ? (this.references?.follows(policy, ref, cluster) ?? 'unknown') : 'no';

  worksOf(binding: string, cluster: string, objectKey?: string): Work[] | 'unknown' {
    const { works } = this;
    this.partition.borrow(binding);
    if (!works.knows(binding)) return 'unknown';
    return objectKey === undefined ? works.inMailbox(binding, cluster) : works.holders(binding, objectKey, cluster);
  }

  knownCarriers(objectKey: string, cluster: string): Work[] {
    return this.works.carriers(objectKey, cluster);
  }

  /** As `knownCarriers`, but the works of the policies that want the object there are among them, or soon will be. */
  wantingCarriers(ref: ObjectRef, cluster: string): Work[] {
    for (const candidate of this.works.whole ? [] : this.policiesFor(ref)) {
      const policy = candidate.unfrozen ?? candidate;
      const isFollowed = this.follows(policy, ref, cluster) === 'yes' && this.placementOf(policy, cluster) === 'yes';
      if (isFollowed || matchDelivery(policy, ref, cluster, this) === 'yes') this.partition.borrow(policy.name);
    }
    return this.knownCarriers(ref.key, cluster);
  }

  private followProperties(): void {
    const { properties, clusters } = this;
    this.follow(properties, 'private', PROPERTIES_NAMESPACE);
    properties.on('change', (change) => this.emit('properties', keyOfChange(change)));
    properties.on('health', () => this.emit('properties', ALL));
    clusters.on('health', () => this.emit('properties', ALL));
    this.on(
      'cluster',
      (name, { before, after }) => givesSameProperties(before, after) || this.emit('properties', name),
    );
  }

  private addObjects(cache: ObjectCache): ObjectCache {
    this.objects.set(typeKey(cache.source.type), cache);
    cache.on('change', (change) => {
      // The body of an object that an Envelope outranks must not pass for the manifest.
      const isOutranked = this.envelopes.wrapped.holders.has(keyOfChange(change));
      this.emit('object', isOutranked ? { ...change, whole: undefined } : change, cache);
    });
    return cache.on('health', (firstList) => this.emit('objectsHealth', cache, firstList));
  }

  /** Where no Envelope holds the object, before the change or after it, the plain one takes its place. */
  private wrappedChanged(change: Change<ObjectInfo>, kind: string): void {
    const ref = change.after ?? change.before;
    const plain = ref && this.objects.get(typeKey(ref))?.items.get(ref.key);
    const origin = { asOf: this.envelopes.asOf, source: { type: { kind } } };
    this.emit('object', { ...change, before: change.before ?? plain, after: change.after ?? plain }, origin);
  }

  private recompile(name: string, cause?: Omit<PolicyCause, 'earlier'>): void {
    const { policyIndex } = this;
    const [earlier, typesVersion] = [this.policy(name), policyIndex.typesVersion];
    const stored = { policy: this.policies.items.get(name), binding: this.bindings.items.get(name) };
    const changed = policyIndex.update(name, stored, this.catalog);
    if (policyIndex.typesVersion !== typesVersion) this.emit('types');
    if (changed) this.emit('policy', name, cause && { ...cause, earlier });
  }
}

function factIn(cache: ObjectCache, key: string): Fact<ObjectInfo> {
  return cache.items.get(key) ?? (cache.synced ? 'absent' : 'unknown');
}
