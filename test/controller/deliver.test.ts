import { expect, test } from 'vitest';
import { eventually } from '../support/api.js';
import { BINDINGS, POLICIES, useScene } from '../support/scene.js';
import { useCluster } from '../support/servers.js';

const scene = useScene(useCluster());

test('a policy is resolved, wrapped, followed and cleaned up', async () => {
  await scene.cluster('east', { region: 'east' });
  await scene.cluster('west', { region: 'west' });
  await scene.configMap('a', { app: 'web' });
  await scene.configMap('other', { app: 'db' });
  await scene.start();

  await scene.policy('web', [scene.clause({ app: 'web' })], {
    clusterSelectors: [{ matchLabels: { region: 'east' } }],
  });
  await scene.expectBinding('web', ['a'], ['east']);
  await scene.expectMailbox('east', ['a']);
  await scene.expectSynced('web');

  await scene.api.patch(scene.path('configmaps', 'a'), { data: { value: '2' } });
  await eventually(async () => expect((await scene.manifests('east'))[0].data).toEqual({ value: '2' }));

  await scene.configMap('b', { app: 'web' });
  await scene.api.patch(scene.path('configmaps', 'a'), { metadata: { labels: { app: 'db' } } });
  await scene.expectBinding('web', ['b']);
  await scene.expectMailbox('east', ['b']);
  expect(await scene.works('west')).toEqual([]);

  await scene.api.delete(`${POLICIES}/web`);
  await eventually(async () => expect(await scene.api.list(POLICIES)).toEqual([]));
  expect(await scene.api.list(BINDINGS)).toEqual([]);
  expect(await scene.works()).toEqual([]);
});
