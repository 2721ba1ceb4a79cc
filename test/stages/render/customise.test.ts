import { afterEach, expect, test } from 'vitest';
import { eventually, until, type Json } from '../../support/api.js';
import { about, editThrough, readOf, WEB, writesOf } from '../../support/mailbox-history.js';
import { CLUSTERS, NAMESPACES, POLICIES, useScene } from '../../support/scene.js';
import { useCluster } from '../../support/servers.js';
import { copiesOf, recordWorks, workWrites } from '../../support/works.js';

const TRANSFORMS = '/apis/control.kubestellar.io/v1alpha1/customtransforms';
const PROPERTIES = `${NAMESPACES}/customization-properties/configmaps`;
const EXPAND = { 'control.kubestellar.io/expand-templates': 'true' };
const WHOLE = { value: '1', local: 'hub only' };

const scene = useScene(useCluster());
afterEach(() => Promise.all([TRANSFORMS, PROPERTIES].map((collection) => scene.api.delete(collection))));

const transform = (name: string, remove: string[], resource = 'configmaps') =>
  scene.api.create(TRANSFORMS, {
    apiVersion: 'control.kubestellar.io/v1alpha1',
    kind: 'CustomTransform',
    metadata: { name },
    spec: { apiGroup: '', resource, remove },
  });
const templated = (name: string, data: Json) =>
  scene.api.create(scene.path('configmaps'), { metadata: { name, labels: WEB, annotations: EXPAND }, data });
const web = (name = 'web') => scene.policy(name, [scene.clause(WEB, { resources: ['configmaps', 'secrets'] })]);
const dataIn = async (cluster: string, name: string) =>
  copiesOf(await scene.works(), cluster, name).map(({ data }) => data);
const expectData = (cluster: string, name: string, ...copies: Json[]) =>
  eventually(async () => expect(await dataIn(cluster, name)).toEqual(copies));
const expectStatus = (name: string, status: Json) =>
  eventually(async () => expect((await scene.api.get(`${TRANSFORMS}/${name}`)).status).toEqual(status));
const leaks = (moments: Json[][]) => moments.filter((works) => JSON.stringify(works).includes(WHOLE.local));

async function properties(cluster: string, content: Json) {
  await scene.api.raw('POST', NAMESPACES, JSON.stringify({ metadata: { name: 'customization-properties' } }));
  await scene.api.create(PROPERTIES, { metadata: { name: cluster }, ...content });
}

async function startBehindProxy() {
  const proxy = await scene.proxy();
  return { proxy, controller: await scene.start({ wds: proxy.kubeconfig }) };
}

async function deliverTransformed() {
  await Promise.all([scene.cluster('east'), scene.configMap('a', WEB, WHOLE), transform('t', ['$.data.local'])]);
  await web();
  const { proxy } = await startBehindProxy();
  await expectData('east', 'a', { value: '1' });
  await scene.expectSynced('web');
  return proxy;
}

test("orphaning rules follow a cluster's switch between pull and direct", async () => {
  await scene.cluster('east');
  await scene.policy('web', [{ resources: ['namespaces'], objectNames: [scene.namespace] }]);
  await scene.start({ controllers: ['binding', 'transport'] });
  for (const delivery of [null, 'direct', null]) {
    await scene.api.patch(`${CLUSTERS}/east`, { metadata: { annotations: { 'bindery.dev/delivery': delivery } } });
    await eventually(async () =>
      expect((await scene.works()).map(({ spec }) => 'deleteOption' in spec)).toEqual([delivery === null]),
    );
  }
});

test('properties come in order, a change rewrites only what read it, and a restart is silent', async () => {
  await scene.cluster('east', { a: 'label', b: 'label', c: 'label' });
  await scene.cluster('west', { a: 'w', b: 'w', c: 'w', d: 'w' });
  await scene.api.patch(`${CLUSTERS}/east`, { metadata: { annotations: { a: 'note', b: 'note' } } });
  await properties('east', { data: { a: 'map' }, binaryData: { d: btoa('binary') } });
  await templated('t', { value: '{{.a}} {{.b}} {{.c}} {{.d}} {{.clusterName}}' });
  await scene.configMap('plain', WEB, { value: '{{.a}}', local: 'x' });
  await transform('t', ['$.data.local', '$.metadata.labels.app']);
  await web();
  const first = await startBehindProxy();
  await expectData('east', 't', { value: 'map note label binary east' });
  await expectData('west', 't', { value: 'w w w w west' });
  for (const cluster of ['east', 'west']) await expectData(cluster, 'plain', { value: '{{.a}}' });
  await scene.expectSynced('web');

  const before = workWrites(first.proxy).length;
  await scene.api.patch(`${CLUSTERS}/west`, { metadata: { labels: { unread: 'x' } } });
  await scene.api.patch(`${PROPERTIES}/east`, { data: { a: 'new' } });
  await expectData('east', 't', { value: 'new note label binary east' });
  await scene.api.patch(`${CLUSTERS}/east`, { metadata: { annotations: { b: null } } });
  await expectData('east', 't', { value: 'new label label binary east' });
  const rewritten = workWrites(first.proxy).slice(before);
  expect(rewritten.map(({ path }) => path.split('/')[5])).toEqual(['east', 'east']);
  await expectStatus('t', { observedGeneration: 1 });
  await first.controller.stop();

  const { proxy } = await startBehindProxy();
  await scene.policy('sentinel', []);
  await scene.expectSynced('sentinel');
  await until(() => proxy.openWatches.some(about('customization-properties')));
  await scene.api.patch(`${POLICIES}/web`, { spec: { clusterSelectors: [{}, {}] } });
  await scene.expectSynced('web');
  expect(writesOf(proxy).filter((write) => /manifestworks|customtransforms/.test(write))).toEqual([]);
  expect(proxy.requests.filter(about(scene.namespace))).toEqual([]);
});

test("a failing template holds that object on that cluster, and is named without a Secret's text", async () => {
  await Promise.all([scene.cluster('east', { zone: 'e' }), scene.cluster('west', { zone: 'w' })]);
  await Promise.all([templated('t', { value: '{{.zone}}' }), scene.configMap('plain', WEB), web()]);
  await scene.start();
  await expectData('west', 't', { value: 'w' });

  await scene.api.patch(`${CLUSTERS}/west`, { metadata: { labels: { zone: null } } });
  await scene.expectError('web', /configmaps scene-\d+\/t for cluster west at \$\.data\.value: .*property: "zone"/);
  await scene.api.patch(scene.path('configmaps', 't'), { data: { value: '{{.zone}}2' } });
  await expectData('east', 't', { value: 'e2' });
  await editThrough(scene, 'plain', 'west');
  expect(await dataIn('west', 't')).toEqual([{ value: 'w' }]);

  const annotations = { ...EXPAND, note: '{{.hunter2}}' };
  await scene.api.create(scene.path('secrets'), { metadata: { name: 's', labels: WEB, annotations } });
  const policy = await scene.expectError('web', /secrets .* at \$\.metadata\.annotations\.note: /);
  expect(JSON.stringify([policy, scene.logs])).not.toContain('hunter2');

  await scene.api.delete(scene.path('secrets', 's'));
  await scene.api.patch(`${CLUSTERS}/west`, { metadata: { labels: { zone: 'x' } } });
  await expectData('west', 't', { value: 'x2' });
  await scene.expectSynced('web');
});

test('nothing goes before transforms are listed, and no template before properties are', async () => {
  await Promise.all([scene.cluster('east', { a: 'label' }), properties('east', { data: { a: 'map' } })]);
  await Promise.all([templated('t', { value: '{{.a}}' }), scene.configMap('plain', WEB), web()]);
  const proxy = await scene.proxy();
  const noTransforms = proxy.answer(about('customtransforms'), 403);
  const noProperties = proxy.answer(about('customization-properties'), 403);
  await scene.start({ wds: proxy.kubeconfig });
  await scene.expectError('web', /Cannot follow CustomTransforms, so nothing is delivered/);
  expect(await scene.works()).toEqual([]);
  noTransforms.remove();
  await scene.expectError('web', /Cannot follow the ConfigMaps in customization-properties/);
  await scene.expectMailbox('east', ['plain']);
  noProperties.remove();
  await expectData('east', 't', { value: 'map' });
  await scene.expectSynced('web');
});

test('a transform is followed through a mistake, an edit and its deletion', async () => {
  await deliverTransformed();
  const history = await recordWorks(scene);
  await scene.api.patch(`${TRANSFORMS}/t`, { spec: { remove: ['$.data[local]'] } });
  await expectStatus('t', { observedGeneration: 2, errors: [expect.stringMatching(/^spec.remove\[0\] .* be read/)] });
  await scene.expectError('web', /configmaps stay as they were delivered until CustomTransform t is mended/);
  await scene.api.patch(scene.path('configmaps', 'a'), { data: { value: '2' } });
  await scene.api.create(scene.path('secrets'), { metadata: { name: 'other', labels: WEB } });
  await scene.expectMailbox('east', ['a', 'other']);
  expect(await dataIn('east', 'a')).toEqual([{ value: '1' }]);

  await scene.api.patch(`${TRANSFORMS}/t`, { spec: { remove: ['$.data["local"]'] } });
  await expectData('east', 'a', { value: '2' });
  await Promise.all([transform('second', ['$.data.value']), transform('typo', [], 'configmap')]);
  await expectData('east', 'a', {});
  await expectStatus('t', { observedGeneration: 3, warnings: [expect.stringContaining('(second)')] });
  await expectStatus('typo', { observedGeneration: 1, warnings: [expect.stringContaining('does not serve')] });
  expect(leaks(await history())).toEqual([]);

  await scene.api.delete(TRANSFORMS);
  await expectData('east', 'a', { ...WHOLE, value: '2' });
  await scene.expectSynced('web');
});

test.each([
  ['transform', 'bindingpolicies'],
  ['policy', 'bindingpolicies'],
  ['transform', 'customtransforms'],
])('deleted together, %s first and %s seen late, nothing untransformed goes', async (first, late) => {
  const proxy = await deliverTransformed();
  const history = await recordWorks(scene);
  const paused = proxy.pauseWatches(about(late));
  const seen = proxy.requests.length;
  const paths = [`${TRANSFORMS}/t`, `${POLICIES}/web`];
  for (const path of first === 'transform' ? paths : paths.reverse()) await scene.api.delete(path);
  await scene.configMap('new', WEB, WHOLE);
  if (late === 'bindingpolicies') {
    const checked = () => proxy.requests.slice(seen).filter(readOf('bindingpolicies', 'web')).length > 2;
    await eventually(async () => expect(checked() || (await scene.works()).length === 0).toBe(true));
    paused.remove();
  }
  await scene.expectMailbox('east', []);
  expect(leaks(await history())).toEqual([]);
});

test('a transform that comes just before its policy applies, however late its watch is', async () => {
  await Promise.all([scene.cluster('east'), scene.configMap('a', WEB, WHOLE)]);
  const { proxy } = await startBehindProxy();
  await until(() => proxy.openWatches.some(about('customtransforms')));
  proxy.pauseWatches(about('customtransforms'));
  const history = await recordWorks(scene);
  await transform('t', ['$.data.local']);
  await web();
  await expectData('east', 'a', { value: '1' });
  expect(leaks(await history())).toEqual([]);
});

test('an object that is kept for a handover is customised too', async () => {
  await Promise.all([scene.cluster('east', { zone: 'e' }), templated('t', { ...WHOLE, value: '{{.zone}}' })]);
  await transform('t', ['$.data.local']);
  await web();
  await scene.start();
  await expectData('east', 't', { value: 'e' });
  const [work] = await scene.works();
  const finalizers = ['example.com/agent'];
  await scene.api.patch(`/apis/${work.apiVersion}/namespaces/east/manifestworks/${work.metadata.name}`, {
    metadata: { finalizers },
  });
  await web('heir');
  await scene.api.patch(`${POLICIES}/web`, { spec: { downsync: [] } });
  await scene.expectBinding('web', []);
  await scene.api.patch(`${CLUSTERS}/east`, { metadata: { labels: { zone: 'f' } } });
  await expectData('east', 't', { value: 'f' }, { value: 'f' });
});
