import pLimit from 'p-limit';
import { refOfKey } from '../../api/identity.js';
import { COLLECTORS, COMBINED, TRANSFORMS, WORK_STATUSES, WORKS } from '../../api/well-known.js';
import { SpecReporter, type Remarks } from '../../controllers/spec-reporter.js';
import type { WorkStatus } from '../../model/status/work-status.js';
import type { WakeKey } from '../../model/wake-keys.js';
import type { ActorContext, Changed } from '../../runtime/behaviour.js';
import { Debounce, PLAIN_TIMERS } from '../../runtime/debounce.js';
import { storable } from '../../util/text.js';
import type { FeatureFactory, Manager } from '../feature.js';
import { admission } from './admission.js';
import { CollectorCache, CombinedCache, type StoredCollector } from './caches.js';
import { STATUS_CONDITIONS, statusConditions } from './conditions.js';
import type { StatusDependencies } from './dependencies.js';
import { StatusIndexer, type IndexerMessage } from './indexer.js';
import { shardOfAsker } from './placement.js';
import { StatusReconciler, type StatusMessage } from './reconciler.js';
import { isHidden, ReportLabeler, type ReportMessage } from './report-labeler.js';
import { StatusIndex } from './status-index.js';
import { isTracked, routeChanges, trackedKeys } from './status-router.js';

const WRITES_AT_ONCE = 8;
const PASS_DELAY_MS = 1_000;

/** Brings the members' status back: into the hub's objects, and into CombinedStatuses. */
export const feature: FeatureFactory = ({ settings, wds, its }) => {
  if (!settings.controllers.includes('status')) return { admission };
  const crds = [
    { client: wds, types: [COLLECTORS, COMBINED], optional: true },
    { client: its, types: [WORK_STATUSES], optional: true },
    { client: wds, types: [TRANSFORMS] },
    { client: its, types: [WORKS] },
  ];
  return { admission, crds, start };
};

function start(manager: Manager): void {
  const { services, caches } = manager;
  const collectors = new CollectorCache(services.wds);
  const combined = new CombinedCache(services.wds);
  const index = new StatusIndex();
  const deps = { ...services, collectors, combined, index, limitWrites: pLimit(WRITES_AT_ONCE) };
  caches.follow(caches.works, 'required');
  caches.follow(caches.transforms, 'required');
  caches.workStatuses.use();
  caches.follow(collectors, 'optional');
  caches.follow(combined, 'optional');
  caches.watchedTypes.push(index.retainedTypes);

  const reporters = manager.addActors<Changed>({
    kind: 'statuscollector',
    names: () => collectors.items.keys(),
    exists: (name) => collectors.items.has(name),
    create: (context) => new CollectorReporter(context, collectors),
  });
  // The name is the hub object's key.
  const objects = manager.addActors<StatusMessage>({
    kind: 'status',
    preferredShard: caches.partition.divided ? (key) => shardOfAsker(caches, key) : undefined,
    names: () => trackedKeys(deps),
    exists: (key) => caches.sees(refOfKey(key)) && isTracked(deps, key),
    create: (context) => new StatusReconciler({ ...deps, ...context }),
  });
  const indexer = manager.addActor<IndexerMessage>('status', {
    kind: 'survey',
    create: ({ io }) => new StatusIndexer({ ...deps, io }),
  });
  routeChanges(deps, { objects, reporters });
  if (caches.partition.divided) addReportLabeler(manager, index);
  manager.onSelection((policy, message) => {
    if (caches.policy(policy).statusRequest === undefined && !index.indexedVersions.has(policy)) return;
    const key = `${policy} ${message.type} ${'key' in message ? message.key : ''}`;
    // The body is left out, since only the object's own actors need it.
    const change = message.type === 'objectChanged' ? { ...message, body: undefined } : message;
    indexer({ type: 'selectionChanged', key, policy, change });
  });
  const conditionsKey = (policy: string): WakeKey => `status of ${policy}`;
  index.on('policy', (name) => manager.wake(conditionsKey(name)));
  manager.conditionSources.push({
    optionalTypes: STATUS_CONDITIONS,
    conditions: ({ policy }) => statusConditions(deps, policy),
    wakeOn: (name) => [conditionsKey(name)],
  });
}

function addReportLabeler(manager: Manager, index: StatusIndex): void {
  const { services, caches } = manager;
  const { workStatuses } = caches;
  const send = manager.addActor<ReportMessage>('workstatuses', {
    kind: 'labeler',
    create: (context) => new ReportLabeler({ ...services, ...context }),
  });
  const check = (report: WorkStatus): void => {
    if (isHidden(caches, report)) send({ type: 'reportHidden', key: report.key });
  };
  workStatuses.on('change', ({ after }) => after && check(after));
  const checkObject = (key: string): void => workStatuses.labelledByAgentsFor(key).forEach(check);
  index.on('object', checkObject);
  // One relabelled cluster is news to each of its policies, and one pass over the WorkStatuses serves them all.
  const nextPass = new Debounce(PLAIN_TIMERS, () => send({ type: 'shardsListed' }));
  manager.onSelection((_name, message) => {
    if (message.type === 'objectChanged') checkObject(message.key);
    else if (workStatuses.hasLabelledByAgents) nextPass.schedule(PASS_DELAY_MS);
  });
  caches.partition.on('complete', () => send({ type: 'shardsListed' }));
}

/** Keeps one StatusCollector's status true. */
class CollectorReporter extends SpecReporter<StoredCollector> {
  constructor(
    context: ActorContext,
    private readonly collectors: StatusDependencies['collectors'],
  ) {
    super(context, collectors);
  }

  protected remarksOn({ key }: StoredCollector): Remarks {
    return { errors: (this.collectors.compiled.get(key)?.errors ?? []).map((error) => storable(error)) };
  }
}
