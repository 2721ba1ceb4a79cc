import { refOfKey, typeKey, type ObjectRef } from '../../api/identity.js';
import { FOLLOW } from '../../api/marks.js';
import { NAMESPACES } from '../../api/well-known.js';
import type { Change } from '../../cache/cache.js';
import type { ObjectCache } from '../../cache/object-cache.js';
import { ALL } from '../../cache/transform-cache.js';
import { ReferenceCache } from '../../controllers/reference-cache.js';
import type { Follows, LiveSource } from '../../model/dependencies.js';
import { selectsAlike, type ObjectInfo } from '../../model/object-info.js';
import type { CompiledPolicy } from '../../model/policy/compiled-policy.js';
import { wakeKey } from '../../model/wake-keys.js';
import { mayRefer } from '../../stages/dependencies/references.js';
import type { Manager } from '../feature.js';
import { BodyCache } from './body-cache.js';
import { followsLive } from './live-references.js';

/** A controller's references. A namespace is looked after only from the moment that somebody asks about it. */
export class WatchedReferences extends ReferenceCache {
  private readonly bodies: BodyCache;

  constructor(private readonly manager: Manager) {
    super(manager.caches, (object) => this.bodies.get(object));
    this.bodies = new BodyCache(manager, (namespace) => this.changedIn(namespace));
    const { caches } = manager;
    const invalidate = (): void => this.invalidate();
    caches.on('object', (change) => this.objectChanged(change));
    caches.on('cluster', (name, { before, after }) => selectsAlike(before, after) || this.changedOn(name));
    caches.on('properties', (cluster) => this.changedOn(cluster));
    for (const event of ['objectsHealth', 'catalog', 'transforms', 'profiles'] as const) caches.on(event, invalidate);
    caches.envelopes.on('health', invalidate);
    caches.on('rendering', (name, key, cluster = ALL) => {
      if (!hasDependencies(caches.policy(name))) return;
      if (key === ALL) this.changedOn(cluster);
      else this.renderingChanged(refOfKey(key));
    });
    // A policy that comes or goes may have contested an object, or be the one whose rendering was awaited.
    const recontest = (): void => [...this.contested].forEach((namespace) => this.changedIn(namespace));
    caches.on('policy', recontest).partition.on('shards', recontest);
    caches.works.on('health', recontest).on('change', ({ before, after }) => {
      if (this.contested.size === 0) return;
      const refs = [...(before?.entries ?? []), ...(after?.entries ?? [])].map(({ ref }) => ref);
      for (const ref of refs) if (this.contested.has(ref.namespace)) this.renderingChanged(ref);
    });
  }

  override invalidate(): void {
    const namespaces = [...this.known.keys()];
    super.invalidate();
    for (const namespace of namespaces) this.manager.wake(wakeKey.references(namespace));
  }

  followsLive(source: LiveSource): Follows {
    return followsLive(source, this.manager.services, {
      objectsIn: (type, namespace) => this.objectsIn(type, namespace),
      referencesIn: (...where) => this.referencesIn(...where),
      bodyOf: (object) => this.bodies.peek(object),
      render: (...target) => this.render(...target),
    });
  }

  private renderingChanged(ref: ObjectRef): void {
    if (mayRefer(ref, this.caches.profiles)) this.changedIn(ref.namespace);
  }

  private changedOn(cluster: string): void {
    if (cluster === ALL) return this.invalidate();
    for (const [namespace, byCluster] of this.known) {
      if (byCluster.delete(cluster)) this.manager.wake(wakeKey.references(namespace));
    }
  }

  /** Whether some policy with dependencies may select the object or follow it. */
  private matters(object: ObjectInfo | undefined): boolean {
    const { caches } = this;
    const policies = object ? caches.policiesMatching(object, object, caches.namespaceOf(object)) : [];
    return [...policies].some(hasDependencies);
  }

  private changedIn(namespace: string): void {
    if (!this.known.has(namespace)) return;
    this.contested.delete(namespace);
    this.known.get(namespace)?.clear();
    this.manager.wake(wakeKey.references(namespace));
  }

  private objectChanged({ before, after, whole }: Change<ObjectInfo>): void {
    const object = after ?? before;
    if (object === undefined || this.known.size === 0) return;
    const namespace = typeKey(object) === NAMESPACES.resource ? object.name : object.namespace;
    if (!this.known.has(namespace)) return;
    // An object that no policy selects may still be the owner that another one waits to see.
    const owns = (cache: ObjectCache): boolean => [...cache.controlledBy(object.uid)].length > 0;
    const isOwner = (): boolean => [...this.caches.objects.values()].some(owns);
    if (object.namespace !== '' && !this.matters(before) && !this.matters(after) && !isOwner()) return;
    let isSame = selectsAlike(before, after) && before?.options[FOLLOW] === after?.options[FOLLOW];
    if (object.namespace !== '' && mayRefer(object, this.caches.profiles)) {
      const earlier = before && this.bodies.peek(before);
      const body = after && whole && this.bodies.set(after, whole);
      // A change of status alone leaves the stripped body as it was.
      isSame &&= earlier !== undefined && body?.hash === earlier.hash;
    }
    if (!isSame) this.changedIn(namespace);
  }
}

/** A move to a frozen policy waits for it, so what that policy would follow is asked too. */
function hasDependencies(policy: CompiledPolicy): boolean {
  return (policy.unfrozen ?? policy).dependencies !== undefined;
}
