import { typeKey } from '../../api/identity.js';
import { SECRETS } from '../../api/well-known.js';
import { digest } from '../../util/text.js';
import type { FeatureFactory, Manager } from '../feature.js';
import { admissionFor } from './admission.js';
import { MANAGED_RESOURCES } from './api.js';
import { Collector } from './collector.js';
import { ResourceController, type ResourceMessage } from './controller.js';
import { ResourceCaches } from './resource-caches.js';
import { roleOf } from './role.js';
import { resourceSettingsFrom } from './settings.js';

/** Gardener's ManagedResources: applies the objects in their Secrets to one target cluster. */
export const feature: FeatureFactory = async ({
  settings: { controllers, restrictToNamespace },
  resources: options,
  wds,
  connect,
}) => {
  if (!controllers.includes('resources')) return {};
  const settings = resourceSettingsFrom(options, restrictToNamespace);
  const target = options?.target === undefined ? wds : await connect(options.target, 'target');
  let caches: ResourceCaches;
  return {
    crds: [{ client: wds, types: [MANAGED_RESOURCES] }],
    admission: admissionFor(settings),
    shardGroup: digest(JSON.stringify([settings.class, settings.namespaces, settings.garbageCollector]), 12),
    prepare: async () => void (caches = await ResourceCaches.open(wds, { settings, target })),
    start: (manager) => start(manager, caches),
  };
};

function start(manager: Manager, caches: ResourceCaches): void {
  const { services } = manager;
  for (const [scope, { resources, secrets }] of caches.scopes) {
    manager.caches.follow(resources, 'private', `${typeKey(MANAGED_RESOURCES)}/${scope}`);
    manager.caches.follow(secrets, 'private', `${typeKey(SECRETS)}/${scope}`);
  }
  // The name is the ManagedResource's `namespace/name`.
  const actors = manager.addActors<ResourceMessage>({
    kind: 'resource',
    names: () => caches.keys(),
    exists: (name) => roleOf(caches.settings.class, caches.get(name)) !== 'none',
    create: (context) => new ResourceController({ ...services, ...context, caches: caches }),
  });
  caches.onResource = (key) => actors.sync(key, { type: 'resourceChanged' });
  caches.onSecret = (key) => actors.send(key, { type: 'secretChanged' });
  const collectors = caches.settings.garbageCollector ? ['garbage'] : [];
  manager.addActors({
    kind: 'collector',
    names: () => collectors,
    exists: (name) => collectors.includes(name),
    create: (context) => new Collector({ ...services, ...context, caches: caches }),
  });
  manager.notes.push(() => caches.troubles());
  manager.onResync(() => caches.target.resync());
}
