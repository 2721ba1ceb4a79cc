import { refOfKey } from '../../api/identity.js';
import { COLLECTORS, COMBINED, TRANSFORMS, WORK_STATUSES, WORKS } from '../../api/well-known.js';
import type { WakeKey } from '../../model/wake-keys.js';
import type { Changed } from '../../runtime/behaviour.js';
import type { FeatureFactory, Manager } from '../feature.js';
import { CollectorReporter } from './collector-reporter.js';
import { STATUS_CONDITIONS, statusConditions } from './conditions.js';
import { StatusIndexer, type IndexerMessage } from './indexer.js';
import { isSubject, subjectKeys } from './status-index.js';
import { StatusKeeper, type StatusMessage } from './status-keeper.js';
import { StatusRouter } from './status-router.js';

/** Brings the members' status back: into the hub's objects, and into CombinedStatuses. */
export const feature: FeatureFactory = ({ settings, wds, its }) => {
  if (!settings.controllers.includes('status')) return {};
  return {
    crds: [
      { client: wds, types: [COLLECTORS, COMBINED], optional: true },
      { client: its, types: [WORK_STATUSES], optional: true },
      { client: wds, types: [TRANSFORMS] },
      { client: its, types: [WORKS] },
    ],
    start,
  };
};

function start(manager: Manager): void {
  const { services } = manager;
  const { hub } = services;
  hub.follow(hub.works, 'required');
  hub.follow(hub.transforms, 'required');
  hub.workStatuses.use();
  hub.follow(hub.collectors, 'optional');
  hub.follow(hub.combined, 'optional');
  hub.watchedTypes.push(hub.subjects.types);
  const collectors = manager.addActors<Changed>({
    kind: 'statuscollector',
    names: () => hub.collectors.items.keys(),
    exists: (name) => hub.collectors.items.has(name),
    create: (context) => new CollectorReporter({ ...services, ...context }),
  });
  // The name is the hub object's key.
  const objects = manager.addActors<StatusMessage>({
    kind: 'status',
    names: () => subjectKeys(hub),
    exists: (key) => hub.sees(refOfKey(key)) && isSubject(hub, key),
    create: (context) => new StatusKeeper({ ...services, ...context }),
  });
  const tell = {
    policyChanged: (name: string): void => manager.wake(conditionsKey(name)),
    typesChanged: (): void => void hub.emit('types'),
  };
  const router = new StatusRouter(hub, { ...tell, objects, collectors });
  const toIndexer = manager.addActor<IndexerMessage>('status', {
    kind: 'survey',
    create: ({ io }) => new StatusIndexer(hub, io, { ...tell, subjectChanged: (key) => router.wake(key) }),
  });
  manager.onSelection((policy, message) => {
    if (hub.policy(policy).statusRequest === undefined && !hub.subjects.followed.has(policy)) return;
    const key = `${policy} ${message.type} ${'key' in message ? message.key : ''}`;
    // The body is left out, since only the object's own actors need it.
    const change = message.type === 'objectChanged' ? { ...message, body: undefined } : message;
    toIndexer({ type: 'selectionChanged', key, policy, change });
  });
  manager.conditionSources.push({
    optionalTypes: STATUS_CONDITIONS,
    conditions: ({ policy }) => statusConditions(hub, policy) ?? 'unknown',
    wakeOn: (name) => [conditionsKey(name)],
  });
}

function conditionsKey(policy: string): WakeKey {
  return `status of ${policy}`;
}
