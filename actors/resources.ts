import { Collector } from '../src/features/resources/collector.js';
import { Manager, type ResourceNews } from '../src/features/resources/controller.js';
import type { Site } from '../src/features/resources/resource-caches.js';
import { Actor, type AnyActor } from './actor.js';
import type { Stage } from './system.js';
import type { WorkplaceFor } from './workplace.js';

/** The one actor of a ManagedResource. */
export class ResourceActor {
  readonly manager: Actor<ResourceNews>;

  constructor(stage: Stage, name: string, workplace: WorkplaceFor, site: Site) {
    this.manager = new Actor<ResourceNews>(stage, {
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

export function spawnCollector(stage: Stage, name: string, workplace: WorkplaceFor, site: Site): AnyActor {
  return new Actor<undefined>(stage, {
    kind: 'collector',
    name,
    noNews: () => undefined,
    create: (io) => new Collector(workplace(io), site),
  });
}
