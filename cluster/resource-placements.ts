import { ActorSupervisor, type ActorGroup } from '../actors/supervisor.js';
import type { ShardLease } from '../src/runtime/behaviour.js';
import { collectorKind, resourceKind, type Surroundings } from './sharded-kinds.js';

/** Places the resources controller's actors, if it is on, and sends each the news of its ManagedResource. */
export function placeResources(
  around: Surroundings,
  leases: ReadonlyMap<number, ShardLease>,
): ActorSupervisor<ActorGroup>[] {
  const { site } = around.hub;
  if (site === undefined) return [];
  const resources = new ActorSupervisor(resourceKind(around, site), leases);
  site.onResource = (key): void => {
    resources.place(key);
    resources.get(key)?.manager.post(() => undefined);
  };
  site.onSecret = (key): void => resources.get(key)?.manager.post((news) => (news.secrets = true));
  return [resources, new ActorSupervisor(collectorKind(around, site), leases)];
}
