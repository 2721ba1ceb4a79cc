import { readFileSync } from 'node:fs';
import { afterEach, expect, test } from 'vitest';
import { joinCluster } from '../../../src/tools/membership/join.js';
import { eventually, until, type Json } from '../../support/api.js';
import { addMember, expectGoneFrom, expectOn, MEMBER_SECRETS } from '../../support/members.js';
import type { FaultProxy, Match } from '../../support/proxy.js';
import { CLUSTERS, NAMESPACES, POLICIES, useScene } from '../../support/scene.js';
import { useClusters } from '../../support/servers.js';

const { hub, east } = useClusters({ hub: {}, east: {} });
const scene = useScene(hub);

const condition = (type: string, like: Json) => ({
  status: { conditions: expect.arrayContaining([expect.objectContaining({ type, ...like })]) },
});
const available = (status: string, name = 'east') =>
  expectOn(hub, `${CLUSTERS}/${name}`, condition('ManagedClusterConditionAvailable', { status }));

test("a member's requests and applies are counted, and each change of its availability is told once", async () => {
  const proxy = await scene.proxy(east);
  const { metadata } = await addMember(scene, 'east', proxy);
  const told = async () =>
    (await hub.api.list(`${NAMESPACES}/default/events`))
      .filter(({ involvedObject }) => involvedObject.uid === metadata.uid)
      .map(({ type, reason, count }) => `${type} ${reason} ${count}`)
      .sort();
  await scene.configMap('a');
  await scene.policy('web', [scene.clause()]);
  const first = await scene.start();
  await scene.expectCondition('web', { type: 'Ready', status: 'True' });
  expect(await first.metrics()).toMatch(
    /^bindery_api_requests_total\{server="member",method="POST",code="201"} [1-9]/m,
  );
  expect(await first.metrics()).toMatch(/^bindery_stage_duration_seconds_count\{stage="apply"} 1$/m);

  const outage = proxy.refuse();
  await hub.api.patch(scene.path('configmaps', 'a'), { data: { value: '2' } });
  await eventually(async () => expect(await told()).toEqual(['Warning Unreachable 1']));
  await first.stop();
  scene.logs.length = 0;
  await scene.start();
  await eventually(() => expect(scene.logs).toContainEqual(expect.objectContaining({ level: 40 })));
  outage.remove();
  await available('True');
  await eventually(async () => expect(await told()).toEqual(['Normal Reachable 1', 'Warning Unreachable 1']));
});

const NODES = '/api/v1/nodes';
const T = 'topology.bindery.dev';
const COUNT = 'bindery.dev/nodes';
const ready = () => scene.expectCondition('web', { type: 'Ready', status: 'True' });
const isNodes: Match = ({ path }) => path === NODES;
const isProbe: Match = ({ path }) => path === `${NAMESPACES}/kube-system`;
const node = (name: string, zone: string, region = 'eu') =>
  east.api.create(NODES, {
    metadata: { name, labels: { 'topology.kubernetes.io/region': region, 'topology.kubernetes.io/zone': zone } },
  });
const labels = async () => (await hub.api.get(`${CLUSTERS}/east`)).metadata.labels;
const expectLabels = (wanted: Json) => eventually(async () => expect(await labels()).toEqual(wanted));
const inZones = (nodes: number, ...zones: string[]) => ({
  [COUNT]: String(nodes),
  [`${T}/region`]: 'eu',
  [`region.${T}/eu`]: 'true',
  ...Object.fromEntries(zones.map((zone) => [`zone.${T}/${zone}`, 'true'])),
});

/** Resolves once this many more requests like that have come. */
async function more(proxy: FaultProxy, match: Match, count: number) {
  const before = proxy.requests.filter(match).length;
  await until(() => proxy.requests.filter(match).length >= before + count);
}

afterEach(() => east.api.delete(NODES));

test('a short probe interval finds an outage that no write has met, and the version is recorded', async () => {
  const proxy = await scene.proxy(east);
  await addMember(scene, 'east', proxy);
  await scene.start({ readinessProbeIntervalMs: 100 });
  const { gitVersion } = await east.api.get('/version');
  await expectOn(hub, `${CLUSTERS}/east`, { status: { version: { kubernetes: gitVersion } } });
  // At the default interval, these would outlast the test.
  await more(proxy, isProbe, 10);
  proxy.answer(isProbe, 500);
  expect((await available('False')).status.version).toEqual({ kubernetes: gitVersion });
});

test('nodes become labels for selectors and properties for templates, and follow by watch', async () => {
  await Promise.all([node('a1', 'eu-a'), node('a2', 'eu-a'), node('b1', 'eu-b')]);
  await addMember(scene, 'east', east);
  await hub.api.create(scene.path('configmaps'), {
    metadata: { name: 'where', annotations: { 'control.kubestellar.io/expand-templates': 'true' } },
    data: { text: '{{.topologyRegion}} {{.topologyRegions}} {{.topologyZones}} {{.topologyNodes}}' },
  });
  await scene.policy('web', [scene.clause()], { clusterSelectors: [{ matchLabels: { [`zone.${T}/eu-b`]: 'true' } }] });
  await scene.start();
  const where = scene.path('configmaps', 'where');
  await expectOn(east, where, { data: { text: 'eu eu eu-a,eu-b 3' } });
  await expectLabels(inZones(3, 'eu-a', 'eu-b'));

  await node('c1', 'us-c', 'us');
  await expectOn(east, where, { data: { text: ' eu,us eu-a,eu-b,us-c 4' } });
  await hub.api.patch(`${CLUSTERS}/east`, { metadata: { labels: { topologyRegion: 'mine' } } });
  await expectOn(east, where, { data: { text: 'mine eu,us eu-a,eu-b,us-c 4' } });
  await east.api.delete(`${NODES}/b1`);
  await expectGoneFrom(east, where);
});

test("a user's label is never overwritten or removed, whenever it was set", async () => {
  await node('a1', 'eu-a');
  const mine = { [`${T}/region`]: 'home', [`zone.${T}/cellar`]: 'true', 'topology.kubernetes.io/zone': 'attic' };
  await addMember(scene, 'east', east, mine);
  await scene.start();
  await expectLabels({ ...inZones(1, 'eu-a'), ...mine });
  await hub.api.patch(`${CLUSTERS}/east`, { metadata: { labels: { [COUNT]: 'many' } } });
  await node('b1', 'eu-b');
  await expectLabels({ ...inZones(2, 'eu-a', 'eu-b'), ...mine, [COUNT]: 'many' });
  await hub.api.patch(`${CLUSTERS}/east`, { metadata: { labels: { [COUNT]: null } } });
  await expectLabels({ ...inZones(2, 'eu-a', 'eu-b'), ...mine });
});

test('a 403, an outage, an empty list and nodes with no labels yet remove no label', async () => {
  await node('a1', 'eu-a');
  const proxy = await scene.proxy(east);
  await addMember(scene, 'east', proxy);
  await scene.start({ readinessProbeIntervalMs: 100 });
  await expectLabels(inZones(1, 'eu-a'));
  const history = await hub.api.watch(CLUSTERS);

  await until(() => proxy.openWatches.some(isNodes));
  const refusal = proxy.answer(isNodes, 403);
  proxy.expireWatches(isNodes);
  await until(() => refusal.hits.length > 1);
  refusal.remove();
  await until(() => proxy.openWatches.some(isNodes));
  const outage = proxy.refuse();
  await available('False');
  await east.api.delete(NODES);
  outage.remove();
  await available('True');
  await until(() => proxy.openWatches.some(isNodes));
  await Promise.all(['new1', 'new2'].map((name) => east.api.create(NODES, { metadata: { name } })));
  await expectLabels(inZones(2, 'eu-a'));
  await node('a2', 'eu-a');
  await expectLabels(inZones(3, 'eu-a'));
  for (const { object } of history.events) expect(object.metadata.labels).toHaveProperty([`zone.${T}/eu-a`]);
  history.stop();
});

test('an account that may not read nodes is served, and gets no topology', async () => {
  await node('a1', 'eu-a');
  const [its, cluster] = [{ path: hub.kubeconfig }, { path: east.kubeconfig }];
  await joinCluster({ name: 'east', its, cluster, namespaces: [scene.namespace], replace: true });
  await scene.configMap('a');
  await scene.policy('web', [scene.clause()]);
  await scene.start();
  await ready();
  await until(() => scene.logs.some(({ msg }) => /topology is not known.*forbidden/.test(msg)));
  expect(Object.keys((await labels()) ?? {}).filter((key) => key.includes(T) || key === COUNT)).toEqual([]);
});

test('a restart and resyncs write nothing, and a resync repairs what the watch of a member missed', async () => {
  await node('a1', 'eu-a');
  const [toHub, toEast] = [await scene.proxy(hub), await scene.proxy(east)];
  await addMember(scene, 'east', toEast);
  await scene.configMap('a');
  await scene.policy('web', [scene.clause()]);
  const first = await scene.start();
  await expectLabels(inZones(1, 'eu-a'));
  await ready();
  await first.stop();
  toEast.requests.length = 0;
  toEast.pauseWatches();
  await scene.start({ wds: toHub.kubeconfig, resyncPeriodMs: 700 });
  await more(toEast, (request) => isNodes(request) && !request.isWatch, 3);
  expect([...toHub.requests, ...toEast.requests].filter(({ isWrite }) => isWrite)).toEqual([]);

  await east.api.patch(scene.path('configmaps', 'a'), { data: { value: 'drifted' } });
  await node('b1', 'eu-b');
  await expectOn(east, scene.path('configmaps', 'a'), { data: { value: '1' } });
  await expectLabels(inZones(2, 'eu-a', 'eu-b'));
});

test('an object that a member refuses stalls, the policy says so, and its next version is tried', async () => {
  const proxy = await scene.proxy(east);
  await addMember(scene, 'east', proxy);
  const refusal = proxy.answer(({ isWrite, body }) => isWrite && body.includes('"name":"a"'), 500);
  await scene.configMap('a');
  await scene.policy('web', [scene.clause()]);
  await scene.start({ maxNumRequeues: 2, readinessProbeIntervalMs: 100 });
  await eventually(async () => {
    const { status } = await hub.api.get(`${POLICIES}/web`);
    expect(status.errors).toEqual([expect.stringMatching(/east: .*Stalled until the next change.*injected/)]);
  });
  const attempts = refusal.hits.length;
  await more(proxy, isProbe, 10);
  expect(refusal.hits).toHaveLength(attempts);
  refusal.remove();
  await hub.api.patch(scene.path('configmaps', 'a'), { data: { value: '2' } });
  await ready();
});

test("with one thread, a member's hanging write holds up its own next write and no other member's", async () => {
  const [dead, alive] = [await scene.proxy(east), await scene.proxy(east)];
  await addMember(scene, 'dead', dead, { name: 'dead' });
  await addMember(scene, 'east', alive, { name: 'east' });
  const hanging = dead.hold(({ isWrite }) => isWrite);
  for (const name of ['dead', 'east']) {
    await scene.policy(name, [scene.clause({ to: name })], { clusterSelectors: [{ matchLabels: { name } }] });
  }
  for (const name of ['a', 'b', 'c']) await scene.configMap(name, { to: 'dead' });
  await scene.start({ numThreads: 1 });
  await until(() => hanging.hits.length > 0);
  await scene.configMap('d', { to: 'east' });
  await scene.expectCondition('east', { type: 'Ready', status: 'True' });
  await expectOn(east, scene.path('configmaps', 'd'));
  expect(hanging.hits).toHaveLength(1);
});

test('with probes and resyncs an hour apart, a changed kubeconfig Secret is used at once', async () => {
  const [first, second] = [await scene.proxy(east), await scene.proxy(east)];
  await addMember(scene, 'east', first);
  await scene.start({ readinessProbeIntervalMs: 3_600_000, resyncPeriodMs: 3_600_000 });
  await available('True');
  const stringData = { kubeconfig: readFileSync(second.kubeconfig, 'utf8') };
  await hub.api.patch(`${MEMBER_SECRETS}/east-kubeconfig`, { stringData });
  await until(() => second.requests.some(isProbe));
});

test('a relabelled member is not read again, and a status that somebody else has emptied is mended', async () => {
  const proxy = await scene.proxy();
  await addMember(scene, 'east', east);
  await scene.configMap('a');
  await scene.policy('web', [scene.clause()]);
  await scene.start({ wds: proxy.kubeconfig });
  await available('True');
  const path = `${CLUSTERS}/east`;
  const deliver = async (value: string) => {
    await hub.api.patch(scene.path('configmaps', 'a'), { data: { value } });
    await expectOn(east, scene.path('configmaps', 'a'), { data: { value } });
  };
  await deliver('before');
  const before = proxy.requests.length;
  for (const size of ['small', 'medium', 'large', 'huge']) {
    await hub.api.patch(path, { metadata: { labels: { size } } });
    await deliver(size);
  }
  // The echo of its own last write may still cost one.
  expect(proxy.requests.slice(before).filter((request) => request.path === path).length).toBeLessThan(2);

  await hub.api.patch(`${path}/status`, { status: { conditions: null } });
  await available('True');
});
