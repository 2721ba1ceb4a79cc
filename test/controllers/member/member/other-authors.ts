import { describe, expect, test } from 'vitest';
import { expectOn } from '../../../support/members.js';
import { NAMESPACES, workPath } from '../../../support/scene.js';
import {
  condition,
  configMap,
  createWork,
  deleteWork,
  deliver,
  east,
  hub,
  identifier,
  manifest,
  passSentinel,
  scene,
} from './setting.js';

describe('works of other authors', () => {
  test('update strategies are honoured, and a field set under one can be removed under another', async () => {
    await east.api.create(NAMESPACES, { metadata: { name: scene.namespace } });
    for (const name of ['read', 'polite'])
      await east.api.create(scene.path('configmaps'), { metadata: { name }, data: { value: 'theirs' } });
    await deliver();
    const strategies = (types: Record<string, string>) => ({
      manifestConfigs: Object.entries(types).map(([name, type]) => ({
        resourceIdentifier: identifier(name),
        updateStrategy: { type },
      })),
    });
    const others = [manifest('read', { value: 'ours' }), manifest('polite', { value: 'ours' })];
    const work = await createWork(
      'w',
      [manifest('a', { old: 'x' }), ...others],
      strategies({ a: 'CreateOnly', read: 'ReadOnly', polite: 'ServerSideApply' }),
    );
    await expectOn(
      hub,
      workPath(work),
      condition('Applied', { status: 'False', message: expect.stringMatching(/polite.*conflict/) }),
    );
    for (const name of ['read', 'polite']) await expectOn(east, configMap(name), { data: { value: 'theirs' } });

    await scene.api.patch(workPath(work), {
      spec: { workload: { manifests: [manifest('a', { new: 'y' }), ...others] }, ...strategies({ read: 'ReadOnly' }) },
    });
    await expectOn(hub, workPath(work), condition('Applied', { status: 'True', observedGeneration: 2 }));
    expect((await east.api.get(configMap('a'))).data).toEqual({ new: 'y' });
    await deleteWork(work);
    expect(await east.api.find(configMap('a'))).toBeUndefined();
    await expectOn(east, configMap('read'), { data: { value: 'theirs' } });
  });

  test('delete options are honoured', async () => {
    await deliver();
    const selectivelyOrphans = { orphaningRules: [identifier('kept')] };
    const works = [
      await createWork('all', [manifest('orphan', {})], { deleteOption: { propagationPolicy: 'Orphan' } }),
      await createWork('some', [manifest('kept', {}), manifest('dropped', {})], {
        deleteOption: { propagationPolicy: 'SelectivelyOrphan', selectivelyOrphans },
      }),
    ];
    for (const work of works) await expectOn(hub, workPath(work), condition('Applied', { status: 'True' }));
    await Promise.all(works.map(deleteWork));
    const found = await Promise.all(['orphan', 'kept', 'dropped'].map((name) => east.api.find(configMap(name))));
    expect(found.map(Boolean)).toEqual([true, true, false]);
  });

  test('a work with an executor is never applied, and says so', async () => {
    await deliver();
    const executor = { subject: { type: 'ServiceAccount', serviceAccount: { namespace: 'default', name: 'narrow' } } };
    const work = await createWork('w', [manifest('a', {})], { executor });
    await expectOn(
      hub,
      workPath(work),
      condition('Applied', { status: 'False', message: expect.stringContaining('executor') }),
    );
    await passSentinel();
    expect(await east.api.find(configMap('a'))).toBeUndefined();
  });

  test('two hubs that disagree get a Conflict, in one mailbox or on the member', async () => {
    await east.api.create(NAMESPACES, { metadata: { name: scene.namespace } });
    const annotations = { 'bindery.dev/applied': 'other-hub other-hash' };
    await east.api.create(scene.path('configmaps'), {
      metadata: { name: 'b', annotations },
      data: { value: 'theirs' },
    });
    await deliver();
    const first = await createWork('first', [manifest('a', { value: '1' })], {}, { 'bindery.dev/hub': 'one' });
    const second = await createWork('second', [manifest('a', { value: '2' })], {}, { 'bindery.dev/hub': 'two' });
    const third = await createWork('third', [manifest('b', { value: 'ours' })]);
    for (const work of [second, third]) await expectOn(hub, workPath(work), condition('Conflict', { status: 'True' }));
    await expectOn(east, configMap('a'), { data: { value: '1' } });
    await expectOn(east, configMap('b'), { data: { value: 'theirs' } });
    await deleteWork(first);
    await expectOn(east, configMap('a'), { data: { value: '2' } });
    expect(
      (await expectOn(hub, workPath(second), condition('Applied', { status: 'True' }))).status.conditions,
    ).toHaveLength(2);
  });
});
