import { describe, expect, test } from 'vitest';
import { eventually, until } from '../../../support/api.js';
import { CRDS } from '../../../support/crds.js';
import { addMember, expectGoneFrom, expectOn } from '../../../support/members.js';
import { CLUSTERS, NAMESPACES, POLICIES, workPath } from '../../../support/scene.js';
import {
  condition,
  configMap,
  createWidgetCrd,
  createWork,
  deleteWork,
  deliver,
  east,
  hub,
  manifest,
  mine,
  passSentinel,
  ready,
  relabel,
  scene,
  WEB,
} from './setting.js';

describe('removal', () => {
  test('what was there before is updated and left in place, even if the reply to a create is lost', async () => {
    await east.api.create(NAMESPACES, { metadata: { name: scene.namespace } });
    const { metadata } = await east.api.create(scene.path('configmaps'), {
      metadata: { name: 'theirs' },
      data: { value: '0' },
    });
    const { proxy } = await deliver();
    const lost = proxy.dropReply(({ isWrite, url }) => isWrite && url.includes('/ours'), { times: 1 });
    await Promise.all(['theirs', 'ours'].map((name) => scene.configMap(name, WEB)));
    await expectOn(east, configMap('theirs'), { data: { value: '1' } });
    await passSentinel();
    await ready();
    expect(lost.hits).toHaveLength(1);
    await scene.api.delete(`${POLICIES}/web`);
    await eventually(async () => expect(await scene.works()).toEqual([]));
    expect(await east.api.find(configMap('ours'))).toBeUndefined();
    const left = await east.api.get(configMap('theirs'));
    expect(left.metadata).toMatchObject({ uid: metadata.uid, labels: WEB });
    expect(JSON.stringify([left.metadata.labels, left.metadata.annotations])).not.toContain('bindery.dev');
  });

  test('an object keeps its UID through a move between policies and a work that is deleted by hand', async () => {
    await scene.configMap('a', WEB);
    await scene.policy('other', [scene.clause({ app: 'other' })]);
    await deliver();
    const { metadata } = await expectOn(east, configMap('a'));
    await ready();
    await relabel(configMap('a'), { app: 'other' });
    await expectOn(east, configMap('a'), { metadata: { labels: { app: 'other' } } });
    await eventually(async () =>
      expect((await scene.works()).map((work) => work.metadata.name)).toEqual(['other-wds1-0']),
    );
    const [work] = await scene.works();
    await scene.api.delete(workPath(work));
    await until(async () => (await scene.api.find(workPath(work)))?.metadata.uid !== work.metadata.uid);
    await passSentinel();
    expect((await east.api.get(configMap('a'))).metadata.uid).toBe(metadata.uid);
  });

  test('a Namespace stays while it holds a wanted object, and then goes', async () => {
    const namespace = `${NAMESPACES}/${scene.namespace}`;
    await relabel(namespace, mine());
    await scene.configMap('a', WEB);
    await deliver(['namespaces']);
    await expectOn(east, configMap('kube-root-ca.crt'));
    await ready();
    await relabel(namespace, { scene: null });
    await scene.expectMailbox('east', ['a']);
    await passSentinel();
    expect((await east.api.get(namespace)).metadata.deletionTimestamp).toBeUndefined();
    await scene.api.delete(`${POLICIES}/web`);
    await until(async () => (await east.api.find(namespace))?.status.phase !== 'Active');
  });

  test("a Namespace or a CRD that holds the member's own objects is left", async () => {
    const namespace = `${NAMESPACES}/${scene.namespace}`;
    await relabel(namespace, mine());
    const { crd, widgets, widget } = await createWidgetCrd();
    await deliver(['namespaces', 'customresourcedefinitions', 'widgets']);
    await expectOn(east, `${widgets}/w`);
    await east.api.create(widgets, widget('theirs'));
    await scene.api.delete(`${POLICIES}/web`);
    await eventually(async () => expect(await scene.works()).toEqual([]));
    expect((await east.api.list(widgets)).map(({ metadata }) => metadata.name)).toEqual(['theirs']);
    for (const path of [namespace, crd]) expect((await east.api.get(path)).metadata.deletionTimestamp).toBeUndefined();
  });

  test('an object whose CRD is gone from the member counts as deleted', async () => {
    const { crd, widgets } = await createWidgetCrd();
    const { spec, metadata } = await scene.api.get(crd);
    await east.api.create(CRDS, { metadata: { name: metadata.name }, spec });
    await deliver(['widgets']);
    await expectOn(east, `${widgets}/w`);
    await east.api.delete(crd);
    await expectGoneFrom(east, crd);
    await scene.api.delete(`${POLICIES}/web`);
    await eventually(async () => expect(await scene.works()).toEqual([]));
  });

  test('a refused deletion stays in the inventory, is reported, and is tried again', async () => {
    await scene.configMap('a', WEB);
    await scene.configMap('b', WEB);
    const { proxy } = await deliver();
    await ready();
    const refusal = proxy.answer(({ method }) => method === 'DELETE', 403);
    await scene.api.delete(configMap('a'));
    await scene.expectCondition('web', {
      type: 'Ready',
      message: expect.stringMatching(/east: cannot remove ConfigMap \S+\/a: .*403/),
    });
    expect((await scene.works())[0].metadata.annotations['bindery.dev/inventory']).toContain('"a"');
    refusal.remove();
    await expectGoneFrom(east, configMap('a'));
    await ready();
  });

  test('a deletion that lands late, after the object is wanted again, conflicts', async () => {
    await scene.configMap('a', WEB);
    const { proxy, controller } = await deliver();
    const { metadata } = await expectOn(east, configMap('a'));
    const frozen = proxy.hold(({ method }) => method === 'DELETE');
    await scene.api.patch(`${POLICIES}/web`, { spec: { clusterSelectors: [] } });
    await until(() => frozen.hits.length > 0);
    await controller.stop();
    await scene.api.patch(`${POLICIES}/web`, { spec: { clusterSelectors: [{}] } });
    await scene.start();
    await ready();
    frozen.remove();
    expect(await until(() => frozen.hits[0]?.status)).toBe(409);
    expect((await east.api.get(configMap('a'))).metadata.uid).toBe(metadata.uid);
  });

  test('a mailbox watch that is behind removes nothing that a newer work wants', async () => {
    const hubProxy = await scene.proxy();
    await addMember(scene, 'east', east);
    await scene.start({ wds: hubProxy.kubeconfig });
    const first = await createWork('first', [manifest('a', { value: '1' }), manifest('b', { value: '1' })]);
    const { metadata } = await expectOn(east, configMap('a'));
    await expectOn(hub, workPath(first), condition('Applied', { status: 'True' }));
    const confirming = hubProxy.hold(({ url, isWatch }) => !isWatch && url.includes('/east/manifestworks?'));
    await scene.api.delete(workPath(first));
    await until(() => confirming.hits.length > 0);
    hubProxy.pauseWatches();
    await createWork('second', [manifest('a', { value: '2' })]);
    confirming.remove();
    await expectGoneFrom(east, configMap('b'));
    await expectOn(east, configMap('a'), { metadata: { uid: metadata.uid }, data: { value: '2' } });
  });

  test('a work that changes several times and is deleted leaves nothing of any version', async () => {
    await deliver();
    const work = await createWork('busy', [manifest('v0', {})]);
    await expectOn(east, configMap('v0'));
    for (let version = 1; version < 8; version += 1) {
      await scene.api.patch(workPath(work), { spec: { workload: { manifests: [manifest(`v${version}`, {})] } } });
    }
    await deleteWork(work);
    expect(
      (await east.api.list(scene.path('configmaps'))).filter(({ metadata }) => /^v\d/.test(metadata.name)),
    ).toEqual([]);
  });

  test('a deleted ManagedCluster keeps its workloads', async () => {
    await scene.configMap('a', WEB);
    await deliver();
    await ready();
    await scene.api.delete(`${CLUSTERS}/east`);
    await expectGoneFrom(hub, `${CLUSTERS}/east`);
    await eventually(async () => expect(await scene.works()).toEqual([]));
    await expectOn(east, configMap('a'));
  });
});
