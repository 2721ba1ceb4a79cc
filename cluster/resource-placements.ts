import type { Tenure } from '../src/runtime/behaviour.js';
import { Placement, type ActorGroup } from '../actors/supervisor.js';
import { collectorKind, resourceKind, type Surroundings } from './sharded-kinds.js';

/** Places the resources controller's actors, if it is on, and sends each the news of its ManagedResource. */
export function placeResources(around: Surroundings, tenures: ReadonlyMap<number, Tenure>): Placement<ActorGroup>[] {
  const { site } = around.hub;
  if (site === undefined) return [];
  const resources = new Placement(resourceKind(around, site), tenures);
  site.onResource = (key): void => {
    resources.place(key);
    resources.get(key)?.manager.post(() => undefined);
  };
  site.onSecret = (key): void => resources.get(key)?.manager.post((news) => (news.secrets = true));
  return [resources, new Placement(collectorKind(around, site), tenures)];
}
