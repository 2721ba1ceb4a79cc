import { apiVersionOf, typeKey } from '../src/api/identity.js';
import type { AnyCache, Cache, Cached } from '../src/cache/cache.js';
import { DiscoveryPoller } from '../src/cache/discovery.js';
import { Informer, type InformerMessage } from '../src/cache/informer.js';
import type { Changed } from '../src/runtime/behaviour.js';
import { Debounce, MICROTASKS } from '../src/runtime/debounce.js';
import type { AnyActor } from './actor.js';
import type { ActorManager } from './manager.js';

/**
 * Adds an informer for each cache that is followed, now or later, and an actor for discovery. Of the workloads, only
 * the types that somebody needs are watched. `onMissing` hears of each type that turns out not to be served.
 */
export function addInformers(manager: ActorManager, onMissing: (source: AnyCache['source']) => void): void {
  const { caches, services } = manager;
  const spawn = <T extends Cached>(cache: Cache<T>, name: string): AnyActor =>
    manager.spawn<InformerMessage<T>>(name, {
      kind: 'informer',
      create: ({ io }, send) => new Informer(cache, io, send, () => onMissing(cache.source)),
    });
  caches.on('follow', (cache, name) => manager.stopped || spawn(cache, name));
  caches.follow(caches.policies, 'required');
  caches.follow(caches.bindings, 'required');
  caches.follow(caches.clusters, 'required');
  for (const cache of caches.objects.values()) caches.follow(cache, 'private');

  const discovery = manager.addActor<Changed>('wds', {
    kind: 'discovery',
    create: ({ io }) => new DiscoveryPoller({ ...services, caches, io }),
  });
  for (const cache of [caches.crds, caches.apiServices]) {
    cache.on('change', () => cache.synced && discovery({ type: 'changed' }));
  }

  const ofWorkloads = new Map<string, AnyActor>();
  // A list of policies asks once for each of them.
  const syncTypes = new Debounce(MICROTASKS, () => {
    if (manager.stopped) return;
    const isNeeded = (key: string): boolean =>
      caches.policyIndex.namesByType.get(key).size > 0 || caches.watchedTypes.some((types) => types.has(key));
    const types = caches.catalog.types.filter((type) => caches.seesType(type) && isNeeded(typeKey(type)));
    const needed = new Map(types.map((type) => [typeKey(type), type]));
    for (const [key, actor] of ofWorkloads) {
      const [type, watched] = [needed.get(key), caches.objects.get(key)?.source.type];
      if (type && watched && apiVersionOf(type) === apiVersionOf(watched) && type.kind === watched.kind) continue;
      void actor.stop();
      manager.unsharded.delete(actor);
      ofWorkloads.delete(key);
      caches.objects.delete(key);
    }
    for (const [key, type] of needed) {
      if (!caches.objects.has(key)) ofWorkloads.set(key, spawn(caches.addType(type), key));
    }
  });
  caches.on('types', () => {
    // A replica that only serves members or ManagedResources reads no workload.
    if (caches.delivers || caches.desiredSource.writesBindings || caches.watchedTypes.length > 0) syncTypes.schedule();
  });
}
