import { expect, onTestFinished, test } from 'vitest';
import { KubeClient } from '../../../src/kube/client.js';
import { discover } from '../../../src/kube/discovery.js';
import { settingsFrom } from '../../../src/model/settings.js';
import { Observer } from '../../../src/tools/query/observer.js';
import { followProgress } from '../../../src/tools/query/progress.js';
import { binderyOn } from '../../cli/command.js';
import { eventually, until } from '../../support/api.js';
import { CLUSTERS, POLICIES, useScene, workPath } from '../../support/scene.js';
import { useClusters } from '../../support/servers.js';
import { AGENT_FINALIZER, expectValue, reportApplied } from '../../support/works.js';

const { wds, its } = useClusters({ wds: {}, its: {} });
const scene = useScene(wds, its);
const TRANSFORMS = '/apis/control.kubestellar.io/v1alpha1/customtransforms';

const wait = (...args: string[]) => binderyOn(scene, ['wait', 'web', ...args]);
const check = (...args: string[]) => wait('--timeout=0', ...args).ended;

async function applyAll(cluster?: string) {
  for (const work of await scene.works(cluster)) await reportApplied(scene, work);
}

/** The policy `web` with the ConfigMaps `a` and `b`, applied on `east`. */
async function delivered(options = {}) {
  await scene.cluster('east', { region: 'east' });
  for (const name of ['a', 'b']) await scene.configMap(name, { app: 'web' });
  await scene.policy('web', [scene.clause({ app: 'web' })]);
  const controller = await scene.start(options);
  await scene.expectMailbox('east', ['a', 'b']);
  await applyAll();
  await scene.expectCondition('web', { type: 'Ready', status: 'True' });
  return controller;
}

test('it shows each cluster arrive, by watching, and writes nothing', async () => {
  await delivered();
  await scene.cluster('west');
  await scene.expectMailbox('west', ['a', 'b']);
  const proxy = await scene.proxy(its);
  const waiting = wait(`--its-kubeconfig=${proxy.kubeconfig}`);
  await waiting.prints(/west: pending; not applied yet: configmaps scene-\d+\/a, .*\nweb: 1 of 2 clusters/);
  await applyAll('west');

  const { code, stdout, stderr } = await waiting.ended;
  expect({ code, stderr }).toEqual({ code: 0, stderr: '' });
  expect(stdout).toMatch(/west: up to date\n.*\nweb is ready: 2 objects on 2 clusters.\n$/);
  expect(stdout.match(/east: up to date/g)).toHaveLength(1);
  expect(stdout).not.toContain('\u001b');
  expect(proxy.requests.filter(({ isWrite }) => isWrite)).toEqual([]);
  expect(proxy.requests.filter(({ isWatch, path }) => !isWatch && path.endsWith('/manifestworks'))).toHaveLength(1);
});

test('a Ready from before an edit, an addition or a removal does not fool it', async () => {
  await (await delivered()).stop();
  expect((await check()).code).toBe(0);
  await scene.api.patch(scene.path('configmaps', 'a'), { data: { value: '2' } });
  await scene.api.patch(scene.path('configmaps', 'b'), { metadata: { labels: { app: 'db' } } });
  await scene.configMap('c', { app: 'web' });

  const { code, stderr } = await wait('--timeout=100ms').ended;
  expect(code).toBe(1);
  expect(stderr).toMatch(/^bindery: Timed out: policy web is not ready.\n {2}east: pending/);
  expect(stderr).toMatch(/older version: configmaps scene-\d+\/a\b/);
  expect(stderr).toMatch(/not removed yet: configmaps scene-\d+\/b\b/);
  expect(stderr).toMatch(/not in a ManifestWork yet: configmaps scene-\d+\/c\b/);

  await scene.start();
  await scene.expectMailbox('east', ['a', 'c']);
  await expectValue(scene, 'east', 'a', '2');
  expect((await check()).stderr).toMatch(/east: pending; not applied yet/);
  await applyAll();
  expect((await check()).code).toBe(0);
});

test('a policy that is edited while its works are being read is not ready by its old rules', async () => {
  await (await delivered()).stop();
  await scene.configMap('c', { app: 'db' });
  const proxy = await scene.proxy(its);
  const held = proxy.hold(({ path }) => path.endsWith('/manifestworks'));
  const servers = {
    wds: await KubeClient.connect({ path: wds.kubeconfig }),
    its: await KubeClient.connect({ path: proxy.kubeconfig }),
    settings: settingsFrom({}),
  };
  onTestFinished(() => [servers.wds, servers.its].forEach((client) => client.close()));
  const observer = await Observer.open(servers, { policies: ['web'], follow: true });
  const first = followProgress(observer).next();
  await until(() => held.hits.length > 0);

  const downsync = [scene.clause({ app: 'web' }), scene.clause({ app: 'db' })];
  await scene.api.patch(`${POLICIES}/web`, { spec: { downsync } });
  await until(() => observer.caches.policies.items.get('web')?.metadata.generation === 2);
  held.remove();

  const outstanding = [expect.stringMatching(/^not in a ManifestWork yet: configmaps scene-\d+\/c$/)];
  expect((await first).value).toMatchObject([{ ready: false, objects: 3, clusters: [{ outstanding }] }]);
});

test('it goes by what is delivered: transforms, templates, and not what is stripped', async () => {
  const controller = await delivered({ wdsName: 'other' });
  const spec = { apiGroup: '', resource: 'configmaps', remove: ['$.data.private'] };
  const type = { apiVersion: 'control.kubestellar.io/v1alpha1', kind: 'CustomTransform' };
  await scene.api.create(TRANSFORMS, { ...type, metadata: { name: 'private' }, spec });
  onTestFinished(() => scene.api.delete(`${TRANSFORMS}/private`));
  const annotations = { 'control.kubestellar.io/expand-templates': 'true' };
  await scene.api.patch(scene.path('configmaps', 'a'), { metadata: { annotations }, data: { value: '{{.region}}' } });
  await expectValue(scene, 'east', 'a', 'east');
  await controller.stop();
  await applyAll();
  await scene.api.patch(scene.path('configmaps', 'a'), { data: { private: 'x' } });
  expect(await check('--wds-name=other')).toMatchObject({ code: 0, stderr: '' });

  await its.api.patch(`${CLUSTERS}/east`, { metadata: { labels: { region: 'far' } } });
  const { code, stdout } = await check('--wds-name=other', '-o', 'json');
  expect(code).toBe(1);
  expect(JSON.parse(stdout).clusters).toEqual([
    { name: 'east', state: 'pending', outstanding: [expect.stringMatching(/older version: configmaps \S+\/a$/)] },
  ]);
});

test('a cluster that is no longer selected counts until its work has gone', async () => {
  await delivered();
  const [work] = await scene.works('east');
  await its.api.patch(workPath(work), { metadata: { finalizers: [AGENT_FINALIZER] } });
  await scene.cluster('west', { region: 'west' });
  await scene.api.patch(`${POLICIES}/web`, { spec: { clusterSelectors: [{ matchLabels: { region: 'west' } }] } });
  await scene.expectMailbox('west', ['a', 'b']);
  await eventually(async () => expect((await its.api.get(workPath(work))).metadata.deletionTimestamp).toBeDefined());
  await applyAll('west');
  const waiting = wait();
  await waiting.prints(/east: pending; not removed yet/);
  await its.api.patch(workPath(work), { metadata: { finalizers: null } });
  expect((await waiting.ended).code).toBe(0);
});

test('a cluster that is unreachable is waited for, though it has applied everything', async () => {
  await delivered();
  const available = (status: string) => {
    const condition = { type: 'ManagedClusterConditionAvailable', status, reason: 'Probed', message: 'no lease' };
    const conditions = [{ ...condition, lastTransitionTime: '2025-01-01T00:00:00Z' }];
    return its.api.patch(`${CLUSTERS}/east/status`, { status: { conditions } });
  };
  await available('Unknown');
  const waiting = wait();
  await waiting.prints(/east: unreachable; no lease/);
  await available('True');
  expect((await waiting.ended).code).toBe(0);
});

test('what cannot be listed, or cannot be selected, is never success', async () => {
  await delivered();
  const proxy = await scene.proxy();
  proxy.answer(({ path }) => path.endsWith('/configmaps'), 403);
  const blind = await check(`--kubeconfig=${proxy.kubeconfig}`);
  expect(blind).toMatchObject({ code: 1, stderr: expect.stringMatching(/configmaps are not known/) });
  expect(blind.stderr).not.toMatch(/not removed/);

  await scene.api.patch(`${POLICIES}/web`, { spec: { downsync: [scene.clause(), { resources: ['secrts'] }] } });
  expect(await check()).toMatchObject({ code: 1, stderr: expect.stringMatching(/Did you mean "secrets"/) });
});

test('several policies are waited for together, and --cluster looks only at a destination', async () => {
  await delivered();
  await scene.cluster('west', { region: 'west' });
  await scene.configMap('c', { app: 'db' });
  await scene.policy('db', [scene.clause({ app: 'db' })], { clusterSelectors: [{ matchLabels: { region: 'east' } }] });
  await scene.policy('unasked', [{ resources: ['secrts'] }], { clusterSelectors: [] });
  await scene.expectMailbox('east', ['a', 'b', 'c']);
  await scene.expectMailbox('west', ['a', 'b']);
  const run = (...args: string[]) => binderyOn(scene, args, { env: { BINDERY_CLUSTER: 'east' } }).ended;

  expect(await check('--cluster=east')).toEqual({ code: 0, stdout: 'web is ready: 2 objects on east.\n', stderr: '' });
  expect((await check('--cluster=east', '--cluster=west')).code).toBe(1);
  expect((await run('wait', 'web', '--timeout=0')).code).toBe(1);
  const half = await check('db', '--cluster=east', '-o', 'json');
  expect(half).toMatchObject({ code: 1, stderr: expect.stringMatching(/^bindery: Policy db is not ready/) });
  expect(JSON.parse(half.stdout).items).toMatchObject([
    { name: 'web', ready: true, destinations: 2, clusters: [{ name: 'east' }] },
    { name: 'db', ready: false },
  ]);

  const both = wait('bindingpolicy/db');
  await both.prints(/^db: east: pending; not applied yet/m);
  await applyAll('east');
  await both.prints(/^db: 1 of 1 cluster up to date/m);
  expect(both.child.exitCode).toBeNull();
  await applyAll('west');
  expect(await both.ended).toMatchObject({
    code: 0,
    stdout: expect.stringMatching(/web is ready.*\ndb is ready.*\n$/),
  });

  const refusals = {
    'wait web db --cluster=west': /db is not ready.*\n.*west is not one of its destinations.*label region is west/,
    'wait web --cluster=wets': /no ManagedCluster "wets"/,
    'wait web --cluster=': /Give the name of a ManagedCluster/,
    'wait web none': /no BindingPolicy "none"/,
    'status --cluster=wets': /no ManagedCluster "wets"/,
  };
  for (const [line, message] of Object.entries(refusals)) {
    expect(await run(...line.split(' ')), line).toMatchObject({ code: 1, stderr: expect.stringMatching(message) });
  }
  expect((await run('status', '--cluster=west')).stdout).toMatch(/^POLICY.*\n(web .*\n)*web +2 +west +up to date\n$/);
  const [db] = JSON.parse((await run('status', 'db', '--cluster=west', '-o', 'json')).stdout).items;
  expect(db).toMatchObject({ ready: false, clusters: [], errors: [expect.stringMatching(/not one of its dest/)] });
  expect((await run('__complete', 'wait', 'web', 'unasked', '')).stdout).toBe('db\n:4\n');
  expect((await run('__complete', 'status', '--cluster', 'w')).stdout).toBe('west\n:4\n');
  expect((await run('__complete', 'wait', 'db', '--cluster=e')).stdout).toBe('--cluster=east\n:4\n');
});

test('a missing policy, one with no clusters and a wrong ITS fail at once', async () => {
  expect(await wait().ended).toMatchObject({ code: 1, stderr: expect.stringMatching(/no BindingPolicy "web"/) });
  await scene.policy('web', [scene.clause()]);
  expect(await wait().ended).toMatchObject({ code: 1, stderr: expect.stringMatching(/No ManagedCluster matches/) });
  expect((await check(`--its-kubeconfig=${wds.kubeconfig}`)).stderr).toMatch(/not known.*give --its-kubeconfig/);
});

test('a failure that only a change can end stops it, unless that change has been made', async () => {
  const controller = await delivered({ maxSizeWrapped: 1500 });
  const annotations = { 'control.kubestellar.io/expand-templates': 'true' };
  await scene.api.patch(scene.path('configmaps', 'a'), { data: { value: 'x'.repeat(2000) } });
  await scene.api.patch(scene.path('configmaps', 'b'), { metadata: { annotations }, data: { value: '{{.zone}}' } });
  await scene.expectError('web', /too large/);
  await scene.expectError('web', /Cannot expand/);
  const { code, stderr } = await wait().ended;
  expect(code).toBe(1);
  expect(stderr.split('\n').slice(0, 3)).toEqual([
    'bindery: Policy web is not ready, and will not be until this is mended:',
    expect.stringMatching(/Cannot expand configmaps \S+\/b for cluster east/),
    expect.stringMatching(/configmaps \S+\/a is too large to wrap.* takes 1500 .*direct member/),
  ]);
  const explained = await binderyOn(scene, ['explain', 'cm/a', '-n', scene.namespace]).ended;
  expect(explained.stdout).toMatch(/stopped +configmaps \S+ is too large to wrap/);

  await controller.stop();
  await scene.api.patch(scene.path('configmaps', 'a'), { data: { value: '2' } });
  await its.api.patch(`${CLUSTERS}/east`, { metadata: { labels: { zone: 'z' } } });
  const mended = JSON.parse((await check('-o', 'json')).stdout);
  expect(mended.reported.join()).toMatch(/too large/);
  expect(mended.lasting).toBeUndefined();

  const lastingWith = async (clause: object) => {
    await scene.api.patch(`${POLICIES}/web`, { spec: { downsync: [scene.clause(), clause] } });
    const { errors, lasting } = JSON.parse((await check('-o', 'json')).stdout);
    expect(errors).toHaveLength(1);
    return lasting;
  };
  expect(await lastingWith({ apiGroup: 'example.com', resources: ['widgets'] })).toBeUndefined();
  expect(await lastingWith({ apiGroup: 'apps', resources: ['deploymnets'] })).toHaveLength(1);
  expect(await lastingWith({ objectNames: ['web-*'], resources: ['secrets'] })).toHaveLength(1);
});

test('a dead API group holds up only a policy that could select from it', async () => {
  const services = '/apis/apiregistration.k8s.io/v1/apiservices';
  const kill = async (group: string) => {
    const service = { namespace: scene.namespace, name: 'absent' };
    const spec = { group, version: 'v1', groupPriorityMinimum: 1, versionPriority: 1, service };
    await scene.api.create(services, { metadata: { name: `v1.${group}` }, spec });
    onTestFinished(() => scene.api.delete(`${services}/v1.${group}`));
    const client = await KubeClient.connect({ path: wds.kubeconfig });
    await until(async () => (await discover(client)).failedGroups.has(group)).finally(() => client.close());
  };
  await kill('metrics.k8s.io');
  await scene.policy('any', [{ objectSelectors: [{ matchLabels: { app: 'none' } }] }]);
  await delivered();
  await scene.expectCondition('any', { type: 'Ready', status: 'True' });

  await kill('dead.example.com');
  await scene.expectError('any', /"dead.example.com" is unavailable/);
  expect(await check()).toMatchObject({ code: 0, stderr: '' });
  const [any, web] = JSON.parse((await binderyOn(scene, ['status', '-o', 'json']).ended).stdout).items;
  expect(any.errors).toEqual([expect.stringContaining('dead.example.com')]);
  expect(any.lasting).toBeUndefined();
  expect(web).toMatchObject({ name: 'web', ready: true, reported: [] });
  const explained = await binderyOn(scene, ['explain', 'cm/a', '-n', scene.namespace]).ended;
  expect(explained).toMatchObject({ code: 0, stdout: expect.not.stringContaining('unavailable') });
});
