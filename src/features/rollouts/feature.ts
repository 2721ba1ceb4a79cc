import { isDeepStrictEqual } from 'node:util';
import { ROLLOUT_ANNOTATION } from '../../api/marks.js';
import { POLICY_STATES } from '../../api/policy-state.js';
import { APPROVALS, ROLLOUT_STRATEGIES } from '../../api/rollout.js';
import { keyOfChange, type Change } from '../../cache/cache.js';
import type { StoredState } from '../../cache/rollout-cache.js';
import { ALL } from '../../cache/transform-cache.js';
import type { KubeClient } from '../../kube/client.js';
import { hasStatus } from '../../kube/errors.js';
import { isDirect } from '../../model/cluster-record.js';
import { selectsAlike } from '../../model/object-info.js';
import { wakeKey } from '../../model/wake-keys.js';
import type { ShardedActors } from '../../runtime/behaviour.js';
import type { FeatureFactory, Manager } from '../feature.js';
import { admission } from './admission.js';
import { phaseKey, progressKey, rolloutConditions } from './condition.js';
import { RolloutController, type RolloutMessage } from './controller.js';
import { removalGate } from './gate.js';

const TYPES = [ROLLOUT_STRATEGIES, APPROVALS, POLICY_STATES];
const LOSS = 'A policy that names a RolloutStrategy delivers nothing.';

/** Takes each staged policy through its stages. `revisions` supplies the content, and transport actors deliver it. */
export const feature: FeatureFactory = ({ settings, wds }) => {
  if (!(['binding', 'transport'] as const).every((name) => settings.controllers.includes(name))) return { admission };
  const obstacle = (): Promise<string | undefined> => reasonNotToInstall(wds);
  return { admission, crds: [{ client: wds, types: TYPES, optional: true, loss: LOSS, obstacle }], start };
};

/** Without the CRDs, whoever creates a RolloutStrategy learns at once that it would have no effect. */
function reasonNotToInstall(wds: KubeClient): Promise<string | undefined> {
  const forbidden =
    'Bindery may not list RolloutStrategies. Grant the rights that the chart has on rolloutstrategies, approvals and ' +
    'policystates in bindery.dev. If their CRDs are missing, restart it then.';
  return wds.currentRevision(ROLLOUT_STRATEGIES).then(
    () => undefined,
    (error: unknown) => (hasStatus(error, 403) ? forbidden : undefined),
  );
}

function start(manager: Manager): void {
  const { caches, services } = manager;
  const { staged } = caches.policyIndex;
  const { states } = caches.rollouts;
  const problems = new Map<string, string>();
  const actors = manager.addActors<RolloutMessage>({
    kind: 'rollout',
    shardedWith: 'policy',
    names: () => new Set([...staged.keys(), ...states.items.keys()]),
    exists: (name) => staged.has(name) || states.items.has(name),
    create: (context) =>
      new RolloutController({
        ...services,
        ...context,
        onProgress: () => manager.wake(progressKey(context.name)),
        onProblem: (problem) => {
          if (problem === undefined) problems.delete(context.name);
          else problems.set(context.name, problem);
          manager.wake(progressKey(context.name));
        },
      }),
  });
  manager.gates.push(removalGate(caches));
  manager.conditionSources.push(rolloutConditions(caches, (name) => problems.get(name)));
  routeOwnKinds(manager, actors);
  routeClusters(manager, actors);
}

function routeOwnKinds(manager: Manager, actors: ShardedActors<RolloutMessage>): void {
  const { caches } = manager;
  const { rollouts, policyIndex } = caches;
  const changed = (name: string): void => {
    actors.sync(name);
    manager.wake(wakeKey.rollout(name));
  };
  const allTargetsChanged = (name: string): void => {
    rollouts.emit('target', name, ALL);
    changed(name);
  };
  caches.policies.on('change', (change) => {
    const name = keyOfChange(change);
    // One whose annotation is "none" may still have a PolicyState to delete.
    const isAnnotated = change.after?.metadata.annotations?.[ROLLOUT_ANNOTATION] !== undefined;
    if (isAnnotated || policyIndex.staged.has(name)) rollouts.use();
    if (rollouts.followed) actors.sync(name);
  });
  rollouts.states.on('change', (change) => {
    const name = keyOfChange(change);
    if (change.before && change.after) changed(name);
    else allTargetsChanged(name);
    announceState(manager, change);
  });
  rollouts.strategies.on('change', (change) => {
    for (const [name, { strategies }] of policyIndex.staged)
      if (strategies.rollout.includes(keyOfChange(change))) allTargetsChanged(name);
  });
  rollouts.approvals.on('change', ({ before, after }) => changed((after ?? before)?.spec?.policy ?? ''));
  for (const cache of rollouts.caches)
    cache.on('health', () => [...policyIndex.staged.keys()].forEach(allTargetsChanged));
}

function announceState(manager: Manager, change: Change<StoredState>): void {
  const [before, after] = [change.before?.spec, change.after?.spec];
  if (before?.rollout?.phase !== after?.rollout?.phase) manager.wake(phaseKey(keyOfChange(change)));
  // Another policy lets go of an object that has moved to this one only once it is in the stable revision.
  if (before?.rollout?.stable !== after?.rollout?.stable) manager.wake(wakeKey.selectors);
  if (isDeepStrictEqual(before?.removing, after?.removing)) return;
  for (const key of after?.removing?.objects ?? []) manager.wake(wakeKey.object({ key }));
}

function routeClusters({ caches }: Manager, actors: ShardedActors<RolloutMessage>): void {
  const { staged } = caches.policyIndex;
  const send = (policy: string, key: string): void => {
    if (staged.has(policy)) actors.send(policy, { type: 'clusterChanged', key });
  };
  const sendToAll = (key: string): void => staged.forEach(({ name }) => send(name, key));
  caches.works.on('change', ({ before, after }) => {
    for (const work of [before, after]) if (work) send(work.binding, work.cluster);
  });
  caches.workStatuses.on('change', ({ before, after }) => {
    const report = after ?? before;
    if (staged.size === 0 || report === undefined || report.observation) return;
    for (const work of caches.works.carriers(report.ref.key, report.cluster)) send(work.binding, work.cluster);
  });
  caches.on('cluster', (_name, { before, after }) => {
    const isAlike = selectsAlike(before, after) && before?.unreachable === after?.unreachable;
    if (!isAlike || (before && after && isDirect(before) !== isDirect(after))) sendToAll(ALL);
  });
  caches.workStatuses.on('health', () => sendToAll(ALL));
  caches.on('profiles', () => sendToAll(ALL)).on('catalog', () => sendToAll(ALL));
  caches.partition.on('shards', () => sendToAll(ALL));
}
