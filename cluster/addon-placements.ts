import { isDeepStrictEqual } from 'node:util';
import { spawnRegistrar, spawnSeedKeeper } from '../actors/addons.js';
import { ActorSupervisor, type ActorGroup } from '../actors/supervisor.js';
import type { Addons } from '../src/features/addons/addons.js';
import { usersIn } from '../src/features/addons/record.js';
import { isSeed } from '../src/features/addons/seed-keeper.js';
import type { ShardLease } from '../src/runtime/behaviour.js';
import { solo, type Surroundings } from './sharded-kinds.js';

/** Places the add-on controller's actors, and sends each the news that concerns it. */
export function placeAddons(
  around: Surroundings,
  leases: ReadonlyMap<number, ShardLease>,
  addons: Addons,
  wakePolicy: (name: string) => void,
): ActorSupervisor<ActorGroup>[] {
  const { hub, router } = around;
  const seedNames = (): Set<string> =>
    new Set([
      ...[...hub.clusters.items.values()].map(({ name }) => name),
      ...addons.installations.groups(),
      ...addons.works.groups(),
    ]);
  const seeds = new ActorSupervisor(
    {
      actorKinds: ['addons'],
      names: seedNames,
      exists: (name) => isSeed(hub, addons, name),
      spawn: solo(around, (system, name, workplace) => spawnSeedKeeper(system, name, workplace, addons)),
    },
    leases,
  );
  const registrars = new ActorSupervisor(
    {
      actorKinds: ['registration'],
      names: () => addons.stored.items.keys(),
      exists: (name) => addons.stored.items.has(name),
      spawn: solo(around, (system, name, workplace) => spawnRegistrar(system, name, workplace, addons)),
    },
    leases,
  );
  const wakeSeed = (cluster: string, needs = false): void => {
    seeds.place(cluster);
    seeds.get(cluster)?.actor.post((news) => (news.needs ||= needs));
  };
  const wakeRegistrar = (name: string | undefined): void => registrars.get(name ?? '')?.actor.post(() => undefined);
  let queued = false;
  // Merged, since a list tells of each object.
  const wakeSeeds = (): void => {
    if (queued) return;
    queued = true;
    queueMicrotask(() => {
      queued = false;
      for (const cluster of seedNames()) wakeSeed(cluster, true);
    });
  };
  const wakeAll = (): void => {
    wakeSeeds();
    for (const name of addons.stored.items.keys()) wakeRegistrar(name);
  };

  router.addons = {
    needsChanged: wakeSeeds,
    memberChanged: (cluster) => wakeSeed(cluster, true),
    reportChanged: (cluster) => addons.works.under(cluster).size > 0 && wakeSeed(cluster),
  };
  addons.stored.onChange = ({ before, after }): void => {
    const [was, is] = [before?.metadata, after?.metadata];
    registrars.place((after ?? before)?.key ?? '');
    // Its status counts too: it settles which of two primaries has a pair.
    const alike = was?.generation === is?.generation && isDeepStrictEqual(before?.status, after?.status);
    if (was?.uid === is?.uid && alike) return wakeRegistrar(is?.name);
    const { watchesHealth } = addons.stored.synced ? addons : {};
    addons.registrationsChanged();
    wakeAll();
    if (addons.stored.synced) router.addonsChanged(watchesHealth !== addons.watchesHealth);
  };
  addons.deployments.onChange = addons.secrets.onChange = addons.secrets.onHealth = wakeAll;
  addons.installations.onChange = ({ before, after }): void => {
    const { seedRef, registrationRef } = (after ?? before)?.spec ?? {};
    wakeSeed(seedRef?.name ?? '');
    if (after === undefined) wakeRegistrar(registrationRef?.name);
    for (const policy of Object.keys(usersIn(after ?? before))) wakePolicy(policy);
    router.wakeWaiting();
  };
  addons.works.onChange = ({ before, after }): void => {
    wakeSeed((after ?? before)?.cluster ?? '');
    if (after === undefined) wakeRegistrar(before?.part?.registration);
    router.wakeWaiting();
  };
  for (const cache of addons.essentials) {
    cache.onHealth = (firstList): void => {
      wakeAll();
      router.addonsChanged(firstList && cache === addons.stored);
    };
  }
  return [registrars, seeds];
}
