import type { Hub } from '../src/cache/caches.js';
import { CollectorReporter } from '../src/features/status/collector-reporter.js';
import { StatusKeeper, type StatusNews } from '../src/features/status/status-keeper.js';
import { Survey, type SurveyListeners, type SurveyNews } from '../src/features/status/indexer.js';
import { Actor } from './actor.js';
import type { Stage } from './system.js';
import type { WorkplaceFor } from './workplace.js';

/** The name is the hub object's key. */
export function spawnStatusKeeper(stage: Stage, name: string, workplace: WorkplaceFor): Actor<StatusNews> {
  const create = (io: Parameters<WorkplaceFor>[0]): StatusKeeper => new StatusKeeper(workplace(io));
  return new Actor<StatusNews>(stage, { kind: 'status', name, noNews: () => ({}), create });
}

export function spawnCollectorReporter(stage: Stage, name: string, workplace: WorkplaceFor): Actor<object> {
  const create = (io: Parameters<WorkplaceFor>[0]): CollectorReporter => new CollectorReporter(workplace(io));
  return new Actor<object>(stage, { kind: 'statuscollector', name, noNews: () => ({}), create });
}

export function spawnSurvey(stage: Stage, hub: Hub, tell: SurveyListeners): Actor<SurveyNews> {
  return new Actor<SurveyNews>(stage, {
    kind: 'survey',
    name: 'status',
    noNews: () => new Map(),
    create: (io) => new Survey(hub, io, tell),
  });
}
