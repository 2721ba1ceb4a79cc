import { expect, onTestFinished, test } from 'vitest';
import { eventually, until, type Json } from '../../../support/api.js';
import { editThrough, writeTo } from '../../../support/mailbox-history.js';
import { expectGoneFrom, expectOn } from '../../../support/members.js';
import { CLUSTERS, POLICIES } from '../../../support/scene.js';
import { copiesOf, recordWorks } from '../../../support/works.js';
import {
  deploy,
  deployments,
  east,
  expectEvent,
  expectFound,
  expectReady,
  follow,
  joinEast,
  named,
  refer,
  rollOut,
  scene,
  secret,
  volumes,
} from './setting.js';

const BINDERY = '/apis/bindery.dev/v1alpha1';

async function createUntilTheEnd(resource: string, kind: string, name: string, spec: Json) {
  await scene.api.create(`${BINDERY}/${resource}`, {
    apiVersion: 'bindery.dev/v1alpha1',
    kind,
    metadata: { name },
    spec,
  });
  onTestFinished(async () => void (await scene.api.raw('DELETE', `${BINDERY}/${resource}/${name}`)));
}

test('a policy that selects only a Deployment brings what it needs, first, and takes away only what it created', async () => {
  const member = await joinEast();
  await east.api.create('/api/v1/namespaces', { metadata: { name: scene.namespace } });
  await east.api.create(scene.path('configmaps'), { metadata: { name: 'theirs' }, data: { value: 'old' } });
  await Promise.all(['settings', 'theirs', 'unused', 'added'].map((name) => scene.configMap(name)));
  await Promise.all([
    secret('db'),
    secret('pull'),
    secret('private', { annotations: { 'bindery.dev/follow': 'false' } }),
  ]);
  await scene.api.create(scene.path('serviceaccounts'), {
    metadata: { name: 'runner' },
    imagePullSecrets: [{ name: 'pull' }],
  });
  const references = [
    'configmaps/settings',
    'configmaps/theirs',
    'configmaps/late',
    'configmaps/spare?',
    'secrets/db',
    'secrets/private',
  ];
  await deploy('web', references, { pod: { serviceAccountName: 'runner' } });
  await follow('web', named('web'), 'configmaps,secrets,serviceaccounts');
  const slowSecrets = member.hold(writeTo('secrets'));
  await scene.start();

  await scene.expectCondition('web', {
    type: 'Ready',
    message: expect.stringContaining('web waits for what it refers to'),
  });
  await until(() => slowSecrets.hits.length > 0);
  expect(copiesOf(await scene.works(), 'east', 'web')).toEqual([]);
  slowSecrets.remove();
  const all = ['web', 'settings', 'theirs', 'db', 'runner', 'pull'];
  await scene.expectMailbox('east', all);
  await scene.expectBinding('web', all, ['east']);
  await expectReady('web');
  await expectOn(east, scene.path('configmaps', 'theirs'), { data: { value: '1' } });
  const missing = `The hub has no configmaps ${scene.namespace}/late (for deployments.apps ${scene.namespace}/web).`;
  expect((await expectFound('web', 'False', missing)).status.errors).toBeUndefined();
  await expectEvent('DependencyMissing', missing);

  await scene.configMap('late');
  await expectOn(east, scene.path('configmaps', 'late'));
  await expectFound('web', 'True');
  await editThrough(scene, 'settings');

  const slowMaps = member.hold(writeTo('configmaps'));
  await refer('web', ...references, 'configmaps/added');
  await scene.expectCondition('web', { type: 'Ready', message: expect.stringContaining(`${scene.namespace}/added`) });
  expect(JSON.stringify(copiesOf(await scene.works(), 'east', 'web'))).not.toContain('added');
  slowMaps.remove();
  await rollOut('web', ...references, 'configmaps/added');

  await scene.api.delete(`${POLICIES}/web`);
  await expectGoneFrom(scene.wds, `${POLICIES}/web`);
  for (const path of ['secrets/db', 'secrets/pull', 'serviceaccounts/runner', 'configmaps/settings'])
    await expectGoneFrom(east, scene.path(path));
  await expectOn(east, scene.path('configmaps', 'theirs'));
});

test('each cluster gets only what its own rendering refers to, and a Secret never goes on the word of a cache', async () => {
  await Promise.all(['one', 'two'].map((name) => scene.cluster(name, { tier: name })));
  await Promise.all([
    ...['db-one', 'db-two', 'renamed', 'dropped'].map((name) => secret(name)),
    scene.configMap('sentinel'),
  ]);
  const annotations = { 'control.kubestellar.io/expand-templates': 'true' };
  await deploy('web', ['secrets/db-{{ .tier }}', 'secrets/dropped', 'configmaps/sentinel'], { annotations });
  const proxy = await scene.proxy();
  await scene.start({ wds: proxy.kubeconfig });
  const jsonPatch = [{ op: 'replace', path: '/spec/template/spec/volumes/0/secret/secretName', value: 'renamed' }];
  const objects = [{ resources: ['deployments'] }];
  await createUntilTheEnd('overrides', 'Override', 'rename', {
    rules: [{ clusterSelectors: [{ matchLabels: { tier: 'three' } }], objects, jsonPatch }],
  });
  await scene.cluster('three', { tier: 'three' });
  const history = await recordWorks(scene);
  await follow('web', named('web'), 'configmaps,secrets', { 'bindery.dev/overrides': 'rename' });
  const own = { one: 'db-one', two: 'db-two', three: 'renamed' };
  for (const [cluster, name] of Object.entries(own))
    await scene.expectMailbox(cluster, ['web', name, 'dropped', 'sentinel']);
  await scene.expectBinding('web', ['web', ...Object.values(own), 'dropped', 'sentinel']);
  await expectFound('web', 'True');

  // The cache goes on believing that the Deployment refers to the Secret.
  const late = proxy.pauseWatches(({ path }) => path.endsWith('/deployments'));
  await refer('web', 'secrets/db-{{ .tier }}', 'configmaps/sentinel');
  const asked = () => proxy.requests.filter(({ path, status }) => path.endsWith('/secrets/dropped') && status).length;
  const before = asked();
  await scene.api.patch(scene.path('secrets', 'dropped'), { stringData: { password: 'for the hub alone' } });
  await until(() => asked() > before + 1);
  await editThrough(scene, 'sentinel', 'one');
  late.remove();
  // These members report no health, so the old version stays.
  await expectFound('web', 'True', `secrets ${scene.namespace}/dropped stays for now`);
  const moments = await history();
  expect(JSON.stringify(moments)).not.toContain(Buffer.from('for the hub alone').toString('base64'));
  for (const [cluster, name] of Object.entries(own)) {
    const others = Object.values(own).filter((each) => each !== name);
    expect(moments.flatMap((works) => others.flatMap((other) => copiesOf(works, cluster, other)))).toEqual([]);
  }

  await scene.api.patch(`${CLUSTERS}/one`, { metadata: { labels: { tier: 'two' } } });
  await scene.expectMailbox('one', ['web', 'db-one', 'db-two', 'dropped', 'sentinel']);

  // A limit counts a dependency that leaves only one of its clusters.
  await scene.api.patch(`${POLICIES}/web`, { metadata: { annotations: { 'bindery.dev/max-removals': '2' } } });
  await scene.expectCondition('web', { type: 'RemovalsHeld', message: expect.stringMatching(/^4 removals/) });
  await scene.api.patch(`${CLUSTERS}/two`, { metadata: { labels: { tier: 'one' } } });
  await scene.expectCondition('web', { type: 'RemovalsHeld', message: expect.stringMatching(/^5 removals/) });
});

test("a KindProfile's references follow, from an Envelope too, and a faulty or deleted profile removes nothing", async () => {
  await scene.cluster('pull');
  await Promise.all([scene.configMap('settings'), scene.configMap('sentinel')]);
  await scene.start();
  const dependencies = [{ resource: 'configmaps', names: "[obj.metadata.annotations['settings']]" }];
  await createUntilTheEnd('kindprofiles', 'KindProfile', 'limitranges', { dependencies });
  const metadata = { name: 'limits', namespace: scene.namespace, annotations: { settings: 'settings' } };
  await createUntilTheEnd('envelopes', 'Envelope', 'limits', {
    manifest: { apiVersion: 'v1', kind: 'LimitRange', metadata, spec: { limits: [] } },
  });
  const clause = {
    resources: ['limitranges', 'configmaps'],
    namespaces: [scene.namespace],
    objectNames: ['limits', 'sentinel'],
  };
  await follow('limits', [clause], 'configmaps');
  await scene.expectMailbox('pull', ['limits', 'settings', 'sentinel']);

  await scene.api.patch(`${BINDERY}/kindprofiles/limitranges`, {
    spec: { dependencies: [{ resource: 'configmaps', names: '[' }] },
  });
  await expectFound('limits', 'Unknown', 'KindProfile limitranges is not valid');
  await scene.expectError('limits', /refers to is not known/);
  await editThrough(scene, 'sentinel', 'pull');
  await scene.expectMailbox('pull', ['limits', 'settings', 'sentinel']);

  await scene.api.delete(`${BINDERY}/kindprofiles/limitranges`);
  await expectFound('limits', 'True', 'KindProfile limitranges has gone');
  await editThrough(scene, 'sentinel', 'pull');
  await scene.expectMailbox('pull', ['limits', 'settings', 'sentinel']);

  await createUntilTheEnd('kindprofiles', 'KindProfile', 'limitranges', { dependencies: [] });
  await scene.expectMailbox('pull', ['limits', 'sentinel']);
});

test('a typo in the Envelope of an optional dependency removes nothing', async () => {
  await scene.cluster('pull');
  await scene.start();
  const manifest = { apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: 'extra', namespace: scene.namespace } };
  await createUntilTheEnd('envelopes', 'Envelope', 'extra', { manifest });
  await deploy('web', ['configmaps/extra?']);
  await follow('web', named('web'));
  await scene.expectMailbox('pull', ['web', 'extra']);
  await scene.api.patch(`${BINDERY}/envelopes/extra`, { spec: { manifest: { kind: 'ConfigMpa' } } });
  await scene.expectCondition('web', {
    type: 'Ready',
    message: expect.stringContaining('extra stays, since Envelope extra'),
  });
  await scene.expectMailbox('pull', ['web', 'extra']);
});

test('restart-on-change stamps the Pod template after the new data is there, and a restart of Bindery writes nothing', async () => {
  const member = await joinEast();
  await Promise.all([scene.configMap('settings'), scene.configMap('sentinel', { app: 'sentinel' }), secret('db')]);
  await deploy('web', ['configmaps/settings', 'secrets/db'], {
    annotations: { 'bindery.dev/restart-on-change': 'true' },
  });
  await follow('web', named('web'));
  await scene.policy('sentinel', [scene.clause({ app: 'sentinel' })]);
  const controller = await scene.start();
  const stamp = async () =>
    (await east.api.get(deployments('web'))).spec.template.metadata.annotations['bindery.dev/dependency-digest'];
  await expectReady('web');
  await expectOn(east, deployments('web'), {
    metadata: { generation: 1 },
    spec: { template: { spec: { volumes: volumes('configmaps/settings', 'secrets/db') } } },
  });
  const first = await stamp();
  expect(first.split(',')).toHaveLength(2);

  const slow = member.hold(writeTo('secrets'));
  await scene.api.patch(scene.path('secrets', 'db'), { stringData: { password: 'rotated' } });
  await scene.expectCondition('web', {
    type: 'Ready',
    message: expect.stringContaining('web waits for what it refers to'),
  });
  expect(JSON.stringify(copiesOf(await scene.works(), 'east', 'web'))).toContain(first);
  slow.remove();
  await eventually(async () => expect(await stamp()).not.toBe(first));
  await scene.api.patch(scene.path('configmaps', 'settings'), { metadata: { labels: { only: 'a-label' } } });
  await expectOn(east, scene.path('configmaps', 'settings'), { metadata: { labels: { only: 'a-label' } } });
  await expectReady('web');

  await controller.stop();
  const proxy = await scene.proxy();
  await scene.start({ wds: proxy.kubeconfig });
  await editThrough(scene, 'sentinel');
  await scene.api.patch(`${POLICIES}/web`, { spec: { clusterSelectors: [{}, {}] } });
  await expectReady('web');
  expect(proxy.requests.filter(({ isWrite, path }) => isWrite && path.includes('/manifestworks/web-'))).toEqual([]);
  await expectOn(east, deployments('web'), { metadata: { generation: 2 } });
});
