import { keyOfChange } from '../src/cache/cache.js';
import type { Caches } from '../src/cache/caches.js';
import { wakeKey, type WakeKey } from '../src/model/wake-keys.js';
import type { ActorSystem } from './system.js';

/** Announces each change in the caches under its keys, to the actors that wait for them. */
export function announceChanges(caches: Caches, system: Pick<ActorSystem, 'wake' | 'wakePaced'>): void {
  const wake = (key: WakeKey): void => system.wakePaced(key);
  const listsChanged = (shared: boolean): void => {
    wake(wakeKey.lists);
    if (shared) system.wake(wakeKey.sharedLists);
  };
  caches.on('health', () => listsChanged(true));
  caches.on('catalog', () => listsChanged(true));
  caches.on('objectsHealth', (cache) => listsChanged(cache === caches.namespaces));
  caches.workStatuses.on('health', () => listsChanged(false));
  // An object of a type that discovery does not list is `unknown` for as long as its CRD exists.
  caches.crds.on('change', ({ before, after }) => !(before && after) && listsChanged(false));
  caches.on('policy', () => wake(wakeKey.selectors));
  caches.policies.on('change', (change) => wake(wakeKey.policy(keyOfChange(change))));
  caches.bindings.on('change', (change) => wake(wakeKey.policy(keyOfChange(change))));
  caches.on('cluster', (name) => wake(wakeKey.cluster(name)));
  caches.works.on('change', ({ before, after }) => {
    wake(wakeKey.mailbox((after ?? before)?.cluster ?? ''));
    for (const work of [before, after]) for (const { ref } of work?.entries ?? []) wake(wakeKey.object(ref));
  });
  caches.workStatuses.on('change', ({ before, after }) => {
    for (const status of [before, after]) {
      if (status === undefined) continue;
      wake(wakeKey.mailbox(status.cluster));
      wake(wakeKey.object(status.ref));
    }
  });
}
