import { Collector } from '../src/features/resources/collector.js';
import { Manager, type ResourceNews } from '../src/features/resources/controller.js';
import type { ResourceCaches } from '../src/features/resources/resource-caches.js';
import { Actor, type AnyActor } from './actor.js';
import type { ActorSystem } from './system.js';
import type { WorkplaceFor } from './workplace.js';

/** The one actor of a ManagedResource. */
export class ResourceActor {
  readonly manager: Actor<ResourceNews>;

  constructor(system: ActorSystem, name: string, workplace: WorkplaceFor, site: ResourceCaches) {
    this.manager = new Actor<ResourceNews>(system, {
      kind: 'resource',
      name,
      noNews: () => ({ secrets: false }),
      create: (io) => new Manager(workplace(io), site),
    });
  }

  actors(): AnyActor[] {
    return [this.manager];
  }
}

export function spawnCollector(
  system: ActorSystem,
  name: string,
  workplace: WorkplaceFor,
  site: ResourceCaches,
): AnyActor {
  return new Actor<undefined>(system, {
    kind: 'collector',
    name,
    noNews: () => undefined,
    create: (io) => new Collector(workplace(io), site),
  });
}
