import { expect, test } from 'vitest';
import { eventually } from '../support/api.js';
import { addMember, expectGoneFrom, expectOn } from '../support/members.js';
import { CLUSTERS, POLICIES, useScene } from '../support/scene.js';
import { useClusters } from '../support/servers.js';

const { hub, east } = useClusters({ hub: {}, east: {} });
const scene = useScene(hub);

test('an object arrives, follows the hub, is repaired and goes', async () => {
  const path = scene.path('configmaps', 'a');
  await addMember(scene, 'east', east);
  await scene.configMap('a', { app: 'web' }, { value: '1', spare: 'x' });
  await scene.start();
  await scene.policy('web', [scene.clause({ app: 'web' })]);
  await expectOn(east, path, { data: { value: '1' } });
  await scene.expectCondition('web', { type: 'Ready', status: 'True' });
  const available = expect.objectContaining({ type: 'ManagedClusterConditionAvailable', status: 'True' });
  await expectOn(hub, `${CLUSTERS}/east`, { status: { conditions: expect.arrayContaining([available]) } });

  await scene.api.patch(path, { data: { value: '2', spare: null } });
  expect((await expectOn(east, path, { data: { value: '2' } })).data).toEqual({ value: '2' });

  await east.api.patch(path, { data: { value: 'drift', theirs: 'kept' } });
  await expectOn(east, path, { data: { value: '2', theirs: 'kept' } });
  await east.api.delete(path);
  await expectOn(east, path, { data: { value: '2' } });

  await scene.api.delete(`${POLICIES}/web`);
  await expectGoneFrom(east, path);
  await eventually(async () => expect(await scene.works()).toEqual([]));
});
