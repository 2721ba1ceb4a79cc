import { describe, expect, test } from 'vitest';
import { eventually, until } from '../../support/api.js';
import { CRDS } from '../../support/crds.js';
import { expectGoneFrom, expectOn } from '../../support/members.js';
import { BINDINGS, CLUSTERS, NAMESPACES, POLICIES, workPath } from '../../support/scene.js';
import { AGENT_FINALIZER, createWork, reportApplied } from '../../support/works.js';
import {
  configMap,
  defineWidgets,
  deliver,
  east,
  group,
  hub,
  ready,
  scene,
  TEXT,
  WEB,
  widget,
  widgetClause,
  widgets,
} from './setting.js';

const POLICY = `${POLICIES}/web`;
const WORK_CRD = `${CRDS}/manifestworks.work.open-cluster-management.io`;
const saying = (pattern: RegExp) => ({ status: 'False', message: expect.stringMatching(pattern) });
const uidOf = async (path: string) => (await hub.api.find(path))?.metadata.uid;

async function untilMadeAgain(path: string, uid: string) {
  await until(async () => ![uid, undefined].includes(await uidOf(path)), 90_000);
}

describe('a terminating work', () => {
  test('keeps its policy from being Ready, and from going, while the member refuses to remove its last object', async () => {
    await scene.configMap('a', WEB);
    const { proxy } = await deliver();
    await ready();
    const refusal = proxy.answer(({ method }) => method === 'DELETE', 403);
    await hub.api.delete(configMap('a'));
    const why = saying(/east: cannot remove ConfigMap \S+\/a: .*403/);
    const { status } = await scene.expectCondition('web', { type: 'Ready', reason: 'ApplyFailed', ...why });
    expect(status.rollup).toMatchObject({ upToDate: 0, failing: 1 });
    await hub.api.delete(POLICY);
    await scene.expectCondition('web', { type: 'Synced', reason: 'Deleting', ...why });
    refusal.remove();
    await expectGoneFrom(hub, POLICY);
    expect(await east.api.find(configMap('a'))).toBeUndefined();
  });

  test('on a pull member that is no longer selected is waited for, until the cluster leaves the inventory', async () => {
    await Promise.all([scene.cluster('far', { far: 'yes' }), scene.cluster('near'), scene.configMap('a', WEB)]);
    await scene.policy('web', [scene.clause(WEB)]);
    await scene.start();
    for (const cluster of ['far', 'near']) {
      const [work] = await scene.expectMailbox(cluster, ['a']);
      const finalizers = cluster === 'far' ? [AGENT_FINALIZER] : [];
      await reportApplied(scene, await hub.api.patch(workPath(work), { metadata: { finalizers } }));
    }
    await ready();
    const matchExpressions = [{ key: 'far', operator: 'DoesNotExist' }];
    await hub.api.patch(POLICY, { spec: { clusterSelectors: [{ matchExpressions }] } });
    const why = saying(/far: it has yet to remove configmaps \S+\/a\. .* ManifestWork far\/web-wds1-0/);
    await scene.expectCondition('web', { type: 'Ready', ...why });
    await hub.api.delete(POLICY);
    await scene.expectCondition('web', { type: 'Synced', reason: 'Deleting', ...why });
    await hub.api.delete(`${CLUSTERS}/far`);
    await expectGoneFrom(hub, POLICY);
  });

  test('keeps a hand-written Binding from going, which says why', async () => {
    await Promise.all([scene.cluster('far'), scene.configMap('a')]);
    const object = { group: '', version: 'v1', resource: 'configmaps', namespace: scene.namespace, name: 'a' };
    const workload = { namespaceScope: [{ ...object, resourceVersion: '1' }] };
    await scene.binding('own', { workload, destinations: [{ clusterId: 'far' }] });
    await scene.start();
    const [work] = await scene.expectMailbox('far', ['a']);
    await hub.api.patch(workPath(work), { metadata: { finalizers: [AGENT_FINALIZER] } });
    await expectOn(hub, `${BINDINGS}/own`, { metadata: { finalizers: [expect.any(String)] } });
    await hub.api.delete(`${BINDINGS}/own`);
    const why = expect.objectContaining({ reason: 'Deleting', ...saying(/far: it has yet to remove/) });
    await expectOn(hub, `${BINDINGS}/own`, { status: { conditions: [why] } });
    await hub.api.patch(workPath(work), { metadata: { finalizers: null } });
    await expectGoneFrom(hub, `${BINDINGS}/own`);
  });

  test('that was deleted by hand keeps its custom resources while their group does not answer on the hub', async () => {
    for (const cluster of [hub, east]) await defineWidgets(cluster, { v1: { a: TEXT } });
    await hub.api.create(widgets('v1'), widget('v1', { a: '1' }));
    const { controller } = await deliver(widgetClause());
    await ready();
    const { metadata } = await east.api.get(`${widgets('v1')}/w`);
    await controller.stop();
    const services = '/apis/apiregistration.k8s.io/v1/apiservices';
    const service = { namespace: scene.namespace, name: 'absent' };
    const spec = { group: group(), version: 'v2', groupPriorityMinimum: 1, versionPriority: 1, service };
    await hub.api.create(services, { metadata: { name: `v2.${group()}` }, spec });
    try {
      await until(async () => (await hub.api.raw('GET', `/apis/${group()}/v2`)).status === 503);
      await scene.start();
      await scene.expectError('web', /is unavailable/);
      const [work] = await scene.works();
      await hub.api.delete(workPath(work));
      // A removal that was asked for later has gone all the way.
      const later = { apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: 'later', namespace: scene.namespace } };
      const sentinel = await createWork(scene, 'east', { name: 'later' }, [later]);
      await expectOn(east, configMap('later'));
      await hub.api.delete(workPath(sentinel));
      await expectGoneFrom(hub, workPath(sentinel));
      expect((await east.api.find(`${widgets('v1')}/w`))?.metadata).toEqual(metadata);
    } finally {
      await hub.api.delete(`${services}/v2.${group()}`);
    }
    await ready();
    expect((await east.api.get(`${widgets('v1')}/w`)).metadata.uid).toBe(metadata.uid);
  });
});

describe('works go, their objects stay and delivery resumes', () => {
  test("when the ManifestWork CRD is deleted while a pull member's agent is away", async () => {
    await Promise.all([scene.cluster('far'), scene.configMap('a', WEB), scene.policy('web', [scene.clause(WEB)])]);
    await scene.start();
    const [work] = await scene.expectMailbox('far', ['a']);
    await hub.api.patch(workPath(work), { metadata: { finalizers: [AGENT_FINALIZER] } });
    await hub.api.delete(WORK_CRD);
    await untilMadeAgain(workPath(work), work.metadata.uid);
    await scene.expectMailbox('far', ['a']);
  });

  test.each([
    ['when a mailbox namespace is deleted', `${NAMESPACES}/east`, false],
    ['when the ManifestWork CRD is deleted', WORK_CRD, false],
    ['when that CRD is deleted while Bindery is down', WORK_CRD, true],
  ])('%s', { timeout: 150_000 }, async (_when, path, down) => {
    await Promise.all([scene.configMap('a', WEB), scene.configMap('once', { app: 'once' })]);
    await scene.policy('once', [scene.clause({ app: 'once' }, { createOnly: true })]);
    const { controller } = await deliver();
    const theirs = { apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: 'theirs', namespace: scene.namespace } };
    await createWork(scene, 'east', { name: 'theirs' }, [theirs]);
    await Promise.all([ready(), scene.expectCondition('once', { type: 'Ready', status: 'True' })]);
    const before = await Promise.all(['a', 'theirs'].map((name) => expectOn(east, configMap(name))));
    await east.api.delete(configMap('once'));

    const uid = await uidOf(path);
    if (down) await controller.stop();
    await hub.api.delete(path);
    if (down) void scene.start();
    await untilMadeAgain(path, uid);
    await eventually(async () => {
      const applied = (await scene.works()).filter(({ status }) => status?.conditions?.[0].status === 'True');
      expect(applied).toHaveLength(2);
    });
    expect(await Promise.all(['a', 'theirs'].map((name) => east.api.find(configMap(name))))).toEqual(before);
    expect(await east.api.find(configMap('once'))).toBeUndefined();

    await hub.api.patch(configMap('a'), { data: { value: '2' } });
    await expectOn(east, configMap('a'), { data: { value: '2' } });
    await hub.api.delete(configMap('a'));
    await expectGoneFrom(east, configMap('a'));
  });
});
