import { typeKey } from '../../api/identity.js';
import { SECRETS } from '../../api/well-known.js';
import { keyOfChange } from '../../cache/cache.js';
import type { ShardedActors } from '../../runtime/behaviour.js';
import { digest } from '../../util/text.js';
import type { FeatureFactory, Manager } from '../feature.js';
import { admissionFor } from './admission.js';
import { MANAGED_RESOURCES } from './api.js';
import { ResourceController, type ResourceMessage } from './controller.js';
import { GarbageCollector } from './garbage-collector.js';
import { ResourceCaches } from './resource-caches.js';
import { roleOf } from './role.js';
import { resourceSettingsFrom } from './settings.js';
import { Workers } from './workers.js';

/** Gardener's ManagedResources: applies the objects in their Secrets to one target cluster. */
export const feature: FeatureFactory = async (config) => {
  const { settings: shared, resources: options, wds } = config;
  if (!shared.controllers.includes('resources')) return {};
  const settings = resourceSettingsFrom(options, shared.restrictToNamespace);
  const target = options?.target === undefined ? wds : await config.connect(options.target, 'target');
  let caches: ResourceCaches;
  return {
    crds: [{ client: wds, types: [MANAGED_RESOURCES] }],
    admission: admissionFor(settings),
    shardGroup: digest(JSON.stringify([settings.class, settings.namespaces, settings.garbageCollector]), 12),
    prepare: async () => void (caches = await ResourceCaches.open(wds, target, settings)),
    start: (manager) => start(manager, caches),
  };
};

function start(manager: Manager, caches: ResourceCaches): void {
  const { services } = manager;
  const workers = new Workers(caches.settings.workers, (name) => actors.send(name, { type: 'workerAcquired' }));
  const actors: ShardedActors<ResourceMessage> = manager.addActors({
    kind: 'resource',
    names: () => caches.keys(),
    exists: (name) => roleOf(caches.settings.class, caches.get(name)) !== 'none',
    create: (context) => new ResourceController({ ...services, ...context, caches, workers }),
  });
  const secretChanged = (names: Iterable<string>): void => {
    for (const name of names) actors.send(name, { type: 'secretChanged' });
  };
  for (const [scope, { resources, secrets }] of caches.scopes) {
    resources.on('change', (change) => actors.sync(keyOfChange(change), { type: 'resourceChanged' }));
    secrets.on('change', (change) => secretChanged(caches.secretUsers.get(keyOfChange(change))));
    // A Secret that an actor has read, and that was deleted before the first list, makes no event.
    secrets.on('health', (firstList) => firstList && secretChanged(resources.items.keys()));
    manager.caches.follow(resources, 'private', `${typeKey(MANAGED_RESOURCES)}/${scope}`);
    manager.caches.follow(secrets, 'private', `${typeKey(SECRETS)}/${scope}`);
  }
  const collectors = caches.settings.garbageCollector ? ['garbage'] : [];
  manager.addActors({
    kind: 'collector',
    names: () => collectors,
    exists: (name) => collectors.includes(name),
    create: (context) => new GarbageCollector({ ...services, ...context, caches }),
  });
  manager.notes.push(() => caches.problems());
  manager.onResync(() => caches.target.resync());
}
