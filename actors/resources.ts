import { typeKey } from '../src/api/identity.js';
import { Collector } from '../src/resources/collector.js';
import { Manager, type ResourceNews } from '../src/resources/manager.js';
import type { Site } from '../src/resources/site.js';
import type { Cache, Cached } from '../src/store/cache.js';
import { Informer, type InformerNews } from '../src/store/informer.js';
import { Actor, type AnyActor } from './actor.js';
import type { Stage } from './stage.js';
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

/** One for ManagedResources and one for Secrets, in each namespace that is served. */
export function spawnResourceInformers(stage: Stage, site: Site): Actor<InformerNews>[] {
  const spawn = <T extends Cached>(scope: string, cache: Cache<T>): Actor<InformerNews> =>
    new Actor<InformerNews>(stage, {
      kind: 'informer',
      name: `${typeKey(cache.source.type)}/${scope}`,
      noNews: () => ({ jobs: [] }),
      create: (io, post) => new Informer(cache, io, post),
    });
  return [...site.scopes].flatMap(([scope, { resources, secrets }]) => [
    spawn(scope, resources),
    spawn(scope, secrets),
  ]);
}
