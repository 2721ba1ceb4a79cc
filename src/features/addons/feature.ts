import { WORK_STATUSES } from '../../api/well-known.js';
import type { Changed } from '../../runtime/behaviour.js';
import type { FeatureFactory, Manager } from '../feature.js';
import { Addons } from './addons.js';
import { admissionFor } from './admission.js';
import { DEPLOYMENTS, INSTALLATIONS, REGISTRATIONS } from './api.js';
import { routeEvents } from './events.js';
import { addonGate, addonKey, addonMemberGate } from './gates.js';
import { addonWaits } from './ordering.js';
import { RegistrationController } from './registration-controller.js';
import { isSeed, SeedController, seedNames, type SeedMessage } from './seed-controller.js';

/** Gardener's extensions: installs an add-on's chart on each member that needs it, in order with the workloads. */
export const feature: FeatureFactory = ({ settings, wds, its }) => {
  if (!settings.controllers.includes('addons')) return { admission: admissionFor() };
  let addons: Addons | undefined;
  return {
    admission: admissionFor(() => [...(addons?.stored.items.values() ?? [])]),
    crds: [
      { client: its, types: [WORK_STATUSES], optional: true },
      { client: wds, types: [REGISTRATIONS, DEPLOYMENTS, INSTALLATIONS] },
    ],
    start: (manager) => start(manager, (addons = new Addons(manager.services))),
  };
};

function start(manager: Manager, addons: Addons): void {
  const { caches, services } = manager;
  const deps = { ...services, addons };
  caches.keepsSpecTypes = true;
  caches.workStatuses.use();
  caches.follow(addons.stored, 'required');
  caches.follow(addons.deployments, 'required');
  caches.follow(addons.installations, 'required');
  caches.follow(addons.works, 'required', 'addon-works');
  caches.follow(addons.secrets, 'private', 'registry-secrets');
  caches.featureWorks.push({ items: addons.works.items, inCluster: (cluster) => addons.worksOn(cluster) });
  manager.gates.push(addonGate(deps));
  manager.memberGates.push(addonMemberGate(deps));
  manager.conditionSources.push({
    problems: (policy) => {
      const needs = policy.extensions === undefined ? undefined : addons.needsOf(policy);
      return typeof needs === 'object' ? needs.problems : [];
    },
    waits: (policy, cluster) => {
      const waits = addonWaits(deps, { policy, cluster });
      return waits === 'unknown' ? [] : waits.filter(({ failed }) => failed);
    },
    wakeOn: (name) => [addonKey.registrations, addonKey.user(name)],
  });
  const registrations = manager.addActors<Changed>({
    kind: 'registration',
    names: () => addons.stored.items.keys(),
    exists: (name) => addons.stored.items.has(name),
    create: (context) => new RegistrationController({ ...deps, ...context }),
  });
  const seeds = manager.addActors<SeedMessage>({
    kind: 'addons',
    names: () => seedNames(deps),
    exists: (name) => isSeed(deps, name),
    create: (context) => new SeedController({ ...deps, ...context }),
  });
  routeEvents(manager, addons, { seeds, registrations });
}
