import { OVERRIDES } from '../../api/override.js';
import { keyOfChange } from '../../cache/cache.js';
import { GRANT_OVERRIDES } from '../../cache/override-cache.js';
import { ALL } from '../../cache/transform-cache.js';
import type { KubeClient } from '../../kube/client.js';
import { hasStatus } from '../../kube/errors.js';
import { selectsAlike } from '../../model/object-info.js';
import { wakeKey } from '../../model/wake-keys.js';
import type { Changed } from '../../runtime/behaviour.js';
import { routeRenderings, sharedChanged } from '../../stages/render/rendering-router.js';
import type { FeatureFactory, Manager } from '../feature.js';
import { admission } from './admission.js';
import { awaitedBy, overrideGate, overridesKey } from './gate.js';
import { OverrideReporter } from './reporter.js';

const LOSS = 'A policy that names an Override delivers nothing.';

/** Fills `caches.overrides`, tells the policies of their changes, and reports on each. Transport actors apply them. */
export const feature: FeatureFactory = ({ settings, wds }) => {
  if (!(['transport', 'status'] as const).some((name) => settings.controllers.includes(name))) return { admission };
  const obstacle = (): Promise<string | undefined> => reasonNotToInstall(wds);
  return { admission, crds: [{ client: wds, types: [OVERRIDES], optional: true, loss: LOSS, obstacle }], start };
};

/** Without the CRD, whoever creates an Override learns at once that it would have no effect. */
function reasonNotToInstall(wds: KubeClient): Promise<string | undefined> {
  const forbidden = `Bindery may not list Overrides. ${GRANT_OVERRIDES} If their CRD is missing, restart it then.`;
  return wds.currentRevision(OVERRIDES).then(
    () => undefined,
    (error: unknown) => (hasStatus(error, 403) ? forbidden : undefined),
  );
}

function start(manager: Manager): void {
  const { caches } = manager;
  const { overrides, policyIndex } = caches;
  const followIfServed = (): void => {
    if (caches.hasCrd(OVERRIDES) || caches.catalog.find(OVERRIDES)) overrides.use();
  };
  followIfServed();
  caches.crds.on('change', followIfServed);
  routeRenderings(caches);
  // A change of an owner can make one policy select an object that another has selected all along.
  manager.onSelection((_name, message) => {
    if (policyIndex.overriding.size > 0 && message.type === 'objectChanged' && message.asOf !== undefined)
      sharedChanged(caches, message.ref);
  });
  if (!caches.delivers) return;
  caches.on('rendering', (policy, key) => {
    if (key === ALL) for (const each of [overridesKey(policy), wakeKey.overrides]) manager.wake(each);
  });
  manager.gates.push(overrideGate(caches));
  manager.conditionSources.push({
    problems: (policy) => awaitedBy(caches, policy),
    wakeOn: (name) => [overridesKey(name)],
  });
  if (caches.desiredSource.writesBindings) addReporters(manager);
}

function addReporters(manager: Manager): void {
  const { caches, services } = manager;
  const { overrides, policyIndex } = caches;
  const reporters = manager.addActors<Changed>({
    kind: 'override',
    names: () => overrides.items.keys(),
    exists: (name) => overrides.items.has(name),
    create: (context) => new OverrideReporter({ ...services, ...context }),
  });
  const review = (names: Iterable<string>): void => {
    for (const name of names) reporters.sync(name, { type: 'changed' });
  };
  const reviewAll = (): void => review(overrides.items.keys());
  overrides.on('change', (change) => reporters.sync(keyOfChange(change))).on('health', reviewAll);
  caches.on('catalog', reviewAll).on('objectsHealth', reviewAll).on('health', reviewAll);
  caches.on('policy', (name, cause) => {
    for (const policy of [caches.policy(name), cause?.earlier]) review(policy?.strategies.overrides ?? []);
  });
  caches.on('cluster', (_name, { before, after }) => selectsAlike(before, after) || reviewAll());
  caches.namespaces.on('change', ({ before, after }) => selectsAlike(before, after) || reviewAll());
  caches.bindings.on('change', (change) =>
    review(policyIndex.overriding.get(keyOfChange(change))?.strategies.overrides ?? []),
  );
}
