import { until, type Json } from '../../support/api.js';
import { BINDINGS, POLICIES, useScene } from '../../support/scene.js';
import { useCluster } from '../../support/servers.js';

export const scene = useScene(useCluster());
export const [POLICY, BINDING] = [`${POLICIES}/p`, `${BINDINGS}/p`];
export const WEB = { app: 'web' };

export const relabel = (path: string, app: string) => scene.api.patch(path, { metadata: { labels: { app } } });
export const gone = (path: string) => until(async () => (await scene.api.find(path)) === undefined);
export const entry = (name: string) => ({
  group: '',
  version: 'v1',
  resource: 'configmaps',
  namespace: scene.namespace,
  name,
  resourceVersion: '1',
});

export async function expectDelivered(names: string[], policy = 'p') {
  await scene.expectMailbox('east', names);
  return scene.expectBinding(policy, names);
}

/** Policy p sends ConfigMap a to east, and leaves ConfigMap b and west alone. */
export async function deliver(options: Json = {}) {
  await Promise.all([
    scene.cluster('east', WEB),
    scene.cluster('west'),
    scene.configMap('a', WEB),
    scene.configMap('b'),
  ]);
  await scene.policy('p', [scene.clause(WEB)], { clusterSelectors: [{ matchLabels: WEB }] });
  const controller = await scene.start(options);
  await expectDelivered(['a']);
  await scene.expectSynced('p');
  return controller;
}
