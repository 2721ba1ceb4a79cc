import type { Hub } from '../src/cache/caches.js';
import { CollectorReporter } from '../src/features/status/collector-reporter.js';
import { StatusIndexer, type SurveyListeners, type SurveyNews } from '../src/features/status/indexer.js';
import { StatusKeeper, type StatusNews } from '../src/features/status/status-keeper.js';
import { Actor } from './actor.js';
import type { ActorSystem } from './system.js';
import type { WorkplaceFor } from './workplace.js';

/** The name is the hub object's key. */
export function spawnStatusKeeper(system: ActorSystem, name: string, workplace: WorkplaceFor): Actor<StatusNews> {
  const create = (io: Parameters<WorkplaceFor>[0]): StatusKeeper => new StatusKeeper(workplace(io));
  return new Actor<StatusNews>(system, { kind: 'status', name, noNews: () => ({}), create });
}

export function spawnCollectorReporter(system: ActorSystem, name: string, workplace: WorkplaceFor): Actor<object> {
  const create = (io: Parameters<WorkplaceFor>[0]): CollectorReporter => new CollectorReporter(workplace(io));
  return new Actor<object>(system, { kind: 'statuscollector', name, noNews: () => ({}), create });
}

export function spawnSurvey(system: ActorSystem, hub: Hub, tell: SurveyListeners): Actor<SurveyNews> {
  return new Actor<SurveyNews>(system, {
    kind: 'survey',
    name: 'status',
    noNews: () => new Map(),
    create: (io) => new StatusIndexer(hub, io, tell),
  });
}
