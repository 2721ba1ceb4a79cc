import { isDeepStrictEqual } from 'node:util';
import { WORK_STATUSES } from '../../api/well-known.js';
import { keyOfChange } from '../../cache/cache.js';
import { selectsAlike } from '../../model/object-info.js';
import { wakeKey, type WakeKey } from '../../model/wake-keys.js';
import type { Changed } from '../../runtime/behaviour.js';
import { Debounce, MICROTASKS } from '../../runtime/debounce.js';
import type { FeatureFactory, Manager } from '../feature.js';
import { Addons } from './addons.js';
import { admissionFor } from './admission.js';
import { DEPLOYMENTS, INSTALLATIONS, REGISTRATIONS } from './api.js';
import { addonGate, addonMemberGate, NEEDS_KEY } from './gates.js';
import { addonWaits } from './ordering.js';
import { usersIn } from './record.js';
import { Registrar } from './registrar.js';
import { isSeed, SeedKeeper, type SeedMessage } from './seed-keeper.js';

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
  const view = { ...services, addons };
  caches.keepsSpecTypes = true;
  caches.workStatuses.use();
  caches.follow(addons.stored, 'required');
  caches.follow(addons.deployments, 'required');
  caches.follow(addons.installations, 'required');
  caches.follow(addons.works, 'required', 'addon-works');
  caches.follow(addons.secrets, 'private', 'registry-secrets');
  caches.featureWorks.push({ items: addons.works.items, inCluster: (cluster) => addons.worksOn(cluster) });
  manager.gates.push(addonGate(view));
  manager.memberGates.push(addonMemberGate(view));
  manager.conditionSources.push({
    problems: (policy) => {
      const needs = policy.extensions === undefined ? undefined : addons.needsOf(policy);
      return typeof needs === 'object' ? needs.problems : [];
    },
    waits: (policy, cluster) => {
      const waits = addonWaits(view, policy, cluster);
      return waits === 'unknown' ? [] : waits.filter(({ failed }) => failed);
    },
    wakeOn: (name) => [REGISTRATIONS_KEY, userKey(name)],
  });
  addActors(manager, addons);
}

function userKey(policy: string): WakeKey {
  return `add-ons of ${policy}`;
}

function addActors(manager: Manager, addons: Addons): void {
  const { caches } = manager;
  const services = { ...manager.services, addons };
  const seedNames = (): Set<string> =>
    new Set([
      ...[...caches.clusters.items.values()].map(({ name }) => name),
      ...addons.installations.groups(),
      ...addons.works.groups(),
    ]);
  const registrars = manager.addActors<Changed>({
    kind: 'registration',
    names: () => addons.stored.items.keys(),
    exists: (name) => addons.stored.items.has(name),
    create: (context) => new Registrar({ ...services, ...context }),
  });
  const seeds = manager.addActors<SeedMessage>({
    kind: 'addons',
    names: seedNames,
    exists: (name) => isSeed(services, name),
    create: (context) => new SeedKeeper({ ...services, ...context }),
  });
  const registrationChanged = (name = ''): void => registrars.send(name, { type: 'changed' });
  const installationChanged = (cluster = ''): void => {
    seeds.sync(cluster, { type: 'installationChanged' });
    manager.wake(wakeKey.mailbox(cluster));
  };
  const needs = new Debounce(MICROTASKS, () => {
    for (const cluster of seedNames()) seeds.sync(cluster, { type: 'needsChanged' });
    manager.wake(NEEDS_KEY);
  });
  const needsChanged = (): void => needs.schedule();
  const chartsChanged = (): void => {
    needsChanged();
    for (const name of addons.stored.items.keys()) registrationChanged(name);
  };

  caches
    .on('policy', needsChanged)
    .on('catalog', needsChanged)
    .on('objectsHealth', needsChanged)
    .on('health', chartsChanged);
  caches.on('object', ({ before, after }, cache) => {
    if (!selectsAlike(before, after) && (cache === caches.namespaces || addons.serves(cache.source.type.kind)))
      needsChanged();
  });
  caches.clusters.on('change', ({ before, after }) =>
    seeds.sync((after ?? before)?.name ?? '', { type: 'needsChanged' }),
  );
  caches.workStatuses.on('health', needsChanged).on('change', ({ before, after }) => {
    const cluster = (after ?? before)?.cluster ?? '';
    if (addons.works.under(cluster).size > 0) seeds.send(cluster, { type: 'installationChanged' });
  });
  addons.stored.on('health', (firstList) => firstList && manager.replan());
  addons.stored.on('change', (change) => {
    const { before, after } = change;
    registrars.sync(keyOfChange(change), { type: 'changed' });
    // Its status counts too, since that settles which of two primary registrations serves a pair.
    const alike =
      before?.metadata.generation === after?.metadata.generation && isDeepStrictEqual(before?.status, after?.status);
    if (before?.metadata.uid === after?.metadata.uid && alike) return;
    const { watchesHealth } = addons.stored.synced ? addons : {};
    addons.registrationsChanged();
    chartsChanged();
    if (!addons.stored.synced) return;
    if (watchesHealth !== addons.watchesHealth) manager.replan();
    manager.wake(REGISTRATIONS_KEY);
  });
  addons.deployments.on('change', chartsChanged);
  addons.secrets.on('change', chartsChanged).on('health', chartsChanged);
  addons.installations.on('change', ({ before, after }) => {
    const { seedRef, registrationRef } = (after ?? before)?.spec ?? {};
    installationChanged(seedRef?.name);
    if (after === undefined) registrationChanged(registrationRef?.name);
    for (const policy of Object.keys(usersIn(after ?? before))) manager.wake(userKey(policy));
  });
  addons.works.on('change', ({ before, after }) => {
    installationChanged((after ?? before)?.cluster);
    if (after === undefined) registrationChanged(before?.part?.registration);
  });
}

const REGISTRATIONS_KEY: WakeKey = 'add-on registrations';
