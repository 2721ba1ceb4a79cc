import { describe, expect, test } from 'vitest';
import { eventually, type Json } from '../../../support/api.js';
import { about, editThrough, expectWeb, stageWeb, WEB, writesOf, writeTo } from '../../../support/mailbox-history.js';
import { expectGoneFrom } from '../../../support/members.js';
import { CLUSTERS } from '../../../support/scene.js';
import { annotate, approve, deliver, expectHeld, HELD, hub, label, POLICY, remove, scene } from './setting.js';

describe('max-removals', () => {
  test('approve marks the removals that take data', async () => {
    const spec = { accessModes: ['ReadWriteOnce'], resources: { requests: { storage: '1Gi' } } };
    await hub.api.create(scene.path('persistentvolumeclaims'), { metadata: { name: 'disk', labels: WEB }, spec });
    await Promise.all([scene.cluster('east'), scene.configMap('a', WEB)]);
    const annotations = { 'bindery.dev/max-removals': '0', 'bindery.dev/keep-data': 'false' };
    const resources = ['configmaps', 'persistentvolumeclaims'];
    await scene.policy('web', [scene.clause(WEB, { resources })], {}, { annotations });
    await scene.start();
    await scene.expectMailbox('east', ['a', 'disk']);
    await hub.api.patch(POLICY, { spec: { clusterSelectors: [] } });
    await expectHeld(2);
    const { removals } = JSON.parse(approve('--dry-run', '-o', 'json'));
    expect(removals.map(({ name, takesData }: Json) => [name, takesData])).toEqual([
      ['a', undefined],
      ['disk', true],
    ]);
    expect(approve('--dry-run')).toMatch(/disk +deletes data\n/);
  });

  test('a change past the limit is held, with an Event, while additions and updates go on', async () => {
    await deliver(['a', 'b', 'c', 'kept'], 'max-removals', '2');
    await remove('a', 'b', 'c');
    const { metadata } = await expectHeld(3);
    await scene.configMap('new', WEB);
    await editThrough(scene, 'kept');
    await scene.expectMailbox('east', ['a', 'b', 'c', 'kept', 'new']);
    await scene.expectBinding('web', ['a', 'b', 'c', 'kept', 'new']);
    await eventually(async () => {
      const events = await hub.api.list(
        `/api/v1/namespaces/default/events?fieldSelector=involvedObject.uid=${metadata.uid}`,
      );
      expect(events).toMatchObject([
        { type: 'Warning', reason: 'RemovalsHeld', message: expect.stringContaining('bindery approve web') },
      ]);
    });
  });

  test('approve shows the held set and releases it, and no later one', async () => {
    await deliver(['a', 'b', 'c', 'd', 'kept'], 'max-removals', '1');
    await Promise.all([label('a', 'no'), label('b', 'no')]);
    await expectHeld(2);
    const shown = JSON.parse(approve('--dry-run', '-o', 'json'));
    expect(shown.removals.map(({ cluster, name }: Json) => `${cluster} ${name}`)).toEqual(['east a', 'east b']);
    expect((await hub.api.get(POLICY)).metadata.annotations).not.toHaveProperty(['bindery.dev/approved-removals']);
    expect(approve()).toMatch(/east +configmaps.*\ba\n.*east +configmaps.*\bb\n/s);
    await expectWeb(scene, ['c', 'd', 'kept']);
    await Promise.all([label('a', 'web'), label('b', 'web')]);
    await expectWeb(scene, ['a', 'b', 'c', 'd', 'kept']);
    await Promise.all([label('a', 'no'), label('b', 'no')]);
    await expectHeld(2);
    await scene.expectMailbox('east', ['a', 'b', 'c', 'd', 'kept']);
  });

  test('what is deselected after an approval is not released by it', async () => {
    const controller = await deliver(['a', 'b', 'kept'], 'max-removals', '0');
    await remove('a');
    await expectHeld(1);
    await controller.stop();
    approve();
    await remove('b');
    await scene.start();
    await scene.expectMailbox('east', ['b', 'kept']);
    await scene.expectCondition('web', { ...HELD, message: expect.stringMatching(/^1 removal .*\/b stay/) });
  });

  test('a trickle is counted across a restart, which writes nothing', async () => {
    const controller = await deliver(['a', 'b', 'c', 'kept'], 'max-removals', '50%');
    await remove('a');
    await expectWeb(scene, ['b', 'c', 'kept']);
    await controller.stop();
    const second = await scene.start();
    await remove('b');
    await expectWeb(scene, ['c', 'kept']);
    await remove('c');
    await expectHeld(1);
    await second.stop();
    const proxy = await scene.proxy();
    await scene.start({ wds: proxy.kubeconfig });
    await editThrough(scene, 'kept');
    await scene.expectMailbox('east', ['c', 'kept']);
    expect(writesOf(proxy).filter((write) => /bindingpolicies|events/.test(write))).toEqual([]);
  });

  test('losing a cluster counts each object, and selecting it again ends the hold', async () => {
    await scene.cluster('east', { env: 'prod' });
    await Promise.all(['a', 'b'].map((name) => scene.configMap(name, WEB)));
    const annotations = { 'bindery.dev/max-removals': '1' };
    await scene.policy(
      'web',
      [scene.clause(WEB)],
      { clusterSelectors: [{ matchLabels: { env: 'prod' } }] },
      { annotations },
    );
    await scene.start();
    await expectWeb(scene, ['a', 'b']);
    await hub.api.patch(`${CLUSTERS}/east`, { metadata: { labels: { env: 'prd' } } });
    await expectHeld(2);
    await hub.api.patch(`${CLUSTERS}/east`, { metadata: { labels: { env: 'prod' } } });
    await scene.expectCondition('web', { type: 'RemovalsHeld', status: 'False' });
    await expectWeb(scene, ['a', 'b']);
  });

  test('deleting the policy is held too, until it is approved', async () => {
    await deliver(['a', 'b'], 'max-removals', '1');
    await hub.api.delete(POLICY);
    await expectHeld(2);
    await scene.expectMailbox('east', ['a', 'b']);
    approve();
    await expectGoneFrom(hub, POLICY);
    await scene.expectMailbox('east', []);
  });

  test('a move to another policy is no removal', async () => {
    await deliver(['a', 'kept'], 'max-removals', '0');
    await scene.policy('db', [scene.clause({ app: 'db' })]);
    await label('a', 'db');
    await scene.expectBinding('web', ['kept']);
    await scene.expectMailbox('east', ['a', 'kept']);
  });

  test('a limit that the cache has not heard of yet still holds', async () => {
    await stageWeb(scene, ['a', 'kept']);
    const proxy = await scene.proxy();
    await scene.start({ wds: proxy.kubeconfig });
    await expectWeb(scene, ['a', 'kept']);
    const frozen = proxy.pauseWatches(about('bindingpolicies'));
    // A write that conflicts would tell the cache.
    const refused = proxy.answer(writeTo('bindingpolicies'), 500);
    await annotate('max-removals', '0');
    await remove('a');
    await eventually(() => {
      const reads = proxy.requests.filter(({ isWrite, path }) => !isWrite && path.endsWith('/bindingpolicies/web'));
      expect(reads.length).toBeGreaterThan(8);
    });
    frozen.remove();
    refused.remove();
    await expectHeld(1);
    await scene.expectMailbox('east', ['a', 'kept']);
  });

  test('binding and transport in two processes keep one count', async () => {
    await scene.start({ controllers: ['transport'] });
    await deliver(['a', 'b', 'c', 'kept'], 'max-removals', '2', { controllers: ['binding'] });
    await remove('a', 'b');
    await expectWeb(scene, ['c', 'kept']);
    await remove('c');
    await expectHeld(1);
    approve();
    await expectWeb(scene, ['kept']);
  });

  test('a percentage holds a change of selector, although as many objects arrive as leave', async () => {
    await Promise.all(['x', 'y'].map((name) => scene.configMap(name, { app: 'db' })));
    await deliver(['a', 'b'], 'max-removals', '50%');
    await eventually(async () =>
      expect((await hub.api.get(POLICY)).metadata.annotations['bindery.dev/removals']).toBe('{"base":2}'),
    );
    await hub.api.patch(POLICY, { spec: { downsync: [scene.clause({ app: 'db' })] } });
    await scene.expectMailbox('east', ['a', 'b', 'x', 'y']);
    await expectHeld(2);
  });

  test('with another transport the Binding itself keeps what is held', async () => {
    await stageWeb(scene, ['a', 'b', 'kept']);
    await annotate('max-removals', '1');
    await scene.start({ controllers: ['binding'] });
    await scene.expectBinding('web', ['a', 'b', 'kept']);
    await remove('a', 'b');
    await expectHeld(2);
    await scene.expectBinding('web', ['a', 'b', 'kept']);
    approve();
    await scene.expectBinding('web', ['kept']);
  });
});
