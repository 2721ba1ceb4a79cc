import type { ObjectRef } from '../../api/identity.js';
import type { CacheReader } from '../../cache/caches.js';
import { mayBeCustom } from '../../model/catalog.js';
import type { ObjectInfo } from '../../model/object-info.js';
import type { CompiledPolicy, Facts } from '../../model/policy/compiled-policy.js';
import { sameModulation } from '../../model/policy/modulation.js';
import { admits } from '../../model/policy/type-test.js';
import type { Decision, Follower, SelectedObject } from '../../model/resolution.js';
import type { Manifest } from '../../model/work/manifest.js';
import { SetMap } from '../../util/collections.js';

/** A reason to match an object again. */
export interface DirtyObject {
  readonly ref: ObjectRef;
  /** Freshness of the cache that gave the reason, if not the object's own. */
  readonly asOf?: number;
  readonly body?: { readonly of: ObjectInfo; readonly make: () => Manifest };
}

/** All that can alter a selection. */
export type SelectionMessage =
  | { readonly type: 'policyChanged' }
  | ({ readonly type: 'objectChanged'; readonly key: string } & DirtyObject)
  /** The labels of the namespace with this key match differently. */
  | { readonly type: 'namespaceChanged'; readonly key: string }
  | { readonly type: 'clusterChanged'; readonly key: string };

export function mergeDirty(earlier: DirtyObject, later: DirtyObject): DirtyObject {
  const asOf = Math.min(earlier.asOf ?? Infinity, later.asOf ?? Infinity);
  return { ref: later.ref, asOf, body: later.body ?? earlier.body };
}

export type SelectionView = Facts &
  CacheReader<'namespaces' | 'clusters' | 'envelopes' | 'cacheOf' | 'policy' | 'policyAsOf'>;

/** The objects and clusters that one policy selects, kept up to date from the caches. */
export class Selection {
  readonly entries = new Map<string, SelectedObject>();
  destinations: ReadonlyMap<string, number> = new Map();
  serial = 0;
  /** True while the entries mix what two versions of the policy select, and must not be acted on. */
  resetting = false;
  private readonly keysByNamespace = new SetMap<string, string>();
  private readonly dirtyObjects = new Map<string, DirtyObject>();
  private readonly dirtyClusters = new Set<string>();
  private scans: Iterator<DirtyObject>[] = [];
  private changed = new Map<string, SelectedObject | undefined>();
  private destinationsChanged = false;

  /** `onMatch` is told how many objects each step has matched against the policy. Without a `follower` it has no dependencies. */
  constructor(
    public policy: CompiledPolicy,
    private readonly view: SelectionView,
    private readonly onMatch?: (objects: number) => void,
    private readonly follower?: Follower,
  ) {
    this.reset();
  }

  get busy(): boolean {
    const isDirty = this.dirtyObjects.size + this.dirtyClusters.size > 0 || this.scans.length > 0;
    return this.resetting || isDirty || this.follower?.busy === true;
  }

  receive(message: SelectionMessage): void {
    switch (message.type) {
      case 'policyChanged':
        this.policy = this.view.policy(this.policy.name);
        return this.reset();
      case 'objectChanged': {
        const earlier = this.dirtyObjects.get(message.key);
        return void this.dirtyObjects.set(message.key, earlier ? mergeDirty(earlier, message) : message);
      }
      case 'namespaceChanged':
        return this.rescanNamespace(message.key);
      case 'clusterChanged':
        return void this.dirtyClusters.add(message.key);
    }
  }

  private reset(): void {
    const { policy } = this;
    this.resetting = true;
    const asOf = Math.min(this.view.policyAsOf(policy), policy.namespaceClass ? this.view.namespaces.asOf : Infinity);
    this.scans = [allAsDirty(this.candidates(), asOf)];
    const clusters = policy.listed?.clusters ?? [...this.view.clusters.items.values()].map(({ name }) => name);
    this.destinations = new Map();
    this.matchClusters(clusters, this.view.policyAsOf(policy));
    this.follower?.reset(policy, this.destinations.keys());
  }

  private rescanNamespace(name: string): void {
    // An object that was deleted since is in no cache, and its event was routed by the namespace's new labels.
    this.scans.push(allAsDirty(this.selectedIn(name), this.view.namespaces.asOf));
    const wrapped = [...this.view.envelopes.wrapped.objects()].filter(({ namespace }) => namespace === name);
    this.scans.push(allAsDirty(wrapped, this.view.namespaces.asOf));
    for (const type of this.policy.types) {
      const objects = this.view.cacheOf(type)?.inNamespace(name);
      if (objects) this.scans.push(allAsDirty(objects, this.view.namespaces.asOf));
    }
  }

  private matchClusters(names: Iterable<string>, policyAsOf = Infinity): void {
    const asOf = Math.min(policyAsOf, this.policy.listed ? Infinity : this.view.clusters.asOf);
    let next: Map<string, number> | undefined;
    for (const name of names) {
      const selected = this.policy.matchCluster(name, this.view) === 'yes';
      if (selected === this.destinations.has(name)) continue;
      next ??= new Map(this.destinations);
      if (selected) next.set(name, asOf);
      else next.delete(name);
    }
    if (next === undefined) return;
    this.destinations = next;
    this.destinationsChanged = true;
    this.follower?.reset(this.policy, next.keys());
  }

  /**
   * Matches what is dirty until `yields`. After an edit of the policy nothing comes out until all is matched, since
   * otherwise the objects of the old version could reach the clusters of the new one.
   */
  step(yields: () => boolean): Decision | undefined {
    this.matchClusters(this.dirtyClusters);
    this.dirtyClusters.clear();
    let matched = 0;
    for (const next of this.takeDirty()) {
      this.match(next);
      matched += 1;
      if (yields()) break;
    }
    if (matched > 0) this.onMatch?.(matched);
    if (this.resetting && this.scans.length > 0) return undefined;
    for (const ref of this.follower?.step(yields) ?? []) this.match({ ref });
    if (!this.resetting && this.changed.size === 0 && !this.destinationsChanged) return undefined;
    this.serial += 1;
    const { serial, policy, destinations, changed: entries } = this;
    const decision = this.resetting ? this.everything() : { serial, policy, destinations, whole: false, entries };
    this.changed = new Map();
    this.resetting = this.destinationsChanged = false;
    return decision;
  }

  everything(): Decision {
    const { serial, policy, destinations } = this;
    return { serial, policy, destinations, whole: true, entries: new Map(this.entries) };
  }

  /** Events go before scans, so that a new object does not wait for the old ones. */
  private *takeDirty(): Generator<DirtyObject> {
    for (const [key, dirty] of this.dirtyObjects) {
      this.dirtyObjects.delete(key);
      yield dirty;
    }
    for (let scan = this.scans.at(-1); scan !== undefined; scan = this.scans.at(-1)) {
      const next = scan.next();
      if (next.done) this.scans.pop();
      else yield next.value;
    }
  }

  private *selectedIn(namespace: string): Generator<ObjectRef> {
    for (const key of this.keysByNamespace.get(namespace)) {
      const entry = this.entries.get(key);
      if (entry) yield entry.object;
    }
  }

  private *candidates(): Generator<ObjectRef> {
    for (const { object } of [...this.entries.values()]) yield object;
    if (this.policy.listed) {
      yield* this.policy.listed.objects;
      return;
    }
    yield* this.view.envelopes.wrapped.objects();
    for (const route of this.policy.routes) {
      const filter = { group: route.group, resources: route.resources && new Set(route.resources) };
      for (const type of this.policy.types) {
        if (admits(filter, type)) yield* this.view.cacheOf(type)?.candidates(route) ?? [];
      }
    }
  }

  private match({ ref, asOf, body: offered }: DirtyObject): void {
    const old = this.entries.get(ref.key);
    const { verdict, modulation } = this.policy.matchObject(ref, this.view);
    this.follower?.noteSelected(ref, verdict === 'yes');
    const followed = verdict === 'yes' ? undefined : this.follower?.followed(ref);
    const object = verdict === 'yes' || followed ? this.view.object(ref) : 'absent';
    if (typeof object === 'string') {
      if (this.entries.delete(ref.key)) this.changed.set(ref.key, undefined);
      this.keysByNamespace.delete(ref.namespace, ref.key);
      return;
    }
    if (this.policy.namespaceClass) this.keysByNamespace.add(ref.namespace, ref.key);
    if (old?.object === object && old.followed === followed && sameModulation(old.modulation, modulation)) return;
    const earlier = old?.body ?? old?.watched?.manifest;
    const kept = old?.object === object ? earlier : undefined;
    const body = offered?.of === object ? offered.make() : kept;
    const custom = mayBeCustom(object);
    const looksSame = old?.object.uid === object.uid && body !== undefined && body.hash === earlier?.hash;
    // An edit of a pruned field shows in the generation alone.
    const sameContent = looksSame && (!custom || old.object.generation === object.generation);
    const cache = object.envelope === undefined ? this.view.cacheOf(ref) : this.view.envelopes;
    const entry: SelectedObject = {
      object,
      modulation,
      asOf: Math.min(asOf ?? Infinity, cache?.asOf ?? -Infinity),
      body: custom ? undefined : body,
      watched: custom && body ? ((sameContent ? old.watched : undefined) ?? { manifest: body }) : undefined,
      contentVersion: sameContent ? old.contentVersion : object.resourceVersion,
      followed,
    };
    this.entries.set(ref.key, entry);
    this.changed.set(ref.key, entry);
  }
}

function* allAsDirty(refs: Iterable<ObjectRef>, asOf: number): Generator<DirtyObject> {
  for (const ref of refs) yield { ref, asOf };
}
