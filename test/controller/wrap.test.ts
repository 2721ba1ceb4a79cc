import { describe, expect, test } from 'vitest';
import { eventually, until, type Json } from '../support/api.js';
import { BINDINGS, manifestsOf, NAMESPACES, POLICIES, useScene, workPath, WORKS } from '../support/scene.js';
import { useClusters } from '../support/servers.js';
import * as works from '../support/works.js';

const { BINDING_LABEL, WDS_LABEL, expectNeverAbsent, expectValue, namesIn, recordWorks, workWrites } = works;
const { wds, its } = useClusters({ wds: {}, its: {} });
const scene = useScene(wds, its);

const CRDS = '/apis/apiextensions.k8s.io/v1/customresourcedefinitions';
const filler = (bytes: number) => ({ value: 'x'.repeat(bytes) });
const setData = (name: string, data: Json) => scene.api.patch(scene.path('configmaps', name), { data });
const bytesOf = (work: Json) => manifestsOf(work).reduce((sum, each) => sum + JSON.stringify(each).length, 0);

async function deliver(names: string[], options = {}, data = { value: '1' }) {
  await scene.cluster('east');
  await Promise.all(names.map((name) => scene.configMap(name, {}, data)));
  await scene.policy('web', [scene.clause()]);
  const controller = await scene.start(options);
  return { controller, written: await scene.expectMailbox('east', names) };
}

async function installType(kind: string) {
  const plural = `${kind.toLowerCase()}s`;
  const schema = { openAPIV3Schema: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true } };
  const versions = [{ name: 'v1', served: true, storage: true, schema, subresources: { status: {} } }];
  await scene.api.create(CRDS, {
    metadata: { name: `${plural}.example.com` },
    spec: { group: 'example.com', scope: 'Namespaced', names: { kind, plural }, versions },
  });
  const path = `/apis/example.com/v1/namespaces/${scene.namespace}/${plural}`;
  await eventually(() => scene.api.list(path));
  return path;
}

describe('the form of a work', () => {
  test("works carry KubeStellar's name, labels and annotation, in a mailbox that is made if absent", async () => {
    await scene.cluster('fresh');
    await scene.configMap('a');
    await scene.start({ wdsName: 'blue' });
    await scene.policy('web', [scene.clause()]);
    await scene.expectSynced('web');
    const binding = await scene.expectBinding('web', ['a'], ['fresh']);
    await setData('a', { value: '2' });
    await expectValue(scene, 'fresh', 'a', '2');

    const [work] = await scene.expectMailbox('fresh', ['a']);
    expect(work.metadata.name).toBe('web-blue-0');
    expect(work.metadata.labels).toEqual({ [BINDING_LABEL]: 'web', [WDS_LABEL]: 'blue' });
    const generation = work.metadata.annotations['transport.kubestellar.io/originOwnerReferenceBindingGeneration'];
    expect(Number(generation)).toBeGreaterThanOrEqual(binding.metadata.generation);
    const metadata = { name: 'a', namespace: scene.namespace };
    expect(work.spec).toEqual({
      workload: { manifests: [{ apiVersion: 'v1', kind: 'ConfigMap', metadata, data: { value: '2' } }] },
    });
    expect(binding.metadata.finalizers).toEqual(['transport.kubestellar.io/object-cleanup']);
    expect(await wds.api.find(`${NAMESPACES}/fresh`)).toBeUndefined();
  });

  test('createOnly is carried, and dropped again', async () => {
    await deliver(['a', 'b']);
    const configs = async () => (await scene.works())[0].spec.manifestConfigs;
    const downsync = [scene.clause(), scene.clause({}, { objectNames: ['a'], createOnly: true })];
    await scene.api.patch(`${POLICIES}/web`, { spec: { downsync } });
    const resourceIdentifier = { group: '', resource: 'configmaps', namespace: scene.namespace, name: 'a' };
    expect(await until(configs)).toEqual([{ resourceIdentifier, updateStrategy: { type: 'CreateOnly' } }]);

    await scene.api.patch(`${POLICIES}/web`, { spec: { downsync: [scene.clause()] } });
    await until(async () => (await configs()) === undefined);
  });

  test('members keep Namespaces, CRDs and claims, unless the policy opts out', async () => {
    await installType('Gadget');
    await scene.api.create(scene.path('persistentvolumeclaims'), {
      metadata: { name: 'disk' },
      spec: { accessModes: ['ReadWriteOnce'], resources: { requests: { storage: '1Gi' } } },
    });
    await scene.cluster('east');
    await scene.configMap('a');
    const names = [scene.namespace, 'gadgets.example.com', 'disk', 'a'];
    const resources = ['namespaces', 'customresourcedefinitions', 'persistentvolumeclaims'];
    await scene.policy('web', [{ resources, objectNames: names }, scene.clause()]);
    await scene.start();

    const [{ spec }] = await scene.expectMailbox('east', names);
    expect(spec.deleteOption.propagationPolicy).toBe('SelectivelyOrphan');
    expect(spec.deleteOption.selectivelyOrphans.orphaningRules.map(Object.values).sort()).toEqual([
      ['', 'disk', scene.namespace, 'persistentvolumeclaims'],
      ['', scene.namespace, '', 'namespaces'],
      ['apiextensions.k8s.io', 'gadgets.example.com', '', 'customresourcedefinitions'],
    ]);

    await scene.api.patch(`${POLICIES}/web`, { metadata: { annotations: { 'bindery.dev/keep-data': 'false' } } });
    await until(async () => (await scene.works()).every((work) => work.spec.deleteOption === undefined));
    await scene.expectMailbox('east', names);
  });

  test('64-bit integers, key case, empty values and unknown fields arrive as written', async () => {
    const path = await installType('Widget');
    const spec = (big: string) =>
      `{"Key":1,"_from":"x","big":${big},"empty":{"list":[],"map":{},"no":false,"text":"","zero":0},` +
      '"from":[null,1.5],"key":2,"least":-9223372036854775808,"nothing":null}';
    const create = (name: string, big: string) => {
      const head = `"apiVersion":"example.com/v1","kind":"Widget","metadata":{"name":"${name}"}`;
      return scene.api.raw('POST', path, `{${head},"spec":${spec(big)}}`);
    };
    await create('listed', '9007199254740993');
    await scene.cluster('east');
    await scene.policy('web', [{ resources: ['widgets'] }]);
    await scene.start();
    await scene.expectMailbox('east', ['listed']);
    await create('watched', '9223372036854775807');
    await scene.expectMailbox('east', ['listed', 'watched']);

    const { text } = await its.api.raw('GET', WORKS);
    expect(text).toContain(spec('9007199254740993'));
    expect(text).toContain(spec('9223372036854775807'));
    await scene.expectSynced('web');
  });
});

describe('limits', () => {
  const names = ['a', 'b', 'c', 'd', 'e'];
  const limits: [Json, (work: Json) => boolean][] = [
    [{ maxNumWrapped: 2 }, (work) => manifestsOf(work).length <= 2],
    [{ maxSizeWrapped: 1500 }, (work) => bytesOf(work) <= 1500],
  ];

  test.each(limits)('works are split at %o', async (options, isWithin) => {
    const { written } = await deliver(names, options, filler(500));
    expect(written.map(({ metadata }) => metadata.name)).toEqual(['web-wds1-0', 'web-wds1-1', 'web-wds1-2']);
    expect(written.every(isWithin)).toBe(true);
  });

  test.each(limits)('a restart with %o splits the works, and no object is absent', async (options, isWithin) => {
    const { controller, written } = await deliver(names, {}, filler(500));
    expect(written).toHaveLength(1);
    await controller.stop();
    const history = await recordWorks(scene);
    await scene.start(options);
    await until(async () => (await scene.expectMailbox('east', names)).every(isWithin));
    expectNeverAbsent(await history(), 'east', names);
  });

  test("a work of one object is named after the Binding's UID and the object's", async () => {
    const { written } = await deliver(['a', 'b'], { maxNumWrapped: 1 });
    const binding = await scene.api.get(`${BINDINGS}/web`);
    for (const work of written) {
      const object = await scene.api.get(scene.path('configmaps', namesIn(work)[0]));
      expect(work.metadata.name).toBe(`${binding.metadata.uid}-wds1-${object.metadata.uid}`);
    }
    expect(written).toHaveLength(2);
  });

  test('an object that outgrows its work is added to another before it is removed', async () => {
    await deliver(['a', 'b'], { maxSizeWrapped: 1500 }, filler(500));
    const history = await recordWorks(scene);
    await setData('a', filler(1200));
    await expectValue(scene, 'east', 'a', filler(1200).value);
    expect((await scene.expectMailbox('east', ['a', 'b'])).map(namesIn)).toEqual([['b'], ['a']]);
    const moments = await history();
    expectNeverAbsent(moments, 'east', ['a', 'b']);
    expect(Math.max(...moments.flat().map(bytesOf))).toBeLessThanOrEqual(1500);
  });

  test('an object too large to wrap is named, its old version stays and the rest is delivered', async () => {
    await deliver(['a', 'b'], { maxSizeWrapped: 1500 });
    await setData('a', filler(2000));
    await setData('b', { value: '2' });
    await scene.expectError('web', /configmaps scene-\d+\/a is too large to wrap.*--max-size-wrapped/);
    await expectValue(scene, 'east', 'b', '2');
    await expectValue(scene, 'east', 'a', '1');

    await setData('a', { value: '3' });
    await expectValue(scene, 'east', 'a', '3');
    await scene.expectSynced('web');
  });

  test('a delivered object that a lowered limit makes too large is named, and stays where it is', async () => {
    const { controller, written } = await deliver(['a'], {}, filler(2000));
    await controller.stop();
    await scene.start({ maxSizeWrapped: 1500 });
    await scene.expectError('web', /\/a is too large to wrap/);
    expect(await scene.works()).toEqual(written);
  });
});

describe('cost', () => {
  test('a changed object rewrites one work per cluster, and a status none, also after a restart', async () => {
    const path = await installType('Gizmo');
    for (const name of ['a', 'b', 'c', 'd']) {
      await scene.api.create(path, { apiVersion: 'example.com/v1', kind: 'Gizmo', metadata: { name } });
    }
    await Promise.all([scene.cluster('east'), scene.cluster('west'), scene.policy('web', [{ resources: ['gizmos'] }])]);
    const proxy = await scene.proxy(its);
    const options = { its: proxy.kubeconfig, maxNumWrapped: 2 };
    const setStatus = (seen: number) =>
      Promise.all(['a', 'b', 'c'].map((name) => scene.api.patch(`${path}/${name}/status`, { status: { seen } })));
    const expectTwoWrites = async (round: number) => {
      await setStatus(round);
      await scene.api.patch(`${path}/d`, { spec: { round } });
      await until(async () => (await scene.works()).flatMap(manifestsOf).filter(isOf(round)).length === 2);
      // A new generation is reported only when every mailbox is at rest.
      await scene.api.patch(`${POLICIES}/web`, {
        spec: { downsync: [{ resources: ['gizmos'], objectNames: ['*', `round-${round}`] }] },
      });
      await scene.expectSynced('web');
      const writes = workWrites(proxy).map(({ method, path }) => `${method} ${path.split('/')[5]}`);
      expect(writes.sort()).toEqual(['PUT east', 'PUT west']);
      proxy.requests.length = 0;
    };
    const isOf = (round: number) => (manifest: Json) => manifest.spec?.round === round;

    const controller = await scene.start(options);
    await scene.expectSynced('web');
    proxy.requests.length = 0;
    await expectTwoWrites(1);
    await controller.stop();
    await setStatus(0);
    await scene.start(options);
    await expectTwoWrites(2);
  });

  test('a mailbox that refuses writes is named, and delays no other', async () => {
    const proxy = await scene.proxy(its);
    const inMailbox = (cluster: string) => (request: Json) => request.path.includes(`/${cluster}/manifestworks`);
    const faults = [proxy.answer(inMailbox('closed'), 403), proxy.hold(inMailbox('asleep'))];
    await Promise.all([scene.cluster('closed'), scene.cluster('asleep')]);
    await deliver(['a'], { its: proxy.kubeconfig });
    await scene.expectError('web', /Cannot deliver to cluster closed: .*403/);
    await setData('a', { value: '2' });
    await expectValue(scene, 'east', 'a', '2');

    for (const fault of faults) fault.remove();
    await expectValue(scene, 'closed', 'a', '2');
    await expectValue(scene, 'asleep', 'a', '2');
    await scene.expectSynced('web');
  });

  test("after a restart a new object does not wait for the old ones' bodies", async () => {
    const old = Array.from({ length: 60 }, (_, index) => `old-${index}`);
    const { controller } = await deliver(old);
    await controller.stop();
    await Promise.all(old.map((name) => setData(name, { value: '2' })));
    await scene.configMap('while-down');
    const proxy = await scene.proxy();
    const reads = proxy.hold(({ path }) => path.includes('/configmaps/old-'));
    await scene.start({ wds: proxy.kubeconfig });
    await until(() => reads.hits.length > 0);

    await scene.configMap('new');
    await scene.expectMailbox('east', [...old, 'while-down', 'new']);
    reads.remove();
    await until(async () => (await scene.manifests('east')).filter(({ data }) => data.value === '2').length === 60);
  });
});

describe('repair', () => {
  test.each<[string, (work: Json) => Json]>([
    ['changed data', (work) => ({ spec: { workload: { manifests: [{ ...manifestsOf(work)[0], data: {} }] } } })],
    ['no manifests', () => ({ spec: { workload: { manifests: [] } } })],
    ['a manifest twice', (work) => ({ spec: { workload: { manifests: [0, 0].map(() => manifestsOf(work)[0]) } } })],
    ['a stranger', (work) => ({ spec: { workload: { manifests: [...manifestsOf(work), manifest('stranger')] } } })],
    ['a delete option', () => ({ spec: { deleteOption: { propagationPolicy: 'Orphan' } } })],
    ['a time to live', () => ({ spec: { deleteOption: { ...ORPHAN_NONE, ttlSecondsAfterFinished: 1 } } })],
    ['a rule to orphan everything', () => ({ spec: { deleteOption: ORPHAN_ALL } })],
    ['damaged records', () => ({ metadata: { annotations: { 'bindery.dev/objects': '{' } } })],
    ["another Binding's label", () => ({ metadata: { labels: { [BINDING_LABEL]: 'other' } } })],
  ])('a work that is given %s by hand is repaired', async (_edit, patchFor) => {
    const [work] = (await deliver(['a'])).written;
    await its.api.patch(workPath(work), patchFor(work));
    const essence = ({ spec, metadata }: Json) => [spec, metadata.labels, metadata.annotations['bindery.dev/objects']];
    await eventually(async () => expect((await scene.works()).map(essence)).toEqual([essence(work)]));
  });

  test('a work that is deleted by hand is written again', async () => {
    const [work] = (await deliver(['a'])).written;
    await its.api.delete(workPath(work));
    const [again] = await scene.expectMailbox('east', ['a']);
    expect(again.metadata.uid).not.toBe(work.metadata.uid);
  });

  test('a work that loses its labels is replaced, and left to whoever took them', async () => {
    const [work] = (await deliver(['a'])).written;
    const taken = await its.api.patch(workPath(work), { metadata: { labels: null } });
    const [same, replacement] = await scene.expectMailbox('east', ['a', 'a']);
    expect(same).toEqual(taken);
    expect(replacement.metadata.labels).toEqual(work.metadata.labels);
  });

  test("an agent's finalizer and status cause no write and are kept, and Ready follows Applied", async () => {
    const proxy = await scene.proxy(its);
    const [work] = (await deliver(['a'], { its: proxy.kubeconfig })).written;
    const expectReady = (status: string, reason: string) =>
      scene.expectCondition('web', { type: 'Ready', status, reason });
    await expectReady('False', 'NotApplied');
    proxy.requests.length = 0;
    await its.api.patch(workPath(work), { metadata: { finalizers: [works.AGENT_FINALIZER] } });
    await works.reportApplied(scene, work);
    await expectReady('True', 'Applied');
    expect(workWrites(proxy)).toEqual([]);

    await setData('a', { value: '2' });
    await expectReady('False', 'NotApplied');
    const [changed] = await scene.works();
    expect(changed.metadata.finalizers).toEqual([works.AGENT_FINALIZER]);
    await works.reportApplied(scene, changed);
    await expectReady('True', 'Applied');
    await works.reportApplied(scene, changed, 'False');
    await expectReady('False', 'ApplyFailed');
  });

  test('Ready follows a work that comes and goes without ever being applied', async () => {
    const proxy = await scene.proxy(its);
    const [work] = (await deliver(['a'], { its: proxy.kubeconfig })).written;
    await works.reportApplied(scene, work);
    await scene.expectCondition('web', { type: 'Ready', status: 'True' });
    const removal = proxy.hold(({ method }) => method === 'DELETE');
    await works.createWork(scene, 'east', { name: 'stray', labels: work.metadata.labels }, [manifest('stray')]);
    await scene.expectCondition('web', { type: 'Ready', status: 'False' });
    removal.remove();
    await scene.expectCondition('web', { type: 'Ready', status: 'True' });
  });

  test('a terminating work is left to its agent, and replaced if its object is wanted again', async () => {
    const [work] = (await deliver(['a'])).written;
    await its.api.patch(workPath(work), { metadata: { finalizers: [works.AGENT_FINALIZER] } });
    await scene.api.delete(scene.path('configmaps', 'a'));
    const [going] = await until(async () => {
      const found = await scene.works();
      return found[0].metadata.deletionTimestamp && found;
    });
    await scene.configMap('a', {}, { value: '2' });
    await expectValue(scene, 'east', 'a', '2');
    expect(await its.api.get(workPath(work))).toEqual(going);

    await its.api.patch(workPath(work), { metadata: { finalizers: null } });
    await scene.expectMailbox('east', ['a']);
    await scene.expectSynced('web');
  });
});

describe('whose works', () => {
  test.each([
    ['waits on its finalizer', false],
    ['is gone with its Binding', true],
  ])('a restart removes the works of a policy that %s', async (_state, forced) => {
    const { controller } = await deliver(['a']);
    await scene.expectSynced('web');
    await controller.stop();
    for (const path of forced ? [POLICIES, BINDINGS] : [POLICIES]) {
      if (forced) await scene.api.patch(`${path}/web`, { metadata: { finalizers: null } });
      await scene.api.delete(`${path}/web`);
    }
    await scene.start();
    await scene.expectMailbox('east', []);
    await until(async () => (await scene.api.list(POLICIES)).length + (await scene.api.list(BINDINGS)).length === 0);
  });

  test("works of another WDS name or hub, without labels, or that take a name are not Bindery's", async () => {
    const ours = { [BINDING_LABEL]: 'web', [WDS_LABEL]: 'wds1' };
    const others = [];
    for (const metadata of [
      { name: 'web-wds1-0' },
      { name: 'web-wds1-1', labels: { ...ours, [WDS_LABEL]: 'wds2' } },
      { name: 'web-wds1-2', labels: ours, annotations: { 'bindery.dev/hub': 'another' } },
      { name: 'web-wds1-3', labels: { [WDS_LABEL]: 'wds1' } },
    ]) {
      others.push(await works.createWork(scene, 'east', metadata, [manifest('theirs')]));
    }
    await Promise.all([scene.cluster('east'), scene.configMap('a'), scene.policy('web', [scene.clause()])]);
    await scene.start();
    await expectValue(scene, 'east', 'a', '1');
    await scene.api.delete(`${POLICIES}/web`);
    await until(async () => (await scene.api.list(POLICIES)).length === 0);
    expect(await scene.works()).toEqual(others);
  });

  test("KubeStellar's works are taken over, and no object is absent meanwhile", async () => {
    const names = Array.from({ length: 40 }, (_, index) => `object-${index}`);
    await Promise.all(names.map((name) => scene.configMap(name, {}, filler(5000))));
    const labels = { [BINDING_LABEL]: 'web', [WDS_LABEL]: 'wds1' };
    const theirs = [...names, 'deleted'].map((name) => manifest(name, filler(4000)));
    await works.createWork(scene, 'east', { name: 'web-wds1-0', labels }, theirs);
    await Promise.all([scene.cluster('east'), scene.policy('web', [scene.clause()])]);
    const history = await recordWorks(scene);
    await scene.start({ maxSizeWrapped: 190_000 });

    await scene.expectSynced('web');
    const written = await scene.expectMailbox('east', names);
    expect(new Set(written.flatMap(manifestsOf).map(({ data }) => data.value.length))).toEqual(new Set([5000]));
    expect(written.length).toBeGreaterThan(1);
    const { uid } = (await scene.api.get(`${NAMESPACES}/kube-system`)).metadata;
    for (const work of written) expect(work.metadata.annotations['bindery.dev/hub']).toBe(uid);
    expectNeverAbsent(await history(), 'east', names);
  });

  test('a Namespace that only KubeStellar selected leaves its work once the agent has agreed to keep it', async () => {
    await Promise.all([scene.cluster('east'), scene.configMap('a'), scene.policy('web', [scene.clause()])]);
    const labels = { [BINDING_LABEL]: 'web', [WDS_LABEL]: 'wds1' };
    const theirs = [manifest('a'), manifest('b'), { apiVersion: 'v1', kind: 'Namespace', metadata: { name: 'data' } }];
    await works.createWork(scene, 'east', { name: 'web-wds1-0', labels, finalizers: [works.AGENT_FINALIZER] }, theirs);
    await scene.start();

    await scene.expectMailbox('east', ['a', 'data']);
    await setData('a', { value: '2' });
    await expectValue(scene, 'east', 'a', '2');
    const [work] = await scene.expectMailbox('east', ['a', 'data']);
    expect(work.spec.deleteOption.selectivelyOrphans.orphaningRules).toMatchObject([{ name: 'data' }]);
    await works.reportApplied(scene, work);
    await scene.expectMailbox('east', ['a']);
  });
});

const ORPHAN_NONE = { propagationPolicy: 'SelectivelyOrphan' };
const ORPHAN_ALL = { ...ORPHAN_NONE, selectivelyOrphans: { orphaningRules: [{ resource: 'configmaps', name: '*' }] } };

function manifest(name: string, data = { value: '1' }) {
  return { apiVersion: 'v1', kind: 'ConfigMap', metadata: { name, namespace: scene.namespace }, data };
}
