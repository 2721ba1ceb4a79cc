import { readFileSync } from 'node:fs';
import { brotliCompressSync, constants } from 'node:zlib';
import { expect, test } from 'vitest';
import { parseAllDocuments } from 'yaml';
import { packagePath } from '../../src/package-root.js';
import { eventually, until, type Json } from '../support/api.js';
import { expectGoneFrom, expectOn } from '../support/members.js';
import { NAMESPACES, useScene } from '../support/scene.js';
import { useClusters } from '../support/servers.js';

const { hub, other } = useClusters({ hub: {}, other: {} });
const scene = useScene(hub);

const G = 'resources.gardener.cloud/';
const FINALIZER = `${G}gardener-resource-manager`;
const inGroup = (groupVersion: string, rest: string) => `/apis/${groupVersion}/namespaces/${scene.namespace}/${rest}`;
const resources = (namespace = scene.namespace) => `/apis/${G}v1alpha1/namespaces/${namespace}/managedresources`;
const mr = (name = 'app') => `${resources()}/${name}`;
const cm = (name: string) => scene.path('configmaps', name);
const WEB = () => inGroup('apps/v1', 'deployments/web');

const meta = (name: string, options: Json = {}) => ({
  name,
  namespace: scene.namespace,
  annotations: Object.fromEntries(Object.entries(options).map(([key, value]) => [G + key, value])),
});
const configMap = (name: string, value = '1', options?: Json) => ({
  apiVersion: 'v1',
  kind: 'ConfigMap',
  metadata: meta(name, options),
  data: { value },
});
const workload = (kind: string, spec: Json = {}, options?: Json, image = 'app:1') => ({
  apiVersion: 'apps/v1',
  kind,
  metadata: meta('web', options),
  spec: {
    selector: { matchLabels: { app: 'web' } },
    template: {
      metadata: { labels: { app: 'web' } },
      spec: { containers: [{ name: 'app', image, resources: { requests: { cpu: '1', memory: '1Gi' } } }] },
    },
    ...spec,
  },
});

const start = (settings: Json = {}, options: Json = {}) =>
  scene.start({ controllers: ['resources'], resources: { namespaces: [scene.namespace], ...settings }, ...options });
const text = (objects: Json[]) => objects.map((object) => JSON.stringify(object)).join('\n---\n');
const put = (objects: Json[] | string, name = 'app') =>
  hub.api.patch(scene.path('secrets', name), {
    stringData: { objects: typeof objects === 'string' ? objects : text(objects) },
  });

async function manage(objects: Json[], spec: Json = {}, name = 'app') {
  await hub.api.create(scene.path('secrets'), { metadata: { name }, stringData: { objects: text(objects) } });
  await hub.api.create(resources(), {
    apiVersion: `${G}v1alpha1`,
    kind: 'ManagedResource',
    metadata: { name },
    spec: { secretRefs: [{ name }], ...spec },
  });
}

function reports(reason: string, message = /./, name = 'app') {
  return eventually(async () => {
    const { metadata, status } = await hub.api.get(mr(name));
    expect(status.conditions).toContainEqual(
      expect.objectContaining({ reason, message: expect.stringMatching(message) }),
    );
    expect(status.observedGeneration).toBe(metadata.generation);
    return status;
  });
}

/** Waits until everything is applied, and the inventory has exactly these names. */
function settles(names: string[], name = 'app') {
  return eventually(async () => {
    const status = await reports('ApplySucceeded', /./, name);
    expect(status.resources.map((entry: Json) => entry.name)).toEqual(names);
    return status;
  });
}

test('the example is applied, from every namespace with "*"', async () => {
  await start({ namespaces: ['*'] });
  const file = readFileSync(packagePath('k8s', 'examples', 'resources', 'greeting.yaml'), 'utf8');
  const [secret, resource] = parseAllDocuments(file).map((document) => document.toJS());
  await hub.api.create(`${NAMESPACES}/default/secrets`, secret);
  await hub.api.create(`${resources('default')}?fieldValidation=Strict`, resource);
  await expectOn(hub, `${NAMESPACES}/default/configmaps/greeting`, { metadata: { labels: { app: 'greeting' } } });
});

test('objects are recorded, then applied, repaired, pruned and deleted on the target', async () => {
  const [wds, target] = [await scene.proxy(), await scene.proxy(other)];
  await start({ target: target.kubeconfig, clusterId: 'seed' }, { wds: wds.kubeconfig });
  const role = { apiVersion: 'rbac.authorization.k8s.io/v1', kind: 'ClusterRole', metadata: meta('reader') };
  const held = target.hold(({ isWrite }) => isWrite);
  await manage([configMap('a'), role]);
  await until(() => held.hits.length > 0);
  const { status, metadata } = await hub.api.get(mr());
  expect(status.resources.map((entry: Json) => entry.namespace)).toEqual([scene.namespace, undefined]);
  expect(metadata.finalizers).toEqual([FINALIZER]);
  held.remove();
  await expectOn(other, cm('a'), {
    metadata: {
      labels: { [`${G}managed-by`]: 'gardener' },
      annotations: { [`${G}origin`]: `seed:${scene.namespace}/app` },
    },
  });
  await other.api.patch(cm('a'), { data: { value: 'edited' } });
  await expectOn(other, cm('a'), { data: { value: '1' } });
  await other.api.delete(cm('a'));
  await expectOn(other, cm('a'));

  const data = { objects: null, 'more.br': brotliCompressSync(text([configMap('b')])).toString('base64') };
  await hub.api.patch(scene.path('secrets', 'app'), { data });
  await settles(['b']);
  expect(await other.api.find(cm('a'))).toBeUndefined();
  await hub.api.delete(mr());
  await expectGoneFrom(hub, mr());
  expect(await other.api.find(cm('b'))).toBeUndefined();
  const watched = wds.requests.filter(({ path }) => /\/(secrets|managedresources)$/.test(path));
  expect(watched.filter(({ path }) => !path.includes(scene.namespace))).toEqual([]);
});

test('a restart writes nothing, and always-update writes all the same', async () => {
  const first = await start();
  const claims = {
    volumeClaimTemplates: [
      {
        metadata: { name: 'data' },
        spec: { accessModes: ['ReadWriteOnce'], resources: { requests: { storage: '1Gi' } } },
      },
    ],
  };
  const preserving = workload('Deployment', { replicas: 2 }, { 'preserve-replicas': 't', 'preserve-resources': '1' });
  await manage([configMap('a'), preserving, workload('StatefulSet', claims)], { injectLabels: { team: 'x' } });
  await settles(['a', 'web', 'web']);
  await first.stop();
  const proxy = await scene.proxy();
  const second = await start({}, { wds: proxy.kubeconfig });
  const inspector: Json = second.inspector();
  await until(async () => (await inspector.actor('resource', `${scene.namespace}/app`))?.phase === 'idle');
  expect(proxy.requests.filter(({ isWrite }) => isWrite)).toEqual([]);
  await second.stop();
  await start({ alwaysUpdate: true, syncPeriodMs: 100 }, { wds: proxy.kubeconfig });
  await until(() => proxy.requests.filter(({ isWrite, path }) => isWrite && path === cm('a')).length > 1);
});

test('bad sources prune nothing, and no value reaches status, logs or inspection', async () => {
  const controller = await start();
  const history = await hub.api.watch(resources());
  const copy = { 'kubectl.kubernetes.io/last-applied-configuration': 'hunter2' };
  const secret = { apiVersion: 'v1', kind: 'Secret', metadata: { ...meta('s'), annotations: copy } };
  const good = [configMap('a'), { ...secret, stringData: { password: 'hunter2' } }];
  await manage(good);
  await settles(['a', 's']);
  const { metadata } = await hub.api.get(cm('a'));
  await put(`${text([configMap('b')])}\n---\npassword: "hunter2`);
  await reports('DecodingFailed', /Secret scene-\d+\/app, key "objects", document 2, line 3/);
  const crowd = brotliCompressSync(
    text(Array.from({ length: 1100 }, (_, n) => configMap(`c${n}`, '', { note: 'x'.repeat(999) }))),
    { params: { [constants.BROTLI_PARAM_QUALITY]: 1 } },
  );
  await hub.api.patch(scene.path('secrets', 'app'), { data: { objects: null, 'crowd.br': crowd.toString('base64') } });
  await reports('ApplyFailed', /1100 objects .* split them/);
  await hub.api.delete(scene.path('secrets', 'app'));
  await reports('CannotReadSecret', /app does not exist/);
  const invalid = [
    workload('Deployment', { strategy: { type: 'hunter2' } }),
    workload('StatefulSet', { replicas: 'hunter2' }),
    { ...configMap('typed'), data: { value: ['hunter2'] } },
    { ...secret, metadata: meta('t'), type: 'kubernetes.io/tls', stringData: { password: 'hunter2' } },
  ];
  const stringData = { objects: text([...good, ...invalid, configMap('c')]) };
  await hub.api.create(scene.path('secrets'), { metadata: { name: 'app' }, stringData });
  await reports('ApplyFailed', /Deployment .*spec.strategy.*StatefulSet .*replicas.*typed.*Secret/);
  await reports('DeploymentMissing');
  await hub.api.get(cm('c'));
  expect((await hub.api.get(cm('a'))).metadata).toEqual(metadata);
  const inspected = await (controller.inspector() as Json).actor('resource', `${scene.namespace}/app`);
  expect(JSON.stringify([history.events, scene.logs, inspected])).not.toMatch(/hunter2|aHVudGVyM/);
  history.stop();
});

test('a removal waits for the guard, and is dropped if a consistent read wants the object again', async () => {
  const holding = await start({}, { holdRemovals: true });
  await manage([configMap('a')]);
  await settles(['a']);
  const { uid } = (await hub.api.get(cm('a'))).metadata;
  await put([]);
  await reports('DeletionPending', /--hold-removals/);
  await holding.stop();

  const proxy = await scene.proxy();
  proxy.pauseWatches(({ path }) => path.endsWith('/secrets'));
  const marking = proxy.hold(({ isWrite, path }) => isWrite && path === cm('a'), { times: 1 });
  await start({}, { wds: proxy.kubeconfig });
  await until(() => marking.hits.length > 0);
  await put([configMap('a'), configMap('b')]);
  marking.remove();
  await settles(['a', 'b']);
  expect((await hub.api.get(cm('a'))).metadata.uid).toBe(uid);
});

test('a misspelt kind holds all pruning until it is mended, but not the clean-up', async () => {
  await start();
  const web = workload('Deployment');
  await manage([web, configMap('a')]);
  await settles(['web', 'a']);
  const { uid } = (await hub.api.get(WEB())).metadata;
  await put([{ ...web, apiVersion: 'app/v1' }]);
  await reports('ApplyFailed', /Nothing is pruned while .* app\/v1 Deployment/);
  await hub.api.get(cm('a'));
  await put([web]);
  await settles(['web']);
  expect(await hub.api.find(cm('a'))).toBeUndefined();
  await put([{ ...web, kind: 'Deploymnet' }]);
  await reports('ApplyFailed', /Nothing is pruned while .* apps\/v1 Deploymnet/);
  expect((await hub.api.get(WEB())).metadata.uid).toBe(uid);
  await hub.api.delete(mr());
  await expectGoneFrom(hub, mr());
  expect(await hub.api.find(WEB())).toBeUndefined();
});

test('pruning goes on once the missing CRD is installed', async () => {
  await start();
  await manage([configMap('a')]);
  await settles(['a']);
  await put([{ apiVersion: 'example.com/v1', kind: 'Widget', metadata: meta('w') }]);
  await reports('ApplyFailed', /Nothing is pruned/);
  await hub.api.create('/apis/apiextensions.k8s.io/v1/customresourcedefinitions', {
    metadata: { name: 'widgets.example.com' },
    spec: {
      group: 'example.com',
      scope: 'Namespaced',
      names: { kind: 'Widget', plural: 'widgets' },
      versions: [{ name: 'v1', served: true, storage: true, schema: { openAPIV3Schema: { type: 'object' } } }],
    },
  });
  await settles(['w']);
  expect(await hub.api.find(cm('a'))).toBeUndefined();
});

test('an object that was never written is left, and one with only the origin is deleted', async () => {
  const frozen = (name: string, options?: Json) => ({ ...configMap(name, 'old', options), immutable: true });
  const { metadata } = await hub.api.create(scene.path('configmaps'), frozen('theirs'));
  await hub.api.create(scene.path('configmaps'), frozen('inherited', { origin: `${scene.namespace}/app` }));
  await start();
  await manage([configMap('theirs'), configMap('inherited')]);
  await reports('ApplyFailed', /theirs.*immutable.*inherited.*immutable/);
  await hub.api.delete(mr());
  await expectGoneFrom(hub, mr());
  expect((await hub.api.list(scene.path('configmaps'))).map((left) => left.metadata.uid)).toEqual([metadata.uid]);
});

test('a Job runs once for each version of its manifest, across a restart', async () => {
  const job = (image: string) => ({
    apiVersion: 'batch/v1',
    kind: 'Job',
    metadata: meta('job'),
    spec: { template: { spec: { restartPolicy: 'Never', containers: [{ name: 'job', image }] } } },
  });
  const path = inGroup('batch/v1', 'jobs/job');
  const first = await start();
  await manage([job('job:1')]);
  await settles(['job']);
  await hub.api.delete(`${path}?propagationPolicy=Background`);
  await put([job('job:1'), configMap('a')]);
  await settles(['job', 'a']);
  await first.stop();
  await start();
  await put([job('job:1'), configMap('b')]);
  await settles(['job', 'b']);
  await reports('ResourcesHealthy');
  expect(await hub.api.find(path)).toBeUndefined();
  await put([job('job:2')]);
  await expectOn(hub, path, job('job:2'));
});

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

test('replicas and resources are preserved when asked, when autoscaled, and when left out', async () => {
  await start();
  const preserve = { 'preserve-replicas': 'true', 'preserve-resources': 'true' };
  const update = async (image: string, spec: Json, options: Json, replicas: number, cpu: string) => {
    await put([workload('Deployment', spec, options, image)]);
    const { spec: live } = await expectOn(hub, WEB(), { spec: { template: { spec: { containers: [{ image }] } } } });
    expect([live.replicas, live.template.spec.containers[0].resources.requests.cpu]).toEqual([replicas, cpu]);
  };
  await manage([workload('Deployment', { replicas: 2 }, preserve)]);
  await settles(['web']);
  await update('app:2', { replicas: 3 }, preserve, 2, '1');
  const edit = {
    spec: { replicas: 7, template: { spec: { containers: [{ name: 'app', resources: { requests: { cpu: '2' } } }] } } },
  };
  await hub.api.raw('PATCH', WEB(), JSON.stringify(edit), 'application/strategic-merge-patch+json');
  await update('app:3', { replicas: 3 }, preserve, 7, '2');
  await update('app:4', { replicas: 3 }, {}, 3, '1');
  await update('app:5', {}, {}, 3, '1');
  await hub.api.create(inGroup('autoscaling/v1', 'horizontalpodautoscalers'), {
    metadata: { name: 'web' },
    spec: { maxReplicas: 9, scaleTargetRef: { apiVersion: 'apps/v1', kind: 'Deployment', name: 'web' } },
  });
  await update('app:6', { replicas: 5 }, {}, 3, '1');
});

test('claim templates are labelled once, and their claims go with the StatefulSet', async () => {
  await start();
  const spec = { accessModes: ['ReadWriteOnce'], resources: { requests: { storage: '1Gi' } } };
  const set = workload('StatefulSet', { volumeClaimTemplates: [{ metadata: { name: 'data' }, spec }] });
  await manage([set], { injectLabels: { v: '1' }, deletePersistentVolumeClaims: true });
  await settles(['web']);
  await hub.api.patch(mr(), { spec: { injectLabels: { v: '2' } } });
  const labelled = (v: string) => ({ metadata: { labels: { v } } });
  await expectOn(hub, inGroup('apps/v1', 'statefulsets/web'), {
    spec: { template: labelled('2'), volumeClaimTemplates: [labelled('1')] },
  });
  const claims = scene.path('persistentvolumeclaims');
  for (const name of ['data-web-0', 'data-web-two-0']) {
    await hub.api.create(claims, { metadata: { name, labels: { app: 'web' } }, spec });
  }
  await put([]);
  await settles([]);
  const left = (await hub.api.list(claims)).filter(({ metadata }) => !metadata.deletionTimestamp);
  expect(left.map(({ metadata }) => metadata.name)).toEqual(['data-web-two-0']);
});

test('an invalid update makes the object anew only if asked, and only if the new one is valid', async () => {
  await start();
  const replace = { 'delete-on-invalid-update': 'true' };
  const frozen = (value: string, options?: Json) => ({ ...configMap('a', value, options), immutable: true });
  await manage([frozen('1')]);
  await settles(['a']);
  await put([frozen('2')]);
  await reports('ApplyFailed', /immutable/);
  await put([{ ...frozen('2', replace), data: { 'no key': '' } }]);
  await reports('ApplyFailed', /no key/);
  expect((await hub.api.get(cm('a'))).data).toEqual({ value: '1' });
  await put([frozen('3', replace)]);
  await expectOn(hub, cm('a'), { data: { value: '3' } });
});

test('deletion waits for finalizers and refusals, unless told when to stop waiting', async () => {
  const proxy = await scene.proxy();
  await start({}, { wds: proxy.kubeconfig });
  const sticky = (name: string, options?: Json) => ({
    ...configMap(name),
    metadata: { ...meta(name, options), finalizers: ['example.com/hold'] },
  });
  await manage([sticky('a'), sticky('b', { 'finalize-deletion-after': '1s' })]);
  await settles(['a', 'b']);
  const refusal = proxy.answer(({ method, path }) => method === 'DELETE' && path === cm('a'), 403);
  await hub.api.delete(mr());
  await reports('DeletionFailed', /\/a: .*403/);
  refusal.remove();
  await expectGoneFrom(hub, cm('b'));
  await reports('DeletionPending', /\/a waits for example.com\/hold\.$/);
  await hub.api.patch(cm('a'), { metadata: { finalizers: null } });
  await expectGoneFrom(hub, mr());
});

test("health follows the objects' status", async () => {
  await start();
  await manage([workload('StatefulSet', {}, { 'skip-health-check': 'true' }), workload('Deployment')]);
  await reports('DeploymentUnhealthy');
  await reports('DeploymentProgressing');
  const conditions = [
    { type: 'Available', status: 'True' },
    { type: 'Progressing', status: 'True', reason: 'NewReplicaSetAvailable' },
  ];
  await hub.api.patch(`${WEB()}/status`, { status: { observedGeneration: 1, conditions } });
  await reports('ResourcesHealthy');
  await reports('ResourcesRolledOut');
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

test("a Namespace waits for a default account that is listed, and stays for somebody else's token Secret", async () => {
  const name = `${scene.namespace}-made`;
  const namespace = { apiVersion: 'v1', kind: 'Namespace', metadata: { name } };
  const token = (tokenName: string) => ({
    apiVersion: 'v1',
    kind: 'Secret',
    type: 'kubernetes.io/service-account-token',
    metadata: { name: tokenName, namespace: name, annotations: { 'kubernetes.io/service-account.name': 'default' } },
  });
  const account = { apiVersion: 'v1', kind: 'ServiceAccount', metadata: { name: 'default', namespace: name } };
  await start();
  await manage([namespace, account]);
  await settles([name, 'default']);
  await hub.api.create(`${NAMESPACES}/${name}/secrets`, token('theirs'));
  await put([account]);
  await reports('DeletionPending', /still holds ServiceAccount \S+\/default\.$/);
  await put([]);
  await settles([]);
  expect((await hub.api.get(`${NAMESPACES}/${name}`)).status.phase).toBe('Active');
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

test('many objects share one list of autoscalers, and a few confirmations', async () => {
  const proxy = await scene.proxy();
  await start({}, { wds: proxy.kubeconfig });
  const names = Array.from({ length: 60 }, (_, index) => `web-${index}`);
  const version = (replicas: number) =>
    names.map((name) => ({ ...workload('Deployment', { replicas }), metadata: meta(name) }));
  const reads = (path: string) => proxy.requests.filter((each) => !each.isWrite && each.path === path).length;
  await manage(version(1));
  await settles(names);
  await put(version(2));
  await expectOn(hub, inGroup('apps/v1', `deployments/${names.at(-1)}`), { spec: { replicas: 2 } });
  await settles(names);
  expect(reads(inGroup('autoscaling/v1', 'horizontalpodautoscalers'))).toBe(1);
  const before = reads(mr());
  await hub.api.delete(mr());
  await expectGoneFrom(hub, mr());
  // At worst, each of the last eight marks is confirmed alone.
  expect(reads(mr()) - before).toBeLessThanOrEqual(9);
});

test('the cluster id is read from the WDS', async () => {
  const data = { 'cluster-identity': 'landscape' };
  await hub.api.create(`${NAMESPACES}/kube-system/configmaps`, { metadata: { name: 'cluster-identity' }, data });
  await start({ clusterId: '<cluster>', class: '*' });
  await manage([configMap('a')], { class: 'any' });
  await expectOn(hub, cm('a'), { metadata: { annotations: { [`${G}origin`]: `landscape:${scene.namespace}/app` } } });
});
