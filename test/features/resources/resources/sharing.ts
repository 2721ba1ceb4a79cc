import { expect, test } from 'vitest';
import { until, type Json } from '../../../support/api.js';
import { expectGoneFrom, expectOn } from '../../../support/members.js';
import {
  cm,
  configMap,
  FINALIZER,
  G,
  hub,
  manage,
  meta,
  mr,
  other,
  put,
  reports,
  scene,
  settles,
  start,
} from './setting.js';

test('an object that moves to another ManagedResource keeps its UID, with no fight', async () => {
  await start({ workers: 1 });
  await manage([configMap('a')]);
  await settles(['a']);
  const history = await hub.api.watch(scene.path('configmaps'));
  await manage([configMap('a', '2')], {}, 'heir');
  await reports('ApplyFailed', /heir lists it too/);
  await put([]);
  await settles([]);
  await settles(['a'], 'heir');
  await put([configMap('a', '3')], 'heir');
  await until(() => history.events.at(-1)?.object.data.value === '3');
  expect(history.events.map(({ type, object }) => type + object.data.value)).toEqual([
    'ADDED1',
    'MODIFIED2',
    'MODIFIED3',
  ]);
  history.stop();
});

test('ignore, mode, keep-object, equivalences and keepObjects leave objects alone', async () => {
  await start();
  const once = (value: string) => configMap('once', value, { ignore: 'True' });
  const equivalences = [
    [
      { group: '', kind: 'ConfigMap' },
      { group: '', kind: 'ServiceAccount' },
    ],
  ];
  const kept = configMap('kept', '1', { 'keep-object': 'true' });
  await manage([once('1'), configMap('freed'), kept, configMap('same')], { equivalences, keepObjects: true });
  await settles(['once', 'freed', 'kept', 'same']);
  const account = { apiVersion: 'v1', kind: 'ServiceAccount', metadata: meta('same') };
  await put([once('2'), configMap('freed', '2', { mode: 'Ignore' }), account]);
  await settles(['once', 'same']);
  await hub.api.patch(mr(), { metadata: { annotations: { [`${G}ignore`]: 'true' } } });
  await reports('ManagedResourceIgnored');
  await put([]);
  await hub.api.delete(mr());
  await expectGoneFrom(hub, mr());
  const left = await hub.api.list(scene.path('configmaps'));
  expect(left.map(({ metadata, data }) => metadata.name + data.value)).toEqual(['freed1', 'kept1', 'once1', 'same1']);
});

test("an existing object is adopted, and others' keys go only when forced", async () => {
  await hub.api.create(scene.path('configmaps'), {
    metadata: { name: 'a', labels: { x: '1' }, annotations: { y: '1' } },
  });
  await start();
  await manage([configMap('a')], { injectLabels: { old: '1' } });
  await expectOn(hub, cm('a'), { metadata: { labels: { x: '1', old: '1' } } });
  await hub.api.patch(mr(), { spec: { injectLabels: null, forceOverwriteLabels: true } });
  await settles(['a']);
  const { labels, annotations } = (await hub.api.get(cm('a'))).metadata;
  expect([labels, annotations.y]).toEqual([{ [`${G}managed-by`]: 'gardener' }, '1']);
  await hub.api.patch(mr(), { spec: { forceOverwriteAnnotations: true } });
  await until(async () => !(await hub.api.get(cm('a'))).metadata.annotations.y);
  await hub.api.delete(mr());
  await expectGoneFrom(hub, cm('a'));
});

test('classes share a Redis but no shards, and the new class waits for the old to clean up', async () => {
  const redisUrl = `redis://127.0.0.1:${(await hub.sandbox.startRedis('classes')).port}`;
  const target = await scene.proxy();
  await Promise.all([
    start({ target: target.kubeconfig }, { redisUrl, replicaId: 'old' }),
    start({ class: 'shoot', target: other.kubeconfig }, { redisUrl, replicaId: 'new' }),
  ]);
  const names = ['app', 'b', 'c', 'd', 'e', 'f'];
  for (const name of names) await manage([configMap(name)], {}, name);
  for (const name of names) await settles([name], name);
  const held = target.hold(({ method }) => method === 'DELETE');
  await hub.api.patch(mr(), { spec: { class: 'shoot' } });
  await until(() => held.hits.length > 0);
  await manage([configMap('sentinel')], { class: 'shoot' }, 'sentinel');
  await settles(['sentinel'], 'sentinel');
  expect(await other.api.find(cm('app'))).toBeUndefined();
  held.remove();
  await expectOn(other, cm('app'));
  expect(await hub.api.find(cm('app'))).toBeUndefined();
  expect((await hub.api.get(mr())).metadata.finalizers).toEqual([`${FINALIZER}-shoot`]);
});

test("Gardener's objects are taken over as they are, and then lose what their manifests drop", async () => {
  const version = (data: Json) => ({ ...configMap('a'), data });
  const asGardener = `${scene.path('configmaps')}?fieldManager=gardener-resource-manager`;
  const { metadata } = await hub.api.create(asGardener, version({ kept: '1', dropped: '1', unlisted: '1' }));
  await start();
  await manage([version({ kept: '1', dropped: '1' })]);
  await settles(['a']);
  await put([version({ kept: '2' })]);
  const { data } = await expectOn(hub, cm('a'), { metadata: { uid: metadata.uid }, data: { kept: '2' } });
  expect(data).toEqual({ kept: '2', unlisted: '1' });
});
