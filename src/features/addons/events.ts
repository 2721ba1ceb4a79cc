import { isDeepStrictEqual } from 'node:util';
import { WAIT_FOR_RESTORE } from '../../api/marks.js';
import { NAMESPACES } from '../../api/well-known.js';
import { keyOfChange, type Change } from '../../cache/cache.js';
import { ALL } from '../../cache/transform-cache.js';
import { selectsAlike } from '../../model/object-info.js';
import type { WorkStatus } from '../../model/status/work-status.js';
import { wakeKey } from '../../model/wake-keys.js';
import type { Changed, ShardedActors } from '../../runtime/behaviour.js';
import { Debounce, MICROTASKS } from '../../runtime/debounce.js';
import type { Manager } from '../feature.js';
import type { Addons } from './addons.js';
import { addonKey } from './gates.js';
import { usersIn } from './installation.js';
import { seedNames, type SeedMessage } from './seed-controller.js';

interface Actors {
  readonly seeds: ShardedActors<SeedMessage>;
  readonly registrations: ShardedActors<Changed>;
}

/** Turns changes in the caches into messages for the add-ons' actors, and wake keys for whoever waits on a gate. */
export function routeEvents(manager: Manager, addons: Addons, { seeds, registrations }: Actors): void {
  const { caches } = manager;
  const registrationChanged = (name = ''): void => registrations.send(name, { type: 'changed' });
  const installationChanged = (cluster = ''): void => {
    seeds.sync(cluster, { type: 'installationChanged' });
    manager.wake(wakeKey.mailbox(cluster));
  };
  // A list tells of each object by itself, so its events are merged.
  const needs = new Debounce(MICROTASKS, () => {
    for (const cluster of seedNames({ caches, addons })) seeds.sync(cluster, { type: 'needsChanged' });
    manager.wake(addonKey.needs);
  });
  const needsChanged = (): void => needs.schedule();
  const chartsChanged = (): void => {
    needsChanged();
    for (const name of addons.stored.items.keys()) registrationChanged(name);
  };

  caches
    .on('policy', needsChanged)
    .on('catalog', needsChanged)
    .on('profiles', needsChanged)
    .on('objectsHealth', needsChanged)
    .on('health', chartsChanged);
  caches.on('object', ({ before, after }, { source }) => {
    const { kind } = source.type;
    const mayBeServed = kind === NAMESPACES.kind || addons.serves(kind);
    // An add-on that comes after a workload does not wait for the objects that wait for a restore.
    const isGatedAlike = before?.options[WAIT_FOR_RESTORE] === after?.options[WAIT_FOR_RESTORE];
    if ((mayBeServed && !selectsAlike(before, after)) || !isGatedAlike) needsChanged();
  });
  caches.clusters.on('change', ({ before, after }) => {
    seeds.sync((after ?? before)?.name ?? '', { type: 'needsChanged' });
    if (!selectsAlike(before, after)) manager.wake(addonKey.clusters);
  });
  caches.rollouts.on('target', (_policy, cluster) => {
    if (addons.stored.items.size === 0) return;
    if (cluster === ALL) return needsChanged();
    seeds.sync(cluster, { type: 'needsChanged' });
    manager.wake(wakeKey.mailbox(cluster));
  });
  caches.rollouts.states.on('change', ({ before, after }) => {
    if (before?.spec?.policyUid !== after?.spec?.policyUid) needsChanged();
  });
  const statusChanged = ({ before, after }: Change<WorkStatus>): void => {
    const cluster = (after ?? before)?.cluster ?? '';
    if (addons.works.under(cluster).size > 0) seeds.send(cluster, { type: 'installationChanged' });
  };
  caches.workStatuses.on('health', needsChanged).on('change', statusChanged);
  caches.partition
    .on('mailboxStatus', statusChanged)
    .on('mailboxHealth', (cluster) => seeds.send(cluster, { type: 'needsChanged' }))
    .on('shards', needsChanged);
  addons.stored.on('health', (firstList) => firstList && manager.replan());
  addons.stored.on('change', (change) => {
    const { before, after } = change;
    registrations.sync(keyOfChange(change), { type: 'changed' });
    // Its status counts too, since that settles which of two primary registrations serves a pair.
    const alike =
      before?.metadata.generation === after?.metadata.generation && isDeepStrictEqual(before?.status, after?.status);
    if (before?.metadata.uid === after?.metadata.uid && alike) return;
    const { watchesHealth } = addons.stored.synced ? addons : {};
    addons.registrationsChanged();
    chartsChanged();
    if (!addons.stored.synced) return;
    if (watchesHealth !== addons.watchesHealth) manager.replan();
    manager.wake(addonKey.registrations);
  });
  addons.deployments.on('change', chartsChanged);
  addons.secrets.on('change', chartsChanged).on('health', chartsChanged);
  addons.installations.on('change', ({ before, after }) => {
    const { seedRef, registrationRef } = (after ?? before)?.spec ?? {};
    installationChanged(seedRef?.name);
    if (after === undefined) registrationChanged(registrationRef?.name);
    for (const policy of Object.keys(usersIn(after ?? before))) manager.wake(addonKey.user(policy));
  });
  addons.works.on('change', ({ before, after }) => {
    installationChanged((after ?? before)?.cluster);
    if (after === undefined) registrationChanged(before?.part?.registration);
  });
}
