import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { Controller } from '../../cluster/controller.js';
import { writeKubeconfig } from '../../src/tools/sandbox/api-server.js';
import { bindery } from '../cli/command.js';
import { Api, eventually, until, type Json } from '../support/api.js';
import { expectGoneFrom, expectOn } from '../support/members.js';
import type { Match } from '../support/proxy.js';
import { BINDINGS, NAMESPACES, POLICIES, useScene } from '../support/scene.js';
import { useCluster } from '../support/servers.js';
import { reportApplied } from '../support/works.js';

const hub = useCluster();
const scene = useScene(hub);

const RBAC = '/apis/rbac.authorization.k8s.io/v1';
const writesWork: Match = ({ isWrite, path }) => isWrite && path.includes('/manifestworks');
const edit = (name: string, value: string) => hub.api.patch(scene.path('configmaps', name), { data: { value } });
const expectValue = (name: string, value: string) =>
  eventually(async () => {
    const found = (await scene.manifests('east')).find(({ metadata }) => metadata.name === name);
    expect(found.data).toEqual({ value });
  });

async function deliverThroughProxy(options: Json, prepare: (proxy: Json) => void = () => {}) {
  const proxy = await scene.proxy();
  prepare(proxy);
  await scene.cluster('east');
  await scene.configMap('a');
  await scene.policy('web', [scene.clause()]);
  await scene.start({ wds: proxy.kubeconfig, ...options });
  await scene.expectSynced('web');
  return proxy;
}

test.each([
  [{ restrictToNamespace: 'a,b' }, 'restrict-to-namespace is "a,b"'],
  [{ resyncPeriodMs: 5 }, 'resync-period is 5 ms'],
  [{ readinessProbeIntervalMs: 0 }, 'readiness-probe-interval is 0 ms'],
  [{ maxNumRequeues: -1 }, 'max-num-requeues is -1'],
  [{ numThreads: 0 }, 'num-threads is 0'],
  [{ restrictToNamespace: 'a', controllers: ['resources'], resources: { namespaces: ['*'] } }, 'list only that'],
])('%j is refused', async (options: Json, words) => {
  await expect(Controller.create({ wds: hub.kubeconfig, ...options })).rejects.toThrow(words);
});

describe('--restrict-to-namespace', () => {
  const mine = () => ({ scene: scene.namespace });
  const elsewhere = () => `${NAMESPACES}/${scene.namespace}-other/configmaps`;
  const everything = (more: Json = {}) => [
    { objectSelectors: [{ matchLabels: mine() }], resources: ['configmaps', 'clusterroles', 'namespaces'], ...more },
  ];

  /** A real account with Bindery's own kinds, and workloads in this test's namespace alone. */
  async function narrowAccount() {
    const { namespace } = scene;
    const metadata = { name: namespace };
    await hub.api.create(scene.path('serviceaccounts'), { metadata });
    const grant = async (kind: string, scope: string, rules: Json[]) => {
      await hub.api.create(`${scope}/${kind.toLowerCase()}s`, { metadata, rules });
      await hub.api.create(`${scope}/${kind.toLowerCase()}bindings`, {
        metadata,
        roleRef: { apiGroup: 'rbac.authorization.k8s.io', kind, name: namespace },
        subjects: [{ kind: 'ServiceAccount', namespace, name: namespace }],
      });
    };
    const reads = ['get', 'list', 'watch'];
    const own = ['control.kubestellar.io', 'cluster.open-cluster-management.io', 'work.open-cluster-management.io'];
    await grant('ClusterRole', RBAC, [
      { apiGroups: own, resources: ['*'], verbs: ['*'] },
      { apiGroups: [''], resources: ['namespaces'], verbs: [...reads, 'create'] },
      { apiGroups: [''], resources: ['events'], verbs: ['get', 'create', 'patch'] },
      { apiGroups: ['apiextensions.k8s.io', 'apiregistration.k8s.io'], resources: ['*'], verbs: reads },
    ]);
    await grant('Role', `${RBAC}/namespaces/${namespace}`, [
      { apiGroups: ['*'], resources: ['*'], verbs: [...reads, 'patch'] },
    ]);
    const { status } = await hub.api.create(`${scene.path('serviceaccounts', namespace)}/token`, { spec: {} });
    const endpoint = { url: hub.server.url, ca: hub.server.ca, token: status.token };
    const account = new Api(endpoint);
    await eventually(() => Promise.all([account.list(scene.path('configmaps')), account.list(POLICIES)]));
    expect((await account.raw('GET', elsewhere())).status).toBe(403);
    account.close();
    const proxy = await scene.proxy();
    const wds = join(hub.sandbox.dir, `${namespace}.kubeconfig`);
    writeKubeconfig(wds, 'narrow', { ...endpoint, url: proxy.url });
    // These rights are older than bindery.dev, whose CRDs are installed, and must give the same results without them.
    const refusals = () =>
      proxy.requests
        .filter(({ status, path }) => status === 403 && !path.includes('/bindery.dev/'))
        .map(({ url }) => url);
    return { wds, proxy, refusals, start: () => scene.start({ wds, restrictToNamespace: namespace }) };
  }

  /** An installation that has delivered from two namespaces and from none, and has stopped. */
  async function deliverWidely(downsync = everything(), inside = ['in'], outside = ['out']) {
    await hub.api.create(NAMESPACES, { metadata: { name: `${scene.namespace}-other` } });
    await hub.api.create(`${RBAC}/clusterroles`, { metadata: { name: `role-${scene.namespace}`, labels: mine() } });
    await Promise.all([
      scene.cluster('east'),
      ...inside.map((name) => scene.configMap(name, mine())),
      ...outside.map((name) => hub.api.create(elsewhere(), { metadata: { name, labels: mine() } })),
    ]);
    await scene.policy('web', downsync);
    const wide = await scene.start();
    const kept = [...outside, `role-${scene.namespace}`];
    await scene.expectMailbox('east', [...inside, ...kept]);
    await scene.expectBinding('web', [...inside, ...kept]);
    await scene.expectSynced('web');
    return { wide, kept };
  }

  test('narrowing removes nothing, says so once, and needs no right outside; widening catches up', async () => {
    const { wide, kept } = await deliverWidely();
    await wide.stop();
    await hub.api.delete(`${elsewhere()}/out`);
    const { proxy, refusals, start } = await narrowAccount();
    const narrow = await start();
    const message = expect.stringMatching(/only namespace scene-\d+ .* cannot judge 2 objects .*-other\/out/);
    await scene.expectCondition('web', { type: 'InScope', status: 'False', message });

    await hub.api.create(elsewhere(), { metadata: { name: 'unseen', labels: mine() } });
    await hub.api.patch(`${NAMESPACES}/${scene.namespace}-other`, { metadata: { labels: mine() } });
    await hub.api.patch(`${NAMESPACES}/${scene.namespace}`, { metadata: { labels: mine() } });
    await hub.api.delete(scene.path('configmaps', 'in'));
    await scene.expectMailbox('east', [...kept, scene.namespace]);
    await scene.expectBinding('web', [...kept, scene.namespace]);
    const { status } = await scene.expectSynced('web');
    expect(JSON.stringify(status).match(/restrict-to-namespace/g)).toHaveLength(1);
    expect(refusals()).toEqual([]);

    await narrow.stop();
    proxy.requests.length = 0;
    const again = await start();
    await scene.configMap('later', mine());
    await scene.expectMailbox('east', [...kept, scene.namespace, 'later']);
    const since = (policy: Json) => policy.conditions.find(({ type }: Json) => type === 'InScope');
    expect(since((await scene.expectSynced('web')).status)).toEqual(since(status));

    await again.stop();
    await scene.start();
    await scene.expectMailbox('east', [kept[1]!, scene.namespace, `${scene.namespace}-other`, 'later', 'unseen']);
    await eventually(async () => expect(since((await hub.api.get(`${POLICIES}/web`)).status)).toBeUndefined());
  });

  test('a deleted policy takes its objects away, those outside too, and their status is not touched', async () => {
    const { wide } = await deliverWidely(everything({ wantSingletonReportedState: true }));
    const counted = { metadata: { labels: { 'kubestellar.io/executing-count': '1' } } };
    await expectOn(hub, `${elsewhere()}/out`, counted);
    await expectOn(hub, scene.path('configmaps', 'in'), counted);
    await wide.stop();
    const { refusals, start } = await narrowAccount();
    await start();
    await scene.expectCondition('web', { type: 'InScope', status: 'False' });
    await hub.api.delete(`${POLICIES}/web`);
    await expectGoneFrom(hub, `${POLICIES}/web`);
    expect(await scene.works()).toEqual([]);
    await eventually(async () =>
      expect((await hub.api.get(scene.path('configmaps', 'in'))).metadata.labels).toEqual(mine()),
    );
    expect(await hub.api.get(`${elsewhere()}/out`)).toMatchObject(counted);
    expect(refusals()).toEqual([]);
  });

  test('status, wait and plan take the flag, and then need no right outside either', async () => {
    const { wide } = await deliverWidely();
    await wide.stop();
    const { wds, refusals, start } = await narrowAccount();
    await start();
    await scene.expectCondition('web', { type: 'InScope', status: 'False' });
    for (const work of await scene.works()) await reportApplied(scene, work);
    const env = { KUBECONFIG: wds, BINDERY_RESTRICT_TO_NAMESPACE: scene.namespace };
    const metadata = { name: 'new', namespace: scene.namespace, labels: mine() };
    const input = JSON.stringify({ apiVersion: 'v1', kind: 'ConfigMap', metadata });
    const [status, wait, plan] = await Promise.all([
      bindery(['status', '-o', 'json'], { env }).ended,
      bindery(['wait', 'web', '--timeout=0'], { env }).ended,
      bindery(['plan', '-f', '-', '-o', 'json'], { env, input }).ended,
    ]);
    expect(status.stdout).toContain('RestrictedToNamespace');
    expect(wait).toMatchObject({ code: 0 });
    expect(JSON.parse(plan.stdout).changes).toMatchObject([{ action: 'add', name: 'new' }]);
    expect(refusals()).toEqual([]);
  });

  test('what is out of sight does not hide a mass removal of what is in sight', async () => {
    const names = (prefix: string) => Array.from({ length: 52 }, (_, index) => `${prefix}-${index}`);
    const { wide, kept } = await deliverWidely(everything(), names('in'), names('out'));
    await wide.stop();
    await hub.api.delete(scene.path('configmaps'));
    await scene.start({ restrictToNamespace: scene.namespace });
    const { status } = await scene.expectCondition('web', { type: 'RemovalsHeld', reason: 'MassRemoval' });
    const [, key, token] = /--overwrite (\S+)=(\w+)/.exec(JSON.stringify(status))!;
    await hub.api.patch(`${NAMESPACES}/kube-system`, { metadata: { annotations: { [key!]: token } } });
    await scene.expectMailbox('east', kept);
  });

  test('a new policy that names another namespace is told why it delivers nothing', async () => {
    await scene.policy('web', [{ resources: ['configmaps'], namespaces: ['default'] }]);
    await scene.start({ restrictToNamespace: scene.namespace });
    const message = expect.stringContaining('delivers nothing from namespace default');
    await scene.expectCondition('web', { type: 'InScope', status: 'False', message });
  });
});

test('a resync finds an edit and a deletion that a silent watch missed', async () => {
  await deliverThroughProxy({ resyncPeriodMs: 1_500 }, (proxy) =>
    proxy.pauseWatches(({ path }: Json) => path.endsWith('/configmaps')),
  );
  await edit('a', '2');
  // A silent watch is given up after 30 s, which would find it too.
  await eventually(async () => expect((await scene.manifests('east'))[0].data).toEqual({ value: '2' }), 20_000);
  await hub.api.delete(scene.path('configmaps', 'a'));
  await scene.expectMailbox('east', []);
});

describe('--max-num-requeues', () => {
  const STALLED = /Stalled until the next change or resync \(--max-num-requeues=2\): .*500/;

  test('a write stalls after that many retries, and the next change tries again', async () => {
    const proxy = await deliverThroughProxy({ maxNumRequeues: 2 });
    const refusal = proxy.answer(writesWork, 500);
    await edit('a', '2');
    await scene.expectError('web', STALLED);
    await scene.policy('sentinel', [scene.clause({ none: 'such' })]);
    await scene.expectSynced('sentinel');
    expect(refusal.hits).toHaveLength(3);
    refusal.remove();
    await edit('a', '3');
    await expectValue('a', '3');
    await scene.expectSynced('web');
  });

  test('a stalled Binding is tried again at a resync', async () => {
    const proxy = await deliverThroughProxy({ maxNumRequeues: 2, resyncPeriodMs: 1_000 });
    const refusal = proxy.answer(({ method, path }) => method === 'PUT' && path === `${BINDINGS}/web`, 500);
    await scene.configMap('b');
    await scene.expectError('web', STALLED);
    refusal.remove();
    await scene.expectBinding('web', ['a', 'b']);
    await scene.expectSynced('web');
  });

  test('lost races and lost connections are not counted', async () => {
    const proxy = await deliverThroughProxy({ maxNumRequeues: 0 });
    const races = proxy.answer(writesWork, 409, { times: 3 });
    await edit('a', '2');
    await expectValue('a', '2');
    expect(races.hits).toHaveLength(3);
    proxy.dropReply(writesWork, { times: 1 });
    await edit('a', '3');
    await expectValue('a', '3');
    expect(scene.logs.filter(({ msg }) => msg.includes('Stalled'))).toEqual([]);
  });

  test('without it, retries go on', async () => {
    const proxy = await deliverThroughProxy({});
    proxy.answer(writesWork, 500, { times: 6 });
    await edit('a', '2');
    await expectValue('a', '2');
  });
});

test.each([
  [2, 2],
  [undefined, 5],
])('with --num-threads=%s, %i writes for five clusters are in flight', async (numThreads, inFlight) => {
  const clusters = ['c1', 'c2', 'c3', 'c4'];
  for (const name of clusters) await scene.cluster(name);
  const proxy = await deliverThroughProxy({ numThreads });
  const held = proxy.hold(writesWork);
  await edit('a', '2');
  await until(() => held.hits.length >= inFlight);
  // Reads go on meanwhile.
  await scene.policy('sentinel', [{ resources: ['services'], namespaces: [scene.namespace] }]);
  await until(() => proxy.openWatches.some(({ path }) => path.endsWith('/services')));
  expect(held.hits).toHaveLength(inFlight);
  held.remove();
  await expectValue('a', '2');
});

test("with an hour between syncs, a ManagedResource follows its Secret and its StatefulSet's health", async () => {
  const namespace = scene.namespace;
  await scene.start({ controllers: ['resources'], resources: { namespaces: [namespace], syncPeriodMs: 3_600_000 } });
  const holding = (image: string) => {
    const template = { metadata: { labels: { app: 'db' } }, spec: { containers: [{ name: 'db', image }] } };
    const spec = { selector: { matchLabels: { app: 'db' } }, template };
    const manifest = { apiVersion: 'apps/v1', kind: 'StatefulSet', metadata: { name: 'db', namespace }, spec };
    return { metadata: { name: 'db' }, stringData: { objects: JSON.stringify(manifest) } };
  };
  const resources = `/apis/resources.gardener.cloud/v1alpha1/namespaces/${namespace}/managedresources`;
  const set = `/apis/apps/v1/namespaces/${namespace}/statefulsets/db`;
  const expectHealthy = (status: string) =>
    expectOn(hub, `${resources}/db`, {
      status: { conditions: expect.arrayContaining([expect.objectContaining({ type: 'ResourcesHealthy', status })]) },
    });
  await hub.api.create(scene.path('secrets'), holding('db:1'));
  await hub.api.create(resources, {
    apiVersion: 'resources.gardener.cloud/v1alpha1',
    kind: 'ManagedResource',
    metadata: { name: 'db' },
    spec: { secretRefs: [{ name: 'db' }] },
  });
  await expectHealthy('False');
  await hub.api.patch(scene.path('secrets', 'db'), holding('db:2'));
  await expectOn(hub, set, { spec: { template: { spec: { containers: [{ image: 'db:2' }] } } } });
  const counts = { replicas: 1, readyReplicas: 1, currentReplicas: 1, updatedReplicas: 1, availableReplicas: 1 };
  await hub.api.patch(`${set}/status`, { status: { observedGeneration: 2, ...counts } });
  await expectHealthy('True');
  await hub.api.patch(`${set}/status`, { status: { readyReplicas: 0, availableReplicas: 0 } });
  await expectHealthy('False');
});
