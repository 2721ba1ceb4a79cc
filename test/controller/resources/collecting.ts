import { expect, test } from 'vitest';
import { until, type Json } from '../../support/api.js';
import { cm, define, inGroup, G, hub, manage, meta, put, scene, settles, start, workload } from './setting.js';

test('the collector deletes only old, labelled objects that nothing refers to, and none if a list fails', async () => {
  const labels = { [`${G}garbage-collectable-reference`]: 'true' };
  const collectable = (name: string) => ({ ...configMap(name), metadata: { ...meta(name), labels } });
  const user = workload('Deployment');
  user.metadata.annotations = { [`reference.${G}configmap-1234`]: 'used' };
  const collecting = { garbageCollector: true, garbageCollectorPeriodMs: 100 };
  const patient = await start(collecting);
  await manage([collectable('used'), collectable('unused'), user]);
  await settles(['used', 'unused', 'web']);
  await put([collectable('listed'), user]);
  await settles(['listed', 'web']);
  await scene.configMap('plain');
  await hub.api.create(scene.path('secrets'), { metadata: { name: 'used', labels } });
  const rounds = async (of: Json) => (await of.inspector().actor('collector', 'garbage')).state.rounds;
  const before = await rounds(patient);
  await until(async () => (await rounds(patient)) > before + 1);
  await patient.stop();

  const proxy = await scene.proxy();
  const failing = proxy.answer(({ path }) => path === '/api/v1/pods', 500);
  const eager = await start({ ...collecting, garbageCollectorMinAgeMs: 0 }, { wds: proxy.kubeconfig });
  await until(() => failing.hits.length > 1);
  await hub.api.get(cm('unused'));
  failing.remove();
  await until(() => rounds(eager));
  const left = await hub.api.list(scene.path('configmaps'));
  expect(left.map(({ metadata }) => metadata.name)).toEqual(['listed', 'plain', 'used']);
  expect(await hub.api.find(scene.path('secrets', 'used'))).toBeUndefined();
});

test('the collector counts the references of a Prometheus, and spares what is marked to be kept', async () => {
  const labels = { [`${G}garbage-collectable-reference`]: 'true' };
  for (const metadata of [meta('remote-write'), meta('kept', { 'keep-object': 'true' }), meta('unused')]) {
    await hub.api.create(scene.path('secrets'), { metadata: { ...metadata, labels } });
  }
  await define('monitoring.coreos.com', 'Prometheus', 'prometheuses');
  await hub.api.create(inGroup('monitoring.coreos.com/v1', 'prometheuses'), {
    apiVersion: 'monitoring.coreos.com/v1',
    kind: 'Prometheus',
    metadata: { name: 'main', annotations: { [`reference.${G}secret-1234`]: 'remote-write' } },
  });
  const left = async () => (await hub.api.list(scene.path('secrets'))).map(({ metadata }) => metadata.name);
  const proxy = await scene.proxy();
  const denial = proxy.answer(({ path }) => path.endsWith('/prometheuses'), 403);
  const settings = { garbageCollector: true, garbageCollectorPeriodMs: 100, garbageCollectorMinAgeMs: 0 };
  await start(settings, { wds: proxy.kubeconfig });
  await until(async () => denial.hits.length > 1 || !(await left()).includes('unused'));
  expect(await left()).toEqual(['kept', 'remote-write', 'unused']);
  denial.remove();
  await until(async () => !(await left()).includes('unused'));
  expect(await left()).toEqual(['kept', 'remote-write']);
});
