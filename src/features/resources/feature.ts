import { typeKey } from '../../api/identity.js';
import { SECRETS } from '../../api/well-known.js';
import { digest } from '../../util/text.js';
import type { FeatureFactory, Manager } from '../feature.js';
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
  let site: ResourceCaches;
  return {
    crds: [{ client: wds, types: [MANAGED_RESOURCES] }],
    shardGroup: digest(JSON.stringify([settings.class, settings.namespaces, settings.garbageCollector]), 12),
    prepare: async () => void (site = await ResourceCaches.open(wds, { settings, target })),
    start: (manager) => start(manager, site),
  };
};

function start(manager: Manager, site: ResourceCaches): void {
  const { caches, services } = manager;
  for (const [scope, { resources, secrets }] of site.scopes) {
    caches.follow(resources, 'private', `${typeKey(MANAGED_RESOURCES)}/${scope}`);
    caches.follow(secrets, 'private', `${typeKey(SECRETS)}/${scope}`);
  }
  // The name is the ManagedResource's `namespace/name`.
  const actors = manager.addActors<ResourceMessage>({
    kind: 'resource',
    names: () => site.keys(),
    exists: (name) => roleOf(site.settings.class, site.get(name)) !== 'none',
    create: (context) => new ResourceController({ ...services, ...context }, site),
  });
  site.onResource = (key) => actors.sync(key, { type: 'resourceChanged' });
  site.onSecret = (key) => actors.send(key, { type: 'secretChanged' });
  const collectors = site.settings.garbageCollector ? ['garbage'] : [];
  manager.addActors({
    kind: 'collector',
    names: () => collectors,
    exists: (name) => collectors.includes(name),
    create: (context) => new Collector({ ...services, ...context }, site),
  });
  manager.notes.push(() => site.troubles());
  manager.onResync(() => site.target.resync());
}
