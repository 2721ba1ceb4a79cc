import { readFileSync } from 'node:fs';
import { connect } from 'node:net';
import { dirname, join } from 'node:path';
import { text } from 'node:stream/consumers';
import { expect, onTestFinished, test } from 'vitest';
import { Controller } from '../../cluster/controller.js';
import { joinCluster } from '../../src/tools/membership/join.js';
import { writeKubeconfig } from '../../src/tools/sandbox/api-server.js';
import { ensureBinaries } from '../../src/tools/sandbox/binaries.js';
import { Child } from '../../src/tools/sandbox/child.js';
import { LOOPBACK, reservePort } from '../../src/tools/sandbox/port.js';
import { packagePath } from '../../src/util/package-root.js';
import { binderyOn } from '../cli/command.js';
import { configMap, pack } from '../features/addons/charts.js';
import { Api, eventually, until, type Json } from '../support/api.js';
import { CRDS } from '../support/crds.js';
import { expectGoneFrom, expectOn, MEMBER_SECRETS } from '../support/members.js';
import { FaultProxy } from '../support/proxy.js';
import { BINDINGS, CLUSTERS, NAMESPACES, POLICIES, Scene, WORKS } from '../support/scene.js';
import { useClusters } from '../support/servers.js';
import { reportApplied } from '../support/works.js';
import { isGuarded, MUTATING, VALIDATING } from '../tools/admission/replicas.js';
import { CHART, helm } from './helm.js';
import { launchPlan } from './pod.js';

const { hub, member } = useClusters({
  // As on OpenShift, where setting an owner reference takes rights of its own.
  hub: { flags: ['--enable-admission-plugins=OwnerReferencesPermissionEnforcement'] },
  member: {},
});
const TRANSFORMS = '/apis/control.kubestellar.io/v1alpha1/customtransforms';
const RBAC = '/apis/rbac.authorization.k8s.io/v1';
const AVAILABLE = expect.objectContaining({ type: 'ManagedClusterConditionAvailable', status: 'True' });
const APPLIED = expect.objectContaining({ type: 'Applied', status: 'True' });
const named = (name: string) => ({ name });
const refusals = ({ requests }: FaultProxy) => requests.filter(({ status }) => status === 403 || status === 401);

async function install(namespace: string, values: Json) {
  const labels = { 'pod-security.kubernetes.io/enforce': 'restricted' };
  const path = `${NAMESPACES}/${namespace}`;
  if (!(await hub.api.find(path))) await hub.api.create(NAMESPACES, { metadata: { name: namespace, labels } });
  return helm(['upgrade', '--install', 'bindery', CHART, `--namespace=${namespace}`], values, hub.kubeconfig);
}

async function accountOf(namespace: string, name: string) {
  const { status } = await hub.api.create(`${NAMESPACES}/${namespace}/serviceaccounts/${name}/token`, { spec: {} });
  return { url: hub.server.url, ca: hub.server.ca, token: status.token as string };
}

function start(program: string, args: string[], name: string, env: NodeJS.ProcessEnv) {
  const child = new Child(program, args, join(hub.sandbox.dir, `${name}.log`), env);
  onTestFinished(() => child.stop());
  return child;
}

/** Runs the release's two containers as processes. Only addresses differ from the chart's. */
async function runRelease(namespace: string, readiness = /^ok\n$/) {
  const plan = (name: string) => launchPlan(hub, namespace, name, join(hub.sandbox.dir, namespace));
  const [redis, bindery, port] = await Promise.all([plan('bindery-redis'), plan('bindery'), reservePort()]);
  onTestFinished(() => port.release());
  const programs = await ensureBinaries(['redis-server', 'helm']);
  const redisArgs = [...redis.args.map((arg) => (arg === '6379' ? String(port.number) : arg)), '--bind', LOOPBACK];
  start(programs['redis-server'], redisArgs, `${namespace}-redis`, redis.env);
  expect(await eventually(() => text(connect(port.number, LOOPBACK).end('PING\r\n')))).toContain('NOAUTH');

  const proxy = await FaultProxy.start(hub.server);
  onTestFinished(() => proxy.close());
  // It stands in for the token that a kubelet would mount.
  const kubeconfig = join(hub.sandbox.dir, `${namespace}.kubeconfig`);
  const account = await accountOf(namespace, bindery.spec.serviceAccountName);
  writeKubeconfig(kubeconfig, 'pod', { ...account, url: proxy.url });
  const args = bindery.args.map((arg) =>
    arg
      .replace(/(?<!webhook)(-bind-address)=.*/, `$1=${LOOPBACK}:0`)
      .replace('-bind-address=:', `-bind-address=${LOOPBACK}:`),
  );
  expect(bindery.env.BINDERY_REDIS_URL).toBe('redis://bindery-redis:6379');
  const env = {
    ...bindery.env,
    BINDERY_REDIS_URL: `redis://${LOOPBACK}:${port.number}`,
    KUBECONFIG: kubeconfig,
    PATH: dirname(programs.helm),
  };
  const child = start(process.execPath, [packagePath('dist/cli/main.js'), ...args], namespace, env);
  const get = async (serves: string, path: string, headers = {}) => {
    const address = await until(() => new RegExp(`"address":"([^"]+)".*${serves}`).exec(child.log())?.[1]);
    return fetch(`http://${address}${path}`, { headers });
  };
  await eventually(async () => {
    const response = await get('/readyz', bindery.container.readinessProbe.httpGet.path);
    expect(await response.text()).toMatch(readiness);
  });
  return { proxy, get };
}

test.each([
  ['defaults', {}],
  [
    'external',
    {
      redis: { url: 'rediss://redis', passwordSecret: named('redis'), caSecret: named('redis') },
      wds: { kubeconfigSecret: named('wds') },
      its: { kubeconfigSecret: named('its') },
      inspection: { tokenSecret: named('token') },
    },
  ],
  [
    'tuned',
    {
      redis: { passwordSecret: named('redis') },
      autoscaling: { enabled: true },
      podDisruptionBudget: { maxUnavailable: '34%' },
      holdRemovals: true,
      extraArgs: ['--lease-duration=5s'],
      imagePullSecrets: [named('pull')],
      nodeSelector: { pool: 'system' },
      tolerations: [{ operator: 'Exists' }],
      podAnnotations: { note: 'a: b' },
    },
  ],
])('the server accepts the %s release, and its Pods at the restricted level', async (namespace, values) => {
  expect(await install(namespace, values)).toContain('bindery actors');
  const deployments = await hub.api.list(`/apis/apps/v1/namespaces/${namespace}/deployments`);
  expect(deployments).toHaveLength(namespace === 'external' ? 1 : 2);
  const admit = (spec: Json) =>
    hub.api.create(`${NAMESPACES}/${namespace}/pods?dryRun=All`, { metadata: named('trial'), spec });
  for (const { spec } of deployments) {
    await admit(spec.template.spec);
    await expect(admit({ ...spec.template.spec, securityContext: {} })).rejects.toThrow('violates PodSecurity');
  }
});

test('the generated Redis password survives an upgrade', async () => {
  const password = async () => (await hub.api.get(`${NAMESPACES}/upgraded/secrets/bindery-redis`)).data.password;
  await install('upgraded', {});
  const first = await password();
  expect(atob(first)).toMatch(/^\w{32}$/);
  await install('upgraded', { replicas: 5 });
  expect(await password()).toBe(first);
});

test.each([
  ['everything', {}],
  ['narrow', { apiGroups: ['core', 'apps'], rbac: { writeCrds: false } }],
  ['split', { its: { kubeconfigSecret: named('given') }, inspection: { tokenSecret: named('given') } }],
])('the %s release serves a pull and a direct member with no request refused', async (namespace, values) => {
  await install(namespace, values);
  const stringData = { kubeconfig: readFileSync(hub.kubeconfig, 'utf8'), token: 'sesame\n' };
  await hub.api.create(`${NAMESPACES}/${namespace}/secrets`, { metadata: named('given'), stringData });
  if ('rbac' in values) await installCrds();
  const { proxy, get } = await runRelease(namespace);
  const replicas = await get('inspection', '/api/v1/replicas', { authorization: 'Bearer sesame' });
  expect(await replicas.json()).toMatchObject({ items: [{ id: 'bindery-pod', shards: 256 }] });
  expect((await get('inspection', '/api/v1/replicas')).status).toBe('inspection' in values ? 401 : 200);

  const scene = new Scene(hub, hub);
  const cluster = `member-${namespace}`;
  await scene.open();
  onTestFinished(() => scene.close());
  await scene.cluster(cluster);
  const [its, labels] = [{ path: hub.kubeconfig }, { app: namespace }];
  await joinCluster({ name: 'direct', its, cluster: { path: member.kubeconfig } });
  await hub.api.create(TRANSFORMS, {
    apiVersion: 'control.kubestellar.io/v1alpha1',
    kind: 'CustomTransform',
    metadata: named(namespace),
    spec: { apiGroup: '', resource: 'configmaps', remove: ['$.data.private'] },
  });
  await scene.configMap('dropped', labels);
  await hub.api.create(scene.path('configmaps'), {
    metadata: { name: 'kept', labels, annotations: { 'control.kubestellar.io/expand-templates': 'true' } },
    data: { place: '{{ .clusterName }}', private: 'hub only' },
  });
  // With no resources named, it watches every type that the release may deliver.
  await scene.policy('web', [{ objectSelectors: [{ matchLabels: { app: namespace } }] }]);
  await scene.expectMailbox(cluster, ['kept', 'dropped']);
  await scene.expectSynced('web');
  await expectOn(member, scene.path('configmaps', 'dropped'));
  expect((await expectOn(member, scene.path('configmaps', 'kept'))).data).toEqual({ place: 'direct' });
  await expectOn(hub, `${TRANSFORMS}/${namespace}`, { status: { observedGeneration: 1 } });
  await expectOn(hub, `${CLUSTERS}/direct`, { status: { conditions: expect.arrayContaining([AVAILABLE]) } });
  await eventually(async () => expect((await scene.works('direct'))[0].status.conditions).toContainEqual(APPLIED));

  const secret = `${MEMBER_SECRETS}/direct-kubeconfig`;
  const { data } = await hub.api.patch(secret, { metadata: { annotations: { 'bindery.dev/renew-after': 'now' } } });
  await eventually(async () => expect((await hub.api.get(secret)).data).not.toEqual(data));

  await hub.api.delete(scene.path('configmaps', 'dropped'));
  await scene.expectMailbox(cluster, ['kept']);
  await expectGoneFrom(member, scene.path('configmaps', 'dropped'));
  await hub.api.delete(`${POLICIES}/web`);
  await eventually(async () => {
    for (const path of [POLICIES, BINDINGS, WORKS]) expect(await hub.api.list(path)).toEqual([]);
  });
  await expectGoneFrom(member, scene.path('configmaps', 'kept'));
  await hub.api.delete(`${CLUSTERS}/direct`);
  await expectGoneFrom(hub, `${CLUSTERS}/direct`);

  expect(refusals(proxy)).toEqual([]);
  expect(proxy.requests.some(({ path }) => path.includes('/manifestworks/'))).toBe(!('its' in values));
});

test("with no right on Bindery's own kinds, the controller and commands only warn", { timeout: 300_000 }, async () => {
  await install('earlier', { apiGroups: ['core'] });
  await installCrds();
  const path = `${RBAC}/clusterroles/earlier:bindery:wds`;
  const rules = (await hub.api.get(path)).rules
    .filter(({ apiGroups }: Json) => !apiGroups.includes('bindery.dev'))
    .map((rule: Json) => ({
      ...rule,
      resourceNames: rule.resourceNames?.filter((name: string) => !name.endsWith('.bindery.dev')),
    }));
  await hub.api.patch(path, { rules });
  const { proxy } = await runRelease('earlier', /^ok\n(.*bindery\.dev.*\n)+$/);
  const scene = new Scene(hub, hub);
  await scene.open();
  onTestFinished(() => scene.close());
  await scene.cluster('member-earlier');
  await Promise.all(['kept', 'dropped'].map((name) => scene.configMap(name)));
  await scene.policy('web', [scene.clause()]);
  await scene.expectMailbox('member-earlier', ['kept', 'dropped']);
  await hub.api.delete(scene.path('configmaps', 'dropped'));
  await scene.expectMailbox('member-earlier', ['kept']);
  for (const work of await scene.works('member-earlier')) await reportApplied(scene, work);
  await scene.expectCondition('web', { type: 'Ready', status: 'True' });
  expect(refusals(proxy).filter(({ path }) => !path.includes('bindery.dev'))).toEqual([]);

  const limited = `--kubeconfig=${join(hub.sandbox.dir, 'earlier.kubeconfig')}`;
  const input = JSON.stringify({ apiVersion: 'v1', kind: 'ConfigMap', metadata: named('new') });
  const run = (line: string) => binderyOn(scene, line.split(' '), { input }).ended;
  const where = `-n ${scene.namespace}`;
  for (const [line, code, printed] of [
    ['wait web', 0, /web is ready/],
    ['status -o json', 0, /"ready": true/],
    [`explain cm/kept ${where}`, 0, /is applied on 1 cluster/],
    [`render cm/kept ${where} --cluster=member-earlier`, 0, /name: kept/],
    [`plan -f - ${where}`, 1, /1 to add/],
  ] as const) {
    expect.soft(await run(`${line} ${limited}`), line).toMatchObject({ code, stdout: expect.stringMatching(printed) });
  }

  const doctor = async (flag: string) => JSON.parse((await run(`doctor -o json ${flag}`)).stdout);
  const ofRights = (remarks: Json[]) => remarks.filter(({ check }) => check === 'rights');
  const account = '--service-account=earlier/bindery';
  const unused = await doctor(account);
  expect(ofRights([...unused.findings, ...unused.errors])).toEqual([]);
  expect(ofRights(unused.notes)).toMatchObject([{ message: expect.stringMatching(/does not use: .*policystates/) }]);
  const own = await doctor(limited);
  expect(JSON.stringify([own.findings, own.errors])).not.toContain('bindery.dev');
  await hub.api.patch(`${POLICIES}/web`, { metadata: { annotations: { 'bindery.dev/rollout': 'careful' } } });
  expect(ofRights((await doctor(account)).findings)).toContainEqual(
    expect.objectContaining({ cause: expect.stringMatching(/^Rights are missing(?!.*overrides).*policystates/) }),
  );
  await scene.expectError('web', /Cannot follow \w+\.bindery\.dev, which a rollout needs/);
  await hub.api.delete(`${POLICIES}/web`);
  await scene.expectMailbox('member-earlier', []);
  await expectGoneFrom(hub, `${POLICIES}/web`);
});

test("a rollout's operator may steer it, and change nothing else of its state", async () => {
  await install('steering', {});
  await installCrds();
  const subject = { kind: 'ServiceAccount', namespace: 'steering', name: 'operator' };
  await hub.api.create(`${NAMESPACES}/steering/serviceaccounts`, { metadata: named('operator') });
  await hub.api.create(`${RBAC}/clusterrolebindings`, {
    metadata: named('steering-operator'),
    subjects: [subject],
    roleRef: { kind: 'ClusterRole', name: 'steering:bindery:rollout-operator' },
  });
  const operator = new Api(await accountOf('steering', 'operator'));
  const controller = new Api(await accountOf('steering', 'bindery'));
  onTestFinished(() => [operator, controller].forEach((api) => api.close()));
  const states = '/apis/bindery.dev/v1alpha1/policystates';
  const clusters = { east: { revision: 'web-1-aa', decision: 1 } };
  const rollout = {
    phase: 'Halted',
    reason: 'r',
    message: 'm',
    rejected: 'bb',
    passedStages: [],
    clusters,
    history: [],
  };
  await hub.api.create(states, {
    apiVersion: 'bindery.dev/v1alpha1',
    kind: 'PolicyState',
    metadata: named('steered'),
    spec: { policyUid: 'u', decision: 1, rollout },
  });
  const path = `${states}/steered`;
  onTestFinished(() => hub.api.delete(path));
  const ofRollout = (rollout: Json) => ({ spec: { rollout } });
  const retargeted = ofRollout({ clusters: { east: { revision: 'web-2-bb' } } });
  for (const patch of [
    retargeted,
    ofRollout({ paused: true, passedStages: ['production'] }),
    ofRollout({ stable: 'web-2-bb' }),
    ofRollout({ rejected: null }),
    ofRollout(null),
    { spec: { policyUid: 'other' } },
    { spec: { removing: { revision: 'web-1-aa', objects: ['a'] } } },
    { metadata: { labels: { a: 'b' } } },
    { metadata: { finalizers: ['example.com/stay'] } },
  ]) {
    const attempt = () => operator.patch(`${path}?dryRun=All`, patch);
    await eventually(() => expect(attempt(), JSON.stringify(patch)).rejects.toThrow('you may change only'));
  }
  for (const change of [{ paused: true }, { paused: null }, { request: { action: 'undo', revision: 'web-1-aa' } }])
    await operator.patch(path, ofRollout(change));
  await controller.patch(path, retargeted);
  await expect(operator.get('/apis/bindery.dev/v1alpha1/revisionchunks/absent')).rejects.toThrow('not found');
});

test('a release with resources serves a ManagedResource, with only the role that it was given', async () => {
  const verbs = ['get', 'list', 'watch', 'create', 'patch', 'delete'];
  await hub.api.create('/apis/rbac.authorization.k8s.io/v1/clusterroles', {
    metadata: named('applier'),
    rules: [{ apiGroups: [''], resources: ['configmaps'], verbs }],
  });
  const managedResources = { namespaces: ['managed'], targetClusterRole: 'applier', clusterId: '<default>' };
  await install('managed', { controllers: ['resources'], managedResources });
  const { proxy } = await runRelease('managed');
  const manifest = { apiVersion: 'v1', kind: 'ConfigMap', metadata: named('managed') };
  const stringData = { objects: JSON.stringify(manifest) };
  await hub.api.create(`${NAMESPACES}/managed/secrets`, { metadata: named('app'), stringData });
  const resources = '/apis/resources.gardener.cloud/v1alpha1/namespaces/managed/managedresources';
  await hub.api.create(resources, {
    apiVersion: 'resources.gardener.cloud/v1alpha1',
    kind: 'ManagedResource',
    metadata: named('app'),
    spec: { secretRefs: [named('app')] },
  });
  const applied = `${NAMESPACES}/default/configmaps/managed`;
  await expectOn(hub, applied);
  await hub.api.delete(`${resources}/app`);
  for (const path of [applied, `${resources}/app`]) await expectGoneFrom(hub, path);
  expect(refusals(proxy)).toEqual([]);
});

test('a restricted release delivers from its namespace, and its account may read no other', async () => {
  const scene = new Scene(hub, hub);
  await scene.open();
  onTestFinished(() => scene.close());
  await install('restricted', { restrictToNamespace: scene.namespace, resyncPeriod: '1s', numThreads: 2 });
  const { proxy } = await runRelease('restricted');
  await scene.cluster('restricted');
  await scene.configMap('inside', { app: 'restricted' });
  await scene.policy('web', [{ objectSelectors: [{ matchLabels: { app: 'restricted' } }] }]);
  await scene.expectMailbox('restricted', ['inside']);
  await scene.expectSynced('web');
  expect(refusals(proxy)).toEqual([]);
  const account = new Api(await accountOf('restricted', 'bindery'));
  onTestFinished(() => account.close());
  for (const path of ['/api/v1/secrets', `${NAMESPACES}/default/configmaps`, '/api/v1/persistentvolumes']) {
    expect((await account.raw('GET', path)).status, path).toBe(403);
  }
});

test('a release with addons installs and removes one with no request refused', async () => {
  const scene = new Scene(hub, hub);
  await scene.open();
  onTestFinished(() => scene.close());
  await install('extending', { controllers: ['binding', 'transport', 'addons'], apiGroups: ['apps'] });
  const { proxy } = await runRelease('extending');
  await scene.cluster('extended');
  const gardener = '/apis/core.gardener.cloud';
  await hub.api.create(`${gardener}/v1/controllerdeployments`, {
    apiVersion: 'core.gardener.cloud/v1',
    kind: 'ControllerDeployment',
    metadata: named('tool'),
    helm: { rawChart: pack({ 'templates/a.yaml': configMap('a: b') }).toString('base64') },
  });
  await hub.api.create(`${gardener}/v1beta1/controllerregistrations`, {
    apiVersion: 'core.gardener.cloud/v1beta1',
    kind: 'ControllerRegistration',
    metadata: named('tool'),
    spec: { deployment: { policy: 'Always', deploymentRefs: [named('tool')] } },
  });
  await eventually(async () =>
    expect((await scene.manifests('extended')).map(({ kind }) => kind)).toContain('ConfigMap'),
  );
  await eventually(async () =>
    expect((await hub.api.list(`${gardener}/v1beta1/controllerinstallations`))[0].status).toBeDefined(),
  );
  await hub.api.delete(`${gardener}/v1beta1/controllerregistrations/tool`);
  await expectGoneFrom(hub, `${gardener}/v1beta1/controllerregistrations/tool`);
  expect(await scene.works('extended')).toEqual([]);
  expect(refusals(proxy)).toEqual([]);
});

test('a release guards policies until an upgrade or an uninstall takes its webhooks away', async () => {
  const port = await reservePort();
  onTestFinished(() => port.release());
  const webhooks = { validating: true, mutating: true, port: port.number, url: `https://${LOOPBACK}:${port.number}` };
  // Without the rights of `member` and `status`, which would cover some that the webhooks need.
  const values = { controllers: ['binding'], apiGroups: ['apps'], webhooks };
  await install('guarded', values);
  const { proxy } = await runRelease('guarded');
  await until(() => isGuarded(hub));
  const filled = await hub.api.get(MUTATING);
  expect(filled.webhooks).not.toHaveLength(0);
  await install('guarded', { ...values, replicas: 2 });
  expect(await hub.api.get(MUTATING)).toEqual(filled);
  expect(refusals(proxy)).toEqual([]);

  // The replica still runs with its old flags, as it does during a rollout.
  await install('guarded', { ...values, webhooks: { ...webhooks, mutating: false } });
  await until(() => refusals(proxy).some(({ path }) => path.includes('mutating')));
  expect(await hub.api.find(MUTATING)).toBeUndefined();
  await helm(['uninstall', 'bindery', '--namespace=guarded'], null, hub.kubeconfig);
  await until(() => refusals(proxy).some(({ path }) => path.includes('validating')));
  expect(await hub.api.find(VALIDATING)).toBeUndefined();
});

test('the account may patch workloads and their status in the chosen groups alone', async () => {
  await install('patching', { apiGroups: ['core', 'apps'] });
  const account = new Api(await accountOf('patching', 'bindery'));
  onTestFinished(() => account.close());
  const attempt = (api: string, path: string) => account.patch(`${api}/namespaces/patching/${path}`, {});
  for (const part of ['', '/status']) {
    await eventually(() => expect(attempt('/api/v1', `services/absent${part}`)).rejects.toThrow('not found'));
    await expect(attempt('/apis/apps/v1', `deployments/absent${part}`)).rejects.toThrow('not found');
    await expect(attempt('/apis/batch/v1', `jobs/absent${part}`)).rejects.toThrow('forbidden');
  }
  await expect(attempt('/api/v1', 'pods/absent/ephemeralcontainers')).rejects.toThrow('forbidden');
});

test("without patchWorkloads, the chart's account may do nothing else", async () => {
  await install('limited', { apiGroups: ['core'], rbac: { patchWorkloads: false } });
  await installCrds();
  const account = new Api(await accountOf('limited', 'bindery'));
  onTestFinished(() => account.close());
  const configMaps = `${NAMESPACES}/limited/configmaps`;
  await eventually(() => account.list(configMaps));
  const own = `${CRDS}/bindings.control.kubestellar.io`;
  await eventually(async () => account.replace(`${own}?dryRun=All`, await account.get(own)));
  for (const [method, path] of [
    ['POST', configMaps],
    ['POST', POLICIES],
    ['POST', CLUSTERS],
    ['POST', MEMBER_SECRETS],
    ['PATCH', `${NAMESPACES}/limited/secrets/bindery-redis`],
    ['PATCH', `${NAMESPACES}/customization-properties/configmaps/any`],
    ['PATCH', `${TRANSFORMS}/any`],
    ['PUT', `${CRDS}/others.example.test`],
    ['DELETE', own],
    ['DELETE', `${NAMESPACES}/limited`],
    ['GET', '/apis/apps/v1/deployments'],
    ['GET', `${NAMESPACES}/limited/pods/any/log`],
  ] as const) {
    expect((await account.raw(method, path)).status, `${method} ${path}`).toBe(403);
  }
});

async function installCrds() {
  const installer = await Controller.create({ wds: hub.kubeconfig });
  await installer.ensureCrds();
  await installer.stop();
}
