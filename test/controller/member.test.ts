import { describe, expect, test } from 'vitest';
import { eventually, until, type Json } from '../support/api.js';
import { addMember, expectGoneFrom, expectOn } from '../support/members.js';
import { CLUSTERS, NAMESPACES, POLICIES, useScene, workPath } from '../support/scene.js';
import { useClusters } from '../support/servers.js';

const { hub, east, west } = useClusters({
  hub: { controllers: ['persistentvolume-binder', 'clusterrole-aggregation'] },
  east: {
    controllers: [
      'namespace',
      'persistentvolume-binder',
      'clusterrole-aggregation',
      'ttl-after-finished',
      'garbagecollector',
      'serviceaccount',
      'root-ca-cert-publisher',
    ],
  },
  west: {},
});
const scene = useScene(hub);

const WEB = { app: 'web' };
const CRDS = '/apis/apiextensions.k8s.io/v1/customresourcedefinitions';
const ROLES = '/apis/rbac.authorization.k8s.io/v1/clusterroles';
const HOOKS = '/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations';
const configMap = (name: string) => scene.path('configmaps', name);
const inGroup = (groupVersion: string, rest: string) => `/apis/${groupVersion}/namespaces/${scene.namespace}/${rest}`;
const podSpec = { containers: [{ name: 'app', image: 'app:1', resources: { limits: { cpu: 0.5 } } }] };
const relabel = (path: string, labels: Json) => scene.api.patch(path, { metadata: { labels } });
const ready = (name = 'web') => scene.expectCondition(name, { type: 'Ready', status: 'True' });
const condition = (type: string, like: Json) => ({
  status: { conditions: expect.arrayContaining([expect.objectContaining({ type, ...like })]) },
});

/** Joins `east` behind a proxy, and delivers whatever of these resources has this test's label. */
async function deliver(resources = ['configmaps'], more: Json = {}) {
  const proxy = await scene.proxy(east);
  await addMember(scene, 'east', proxy);
  await scene.policy('web', [{ resources, objectSelectors: [{ matchLabels: mine() }], ...more }, scene.clause(WEB)]);
  return { proxy, controller: await scene.start() };
}

const mine = () => ({ scene: scene.namespace });
const meta = (name: string) => ({ name, labels: mine() });

let sentinels = 0;
/** Resolves once a later change has gone all the way to the member. */
async function passSentinel() {
  const name = `sentinel-${++sentinels}`;
  await scene.configMap(name, WEB);
  await expectOn(east, configMap(name));
  await eventually(async () => {
    for (const work of await scene.works('east')) {
      expect(work).toMatchObject(condition('Applied', { observedGeneration: work.metadata.generation }));
    }
  });
}

function createWork(name: string, manifests: Json[], spec: Json = {}, annotations = {}) {
  const type = { apiVersion: 'work.open-cluster-management.io/v1', kind: 'ManifestWork' };
  const collection = '/apis/work.open-cluster-management.io/v1/namespaces/east/manifestworks';
  return scene.api.create(collection, {
    ...type,
    metadata: { name, annotations },
    spec: { workload: { manifests }, ...spec },
  });
}

const manifest = (name: string, data: Json) => ({
  apiVersion: 'v1',
  kind: 'ConfigMap',
  metadata: { name, namespace: scene.namespace },
  data,
});
const identifier = (name: string) => ({ group: '', resource: 'configmaps', namespace: scene.namespace, name });

async function deleteWork(work: Json) {
  await scene.api.delete(workPath(work));
  await expectGoneFrom(hub, workPath(work));
}

async function createWidgetCrd() {
  const group = `${scene.namespace}.example.com`;
  const schema = { openAPIV3Schema: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true } };
  const spec = {
    group,
    scope: 'Namespaced',
    names: { plural: 'widgets', kind: 'Widget' },
    versions: [{ name: 'v1', served: true, storage: true, schema }],
  };
  await scene.api.create(CRDS, { metadata: meta(`widgets.${group}`), spec });
  const widgets = inGroup(`${group}/v1`, 'widgets');
  const widget = (name: string) => ({ apiVersion: `${group}/v1`, kind: 'Widget', metadata: meta(name) });
  const text = JSON.stringify({ ...widget('w'), spec: { camelCase: '', none: {}, big: 'BIG' } }).replace(
    '"BIG"',
    '9007199254740993',
  );
  await until(async () => (await scene.api.raw('POST', widgets, text)).status === 201);
  return { crd: `${CRDS}/widgets.${group}`, widgets, widget };
}

describe('delivery', () => {
  test('an object arrives, follows the hub, is repaired and goes', async () => {
    const path = configMap('a');
    await scene.configMap('a', WEB, { value: '1', spare: 'x' });
    await deliver();
    await expectOn(east, path, { data: { value: '1' } });
    await ready();
    await expectOn(hub, `${CLUSTERS}/east`, condition('ManagedClusterConditionAvailable', { status: 'True' }));
    const [work] = await scene.works();
    expect(work).toMatchObject(condition('Applied', { reason: 'AppliedManifestWorkComplete', observedGeneration: 1 }));
    expect(work).toMatchObject(condition('Available', { status: 'True' }));
    expect(work.status.resourceStatus.manifests).toMatchObject([
      { resourceMeta: { ordinal: 0, version: 'v1', kind: 'ConfigMap', ...identifier('a') } },
    ]);

    await scene.api.patch(path, { data: { value: '2', spare: null } });
    expect((await expectOn(east, path, { data: { value: '2' } })).data).toEqual({ value: '2' });

    await east.api.patch(path, { data: { value: 'drift', theirs: 'kept' } });
    await expectOn(east, path, { data: { value: '2', theirs: 'kept' } });
    await east.api.patch(path, { data: { value: null }, metadata: { labels: null } });
    await expectOn(east, path, { data: { value: '2' }, metadata: { labels: WEB } });
    await east.api.delete(path);
    await expectOn(east, path, { data: { value: '2' } });

    await scene.api.delete(`${POLICIES}/web`);
    await expectGoneFrom(east, path);
    await eventually(async () => expect(await scene.works()).toEqual([]));
  });

  test('a CRD and its object arrive together and as written, and a restart writes nothing', async () => {
    const { widgets } = await createWidgetCrd();
    await scene.api.create(scene.path('secrets'), { metadata: meta('s'), stringData: { key: 'value' } });
    await scene.api.create(scene.path('services'), {
      metadata: meta('svc'),
      spec: { ports: [{ port: 80 }], selector: WEB },
    });
    await scene.api.create(inGroup('apps/v1', 'deployments'), {
      metadata: meta('d'),
      spec: { selector: { matchLabels: WEB }, template: { metadata: { labels: WEB }, spec: podSpec } },
    });
    const { proxy, controller } = await deliver([
      'customresourcedefinitions',
      'widgets',
      'secrets',
      'services',
      'deployments',
    ]);
    await expectOn(east, `${widgets}/w`, { spec: { camelCase: '', none: {} } });
    expect((await east.api.raw('GET', `${widgets}/w`)).text).toContain('"big":9007199254740993');
    await passSentinel();
    await ready();

    await controller.stop();
    const before = proxy.requests.length;
    await scene.start();
    await passSentinel();
    expect(
      proxy.requests.slice(before).filter(({ isWrite, url }) => isWrite && !url.includes(`sentinel-${sentinels}`)),
    ).toEqual([]);
  });

  test('what changed on the member while Bindery was down is repaired', async () => {
    await Promise.all(['edited', 'deleted'].map((name) => scene.configMap(name, WEB)));
    const { controller } = await deliver();
    await ready();
    await controller.stop();
    await east.api.patch(configMap('edited'), { data: { value: 'drift' } });
    await east.api.delete(configMap('deleted'));
    await scene.start();
    for (const name of ['edited', 'deleted']) await expectOn(east, configMap(name), { data: { value: '1' } });
  });

  test('a dead member delays no other, and catches up alone', async () => {
    await addMember(scene, 'west', west);
    await scene.configMap('a', WEB);
    await scene.configMap('b', WEB);
    const { proxy } = await deliver();
    await ready();
    const outage = proxy.refuse();
    await scene.api.patch(configMap('a'), { data: { value: '2' } });
    await scene.api.delete(configMap('b'));
    await expectOn(west, configMap('a'), { data: { value: '2' } });
    await expectGoneFrom(west, configMap('b'));
    await expectOn(hub, `${CLUSTERS}/east`, condition('ManagedClusterConditionAvailable', { status: 'False' }));
    await scene.expectCondition('web', {
      type: 'Ready',
      reason: 'ApplyFailed',
      message: expect.stringMatching(/^Cluster east: /),
    });
    outage.remove();
    await expectOn(east, configMap('a'), { data: { value: '2' } });
    await expectGoneFrom(east, configMap('b'));
    await ready();
  });

  test('a rejected object blocks no other, and is named with its cluster but not its data', async () => {
    await east.api.create(NAMESPACES, { metadata: { name: scene.namespace } });
    await east.api.create(scene.path('secrets'), {
      metadata: { name: 'frozen' },
      immutable: true,
      stringData: { key: 'theirs' },
    });
    await scene.api.create(scene.path('secrets'), { metadata: meta('frozen'), stringData: { key: 'hunter2' } });
    await scene.configMap('fine', WEB);
    await deliver(['secrets']);
    await expectOn(east, configMap('fine'));
    const message = expect.stringMatching(/^Cluster east: cannot apply secrets scene-\d+\/frozen: .*Invalid.*data/);
    const policy = await scene.expectCondition('web', { type: 'Ready', status: 'False', message });
    expect(policy.status.errors).toEqual([message]);
    const shown = JSON.stringify([policy, scene.logs, (await scene.works()).map(({ status }) => status)]);
    for (const secret of ['hunter2', btoa('hunter2')]) expect(shown).not.toContain(secret);
    await east.api.delete(scene.path('secrets', 'frozen'));
    await ready();
  });
});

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

describe('living with the member', () => {
  test("what the member's controllers fill in survives a change, and starts no fight", async () => {
    const name = scene.namespace;
    const storage = { accessModes: ['ReadWriteOnce'], storageClassName: name };
    for (const [{ api }, volume] of [
      [hub, `${name}-hub`],
      [east, `${name}-east`],
    ] as const) {
      await api.create('/api/v1/persistentvolumes', {
        metadata: { name: volume },
        spec: { ...storage, capacity: { storage: '1Gi' }, hostPath: { path: '/data' } },
      });
      await api.create(ROLES, {
        metadata: { name: volume, labels: { part: name } },
        rules: [{ apiGroups: [''], resources: [volume], verbs: ['get'] }],
      });
    }
    const paths = {
      claim: scene.path('persistentvolumeclaims', name),
      service: scene.path('services', name),
      job: inGroup('batch/v1', `jobs/${name}`),
      role: `${ROLES}/${name}`,
      hook: `${HOOKS}/${name}`,
    };
    const create = (path: string, body: Json) =>
      scene.api.create(path.replace(/\/[^/]+$/, ''), { metadata: meta(name), ...body });
    await create(paths.claim, { spec: { ...storage, resources: { requests: { storage: '1Gi' } } } });
    await create(paths.service, { spec: { type: 'NodePort', ports: [{ port: 80 }] } });
    await create(paths.job, { spec: { template: { spec: { ...podSpec, restartPolicy: 'Never' } } } });
    await create(paths.role, { aggregationRule: { clusterRoleSelectors: [{ matchLabels: { part: name } }] } });
    const clientConfig = { service: { namespace: name, name }, caBundle: btoa('hub') };
    await create(paths.hook, {
      webhooks: [{ name: 'a.example.com', clientConfig, sideEffects: 'None', admissionReviewVersions: ['v1'] }],
    });
    await expectOn(hub, paths.claim, { spec: { volumeName: `${name}-hub` } });

    const { proxy } = await deliver([
      'persistentvolumeclaims',
      'services',
      'jobs',
      'clusterroles',
      'validatingwebhookconfigurations',
    ]);
    await expectOn(east, paths.claim, { spec: { volumeName: `${name}-east` }, status: { phase: 'Bound' } });
    await expectOn(east, paths.role, { rules: [{ resources: [`${name}-east`] }] });
    await expectOn(east, paths.hook);
    const inject = JSON.stringify([
      { op: 'replace', path: '/webhooks/0/clientConfig/caBundle', value: btoa('member') },
    ]);
    await east.api.raw('PATCH', `${paths.hook}?fieldManager=cainjector`, inject, 'application/json-patch+json');
    await ready();

    for (const path of Object.values(paths)) {
      const { metadata, spec, rules, webhooks } = await east.api.get(path);
      await relabel(path, { more: 'yes' });
      const after = await expectOn(east, path, { metadata: { uid: metadata.uid, labels: { more: 'yes' } } });
      expect([after.spec, after.rules, after.webhooks]).toEqual([spec, rules, webhooks]);
    }
    expect((await east.api.get(paths.hook)).webhooks[0].clientConfig.caBundle).toBe(btoa('member'));
    const before = proxy.requests.length;
    await passSentinel();
    expect(proxy.requests.slice(before).filter(({ isWrite, url }) => isWrite && !url.includes('sentinel'))).toEqual([]);
  });

  test('an autoscaler keeps replicas and a sidecar stays, while kubectl scale is repaired', async () => {
    const path = inGroup('apps/v1', 'deployments/d');
    const spec = {
      replicas: 2,
      selector: { matchLabels: WEB },
      template: { metadata: { labels: WEB }, spec: podSpec },
    };
    await scene.api.create(inGroup('apps/v1', 'deployments'), { metadata: meta('d'), spec });
    await deliver(['deployments']);
    await expectOn(east, path);
    await east.api.patch(`${path}/scale?fieldManager=kubectl`, { spec: { replicas: 0 } });
    await expectOn(east, path, { spec: { replicas: 2 } });

    await east.api.patch(`${path}/scale?fieldManager=kube-controller-manager`, { spec: { replicas: 7 } });
    const sidecar = JSON.stringify([
      { op: 'add', path: '/spec/template/spec/containers/-', value: { name: 'mesh', image: 'mesh' } },
    ]);
    await east.api.raw('PATCH', `${path}?fieldManager=injector`, sidecar, 'application/json-patch+json');
    await scene.api.patch(path, { spec: { template: { spec: { containers: [{ name: 'app', image: 'app:2' }] } } } });
    await expectOn(east, path, {
      spec: { replicas: 7, template: { spec: { containers: [{ image: 'app:2' }, { name: 'mesh' }] } } },
    });
  });

  test('edits to an empty value, a list key and a volume source are repaired, and so is a replaced mark', async () => {
    const policies = inGroup('networking.k8s.io/v1', 'networkpolicies');
    const deployments = inGroup('apps/v1', 'deployments');
    const service = scene.path('services', 'svc');
    const volumes = [{ name: 'scratch', emptyDir: {} }];
    const template = { metadata: { labels: WEB }, spec: { ...podSpec, volumes } };
    await scene.api.create(policies, { metadata: meta('deny'), spec: { podSelector: {} } });
    await scene.api.create(scene.path('services'), {
      metadata: meta('svc'),
      spec: { ports: [{ name: 'http', port: 80, appProtocol: 'h2' }] },
    });
    await scene.api.create(deployments, { metadata: meta('d'), spec: { selector: { matchLabels: WEB }, template } });
    await scene.configMap('a', WEB);
    await deliver(['networkpolicies', 'services', 'deployments']);
    await ready();

    await east.api.patch(`${policies}/deny`, { spec: { podSelector: { matchLabels: { no: 'pod' } } } });
    await east.api.patch(service, { spec: { ports: [{ name: 'http', port: 81 }] } });
    await east.api.patch(`${deployments}/d`, {
      spec: { template: { spec: { volumes: [{ name: 'scratch', hostPath: { path: '/' } }] } } },
    });
    await east.api.replace(configMap('a'), { metadata: { name: 'a' }, data: { value: 'replaced' } });
    await eventually(async () => {
      expect((await east.api.get(`${policies}/deny`)).spec.podSelector).toEqual({});
      expect((await east.api.get(`${deployments}/d`)).spec.template.spec.volumes).toEqual(volumes);
    });
    await expectOn(east, service, { spec: { ports: [{ port: 80, appProtocol: 'h2' }] } });
    await expectOn(east, configMap('a'), { data: { value: '1' } });

    await scene.api.patch(service, { spec: { ports: [{ name: 'http', port: 80 }] } });
    await eventually(async () => expect((await east.api.get(service)).spec.ports[0].appProtocol).toBeUndefined());
    await scene.api.delete(configMap('a'));
    await expectGoneFrom(east, configMap('a'));
  });

  test('any other fight backs off, and is reported', async () => {
    await scene.configMap('a', WEB);
    await deliver();
    await ready();
    const contested = async () =>
      JSON.stringify((await scene.api.get(`${POLICIES}/web`)).status.errors ?? []).includes('rival keeps changing it');
    let rounds = 0;
    await until(async () => {
      if ((await east.api.get(configMap('a'))).data.value === '1') {
        rounds += 1;
        await east.api.patch(`${configMap('a')}?fieldManager=rival`, { data: { value: 'mine' } });
      }
      return contested();
    });
    expect(rounds).toBeLessThan(12);
    await expectOn(east, configMap('a'), { data: { value: '1' } });
    await ready();
  });

  test('a Job and a createOnly object are made once for each hub object, also across a restart', async () => {
    const jobs = inGroup('batch/v1', 'jobs');
    const job = {
      metadata: meta('once'),
      spec: { ttlSecondsAfterFinished: 0, template: { spec: { ...podSpec, restartPolicy: 'Never' } } },
    };
    await scene.api.create(jobs, job);
    await scene.configMap('seed', mine());
    await scene.policy('jobs', [{ resources: ['jobs'], namespaces: [scene.namespace] }]);
    const { controller } = await deliver(['configmaps'], { createOnly: true });
    await Promise.all([ready(), ready('jobs')]);
    await scene.api.patch(configMap('seed'), { data: { value: '2' } });
    await passSentinel();
    await expectOn(east, configMap('seed'), { data: { value: '1' } });

    const time = new Date().toISOString().replace(/\.\d+/, '');
    const conditions = ['SuccessCriteriaMet', 'Complete'].map((type) => ({
      type,
      status: 'True',
      lastTransitionTime: time,
    }));
    await east.api.patch(`${jobs}/once/status`, {
      status: { startTime: time, completionTime: time, succeeded: 1, conditions },
    });
    await expectGoneFrom(east, `${jobs}/once`);
    await east.api.delete(configMap('seed'));
    await passSentinel();
    await controller.stop();
    await relabel(`${jobs}/once`, { more: 'yes' });
    const restarted = await scene.start();
    await eventually(async () => expect(JSON.stringify(await scene.manifests('east'))).toContain('"more"'));
    await passSentinel();
    expect([await east.api.find(`${jobs}/once`), await east.api.find(configMap('seed'))]).toEqual([
      undefined,
      undefined,
    ]);

    // Made again on the hub, it is another Job: first with none on the member, then over the last one.
    let running = restarted;
    let last: string | undefined;
    for (let round = 0; round < 2; round += 1) {
      await running.stop();
      await scene.api.delete(`${jobs}/once`, { propagationPolicy: 'Background' });
      await scene.api.create(jobs, job);
      running = await scene.start();
      last = await until(async () => {
        const uid = (await east.api.find(`${jobs}/once`))?.metadata.uid;
        return uid !== last && uid;
      });
    }
  });
});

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
