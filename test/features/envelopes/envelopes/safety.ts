import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { binderyOn, tempDir } from '../../../cli/command.js';
import { eventually, until } from '../../../support/api.js';
import { crdOf, CRDS } from '../../../support/crds.js';
import { addMember, expectGoneFrom, expectOn } from '../../../support/members.js';
import { manifestsOf, NAMESPACES, POLICIES } from '../../../support/scene.js';
import {
  configMap,
  deliver,
  east,
  ENVELOPES,
  hub,
  meta,
  mine,
  ofEnvelopes,
  passSentinel,
  path,
  ready,
  rewrap,
  scene,
  suspend,
  unwrap,
  wrap,
} from './setting.js';

const CRD = `${CRDS}/envelopes.bindery.dev`;
const create = (name: string, value: string) => hub.api.create(scene.path('configmaps'), configMap(name, value));
const uidOn = async (at: string) => (await expectOn(east, at)).metadata.uid;
const waitsFor = (message: RegExp) =>
  scene.expectCondition('web', { type: 'Ready', status: 'False', message: expect.stringMatching(message) });

test('a move removes nothing while the watch of its new form is late, or Envelopes cannot be read', async () => {
  const { proxy } = await deliver();
  await create('a', 'plain');
  const uid = await uidOn(path('a'));
  const holds = (value: string) => expectOn(east, path('a'), { metadata: { uid }, data: { value } });

  const late = proxy.pauseWatches(ofEnvelopes);
  await wrap('a', configMap('a', 'wrapped'));
  const failing = proxy.answer((request) => ofEnvelopes(request) && !request.isWatch, 500);
  await hub.api.delete(path('a'));
  await scene.expectError('web', /Nothing is removed until it can be confirmed/);
  failing.remove();
  await passSentinel();
  await holds('plain');
  late.remove();
  await holds('wrapped');

  const lateToo = proxy.pauseWatches(({ path }) => path.endsWith('/configmaps'));
  await create('a', 'plain again');
  await unwrap('a');
  await wrap('b', configMap('b', '1'));
  await expectOn(east, path('b'));
  await unwrap('b');
  await expectGoneFrom(east, path('b'));
  await holds('wrapped');
  lateToo.remove();
  await holds('plain again');
});

test('a move out between two reads removes nothing, although the cache never saw the Envelope', async () => {
  const { proxy } = await deliver(['configmaps', 'secrets']);
  await create('a', 'plain');
  await hub.api.create(scene.path('secrets'), { metadata: meta('sentinel') });
  const uid = await uidOn(path('a'));
  await expectOn(east, scene.path('secrets', 'sentinel'));
  await ready();

  proxy.pauseWatches(ofEnvelopes);
  const wasMissed = () => proxy.requests.some((request) => request.path === path('a') && request.status === 404);
  const list = proxy.hold((request) => ofEnvelopes(request) && !request.isWatch && wasMissed());
  await wrap('a', configMap('a', 'wrapped'));
  await hub.api.delete(path('a'));
  await until(() => list.hits.length > 0);
  const late = proxy.pauseWatches(({ path }) => path.endsWith('/configmaps'));
  await create('a', 'plain again');
  await unwrap('a');
  list.remove();
  await hub.api.delete(scene.path('secrets', 'sentinel'));
  await expectGoneFrom(east, scene.path('secrets', 'sentinel'));
  late.remove();
  expect((await expectOn(east, path('a'), { data: { value: 'plain again' } })).metadata.uid).toBe(uid);
});

test('a Secret is not sent by the labels of a Namespace that the first Envelope has just outranked', async () => {
  await hub.api.patch(`${NAMESPACES}/${scene.namespace}`, { metadata: { labels: mine() } });
  const { proxy } = await deliver(['secrets'], { namespaceSelectors: [{ matchLabels: mine() }] });
  const secret = (name: string) => hub.api.create(scene.path('secrets'), { metadata: meta(name) });
  await secret('early');
  await expectOn(east, scene.path('secrets', 'early'));
  await ready();

  proxy.pauseWatches(ofEnvelopes);
  await wrap('namespace', { apiVersion: 'v1', kind: 'Namespace', metadata: { name: scene.namespace } });
  await secret('late');
  const reads = () => proxy.requests.filter(({ path }) => path === scene.path('secrets', 'late'));
  const sent = () => east.api.find(scene.path('secrets', 'late'));
  // A confirmation that is refused is tried again, and one takes four rounds at most.
  await until(async () => reads().length > 4 || (await sent()) !== undefined);
  expect(await sent()).toBeUndefined();
});

test('a controller that may not list Envelopes delivers plain objects, and keeps what an Envelope may hold', async () => {
  const { proxy, controller } = await deliver();
  await Promise.all([create('moved', 'plain'), create('outranked', 'plain')]);
  await Promise.all(['wrapped', 'outranked'].map((name) => wrap(name, configMap(name, 'wrapped'))));
  await expectOn(east, path('outranked'), { data: { value: 'wrapped' } });
  const names = ['moved', 'outranked', 'wrapped'];
  const uids = await Promise.all(names.map((name) => uidOn(path(name))));
  await scene.expectBinding('web', names);
  await controller.stop();
  await wrap('moved', configMap('moved', 'wrapped'));
  await hub.api.delete(path('moved'));

  const forbidden = proxy.answer(ofEnvelopes, 403);
  await scene.start({ wds: proxy.kubeconfig });
  await scene.expectError('web', /may not list Envelopes, so it cannot tell whether one holds .*moved.*wrapped/);
  await passSentinel();
  expect((await east.api.get(path('outranked'))).data.value).toBe('wrapped');
  const status = await binderyOn(scene, ['status', '--kubeconfig', proxy.kubeconfig]).ended;
  expect(status.stderr).toContain('You may not list Envelopes');
  forbidden.remove();
  await expectOn(east, path('moved'), { data: { value: 'wrapped' } });
  await ready();
  expect(await Promise.all(names.map((name) => uidOn(path(name))))).toEqual(uids);
});

test("a controller that may not list Envelopes keeps a webhook configuration that moves into the hub's first", async () => {
  const { proxy, controller } = await deliver(['configmaps', 'validatingwebhookconfigurations']);
  const hooks = {
    apiVersion: 'admissionregistration.k8s.io/v1',
    kind: 'ValidatingWebhookConfiguration',
    metadata: { name: scene.namespace, labels: mine() },
  };
  const collection = `/apis/${hooks.apiVersion}/validatingwebhookconfigurations`;
  const at = `${collection}/${scene.namespace}`;
  await hub.api.create(collection, hooks);
  const uid = await uidOn(at);
  await controller.stop();

  const forbidden = proxy.answer(ofEnvelopes, 403);
  await scene.start({ wds: proxy.kubeconfig });
  await passSentinel();
  await wrap('hooks', hooks);
  await hub.api.delete(at);
  await scene.expectError('web', /may not list Envelopes, so it cannot tell whether one holds validatingwebhook/);
  await passSentinel();
  forbidden.remove();
  await ready();
  expect(await uidOn(at)).toBe(uid);
});

test('an object stays when the CRD that gave its plural goes', async () => {
  const group = `${scene.namespace}.example.com`;
  await east.api.create(CRDS, crdOf(group, 'Mouse', 'mice'));
  await deliver(['mice']);
  await wrap('crd', crdOf(group, 'Mouse', 'mice'));
  await wrap('mouse', { apiVersion: `${group}/v1`, kind: 'Mouse', metadata: meta('m') });
  const mouse = `/apis/${group}/v1/namespaces/${scene.namespace}/mice/m`;
  const uid = await uidOn(mouse);
  await unwrap('crd');
  await scene.expectError('web', /Envelope mouse still holds it, now as mouses.* Set its spec.resource/);
  await hub.api.patch(`${ENVELOPES}/mouse`, { spec: { resource: 'mice' } });
  await ready();
  expect(await uidOn(mouse)).toBe(uid);
});

test('a typo in the type of a manifest removes nothing, and a new name does', async () => {
  await deliver();
  await wrap('a', configMap('a', '1'));
  const uid = await uidOn(path('a'));
  await rewrap('a', { kind: 'ConfgMap' });
  await waitsFor(/Envelope a now holds a kind that nothing defines/);
  await rewrap('a', { kind: 'Configmap' });
  await waitsFor(/Envelope a is faulty: .*of kind ConfigMap/);
  await hub.api.patch(`${ENVELOPES}/a`, { spec: { resource: 'configmaps', manifest: { apiVersion: 'cor/v1' } } });
  await waitsFor(/does not serve cor\/v1/);
  await scene.configMap('sentinel', mine());
  await expectOn(east, path('sentinel'));
  await hub.api.delete(path('sentinel'));
  await expectGoneFrom(east, path('sentinel'));
  await rewrap('a', { apiVersion: 'v1', kind: 'ConfigMap' });
  await ready();
  expect(await uidOn(path('a'))).toBe(uid);
  await rewrap('a', { metadata: { name: 'b' } });
  await Promise.all([expectOn(east, path('b')), expectGoneFrom(east, path('a'))]);
});

test('a typo in the type of a wrapped Namespace removes nothing that its labels selected', async () => {
  await wrap('namespace', { apiVersion: 'v1', kind: 'Namespace', metadata: { name: scene.namespace, labels: mine() } });
  await deliver(['configmaps'], { namespaceSelectors: [{ matchLabels: mine() }] });
  await create('a', '1');
  const uid = await uidOn(path('a'));
  await rewrap('namespace', { kind: 'namespace' });
  await waitsFor(/Envelope namespace may be meant for its Namespace/);
  expect(await uidOn(path('a'))).toBe(uid);
  // A custom kind may have the same name, and is no typo.
  await rewrap('namespace', { apiVersion: 'servicebus.example.com/v1', kind: 'Namespace' });
  await expectGoneFrom(east, path('a'));
});

test('what went with the CRD stays, across a restart, until a backup is imported or its policy is deleted', async () => {
  const { proxy, controller } = await deliver();
  await Promise.all(['a', 'b'].map((name) => wrap(name, configMap(name, '1'))));
  await create('b', 'outranked');
  const uids = await Promise.all(['a', 'b'].map((name) => uidOn(path(name))));
  const backup = join(tempDir(), 'backup.json');
  writeFileSync(backup, JSON.stringify(await hub.api.get(`${ENVELOPES}/a`)));
  const { uid } = (await hub.api.get(CRD)).metadata;
  proxy.pauseWatches(({ path }) => path === CRDS, { onlyOpen: true });
  await hub.api.delete(CRD);
  await scene.expectError('web', /CRD envelopes.bindery.dev has just been deleted/);
  await until(async () => ((await hub.api.find(CRD))?.metadata.uid ?? uid) !== uid);
  await controller.stop();

  await scene.start();
  await waitsFor(/stays, since its Envelope was lost with CRD/);
  expect(await binderyOn(scene, ['import', backup]).ended).toMatchObject({ code: 0 });
  await passSentinel();
  expect(await Promise.all(['a', 'b'].map((name) => uidOn(path(name))))).toEqual(uids);
  expect((await east.api.get(path('b'))).data.value).toBe('1');
  await unwrap('a');
  await expectGoneFrom(east, path('a'));
  await hub.api.delete(`${POLICIES}/web`);
  await expectGoneFrom(east, path('b'));
});

test('a Job does not run again when its Envelope is made anew after the loss of the CRD, but does the next time', async () => {
  const spec = { template: { spec: { restartPolicy: 'Never', containers: [{ name: 'once', image: 'once:1' }] } } };
  const job = { apiVersion: 'batch/v1', kind: 'Job', metadata: meta('once'), spec };
  const at = `/apis/batch/v1/namespaces/${scene.namespace}/jobs/once`;
  await deliver(['configmaps', 'jobs']);
  const { creationTimestamp } = (await wrap('once', job)).metadata;
  const uid = await uidOn(at);
  await passSentinel();
  // Times of creation are whole seconds.
  await until(() => Date.now() > Date.parse(creationTimestamp) + 1_000);
  await hub.api.delete(CRD);
  await waitsFor(/its Envelope was lost with CRD/);
  const again = await eventually(() => wrap('once', job));
  const stamp = expect.stringContaining(again.metadata.uid);
  const after = await expectOn(east, at, { metadata: { annotations: { 'bindery.dev/applied': stamp } } });
  expect(after.metadata.uid).toBe(uid);

  await suspend('web', true);
  await unwrap('once');
  await wrap('once', job);
  await suspend('web', false);
  await until(async () => ((await east.api.find(at))?.metadata.uid ?? uid) !== uid);
});

test('while Envelopes are forbidden, no new cluster gets what one outranks, or what its Namespace hid', async () => {
  await hub.api.patch(`${NAMESPACES}/${scene.namespace}`, { metadata: { labels: mine() } });
  const { proxy, controller } = await deliver(['configmaps', 'namespaces']);
  const labels = { ...mine(), hidden: 'true' };
  await wrap('namespace', { apiVersion: 'v1', kind: 'Namespace', metadata: { name: scene.namespace, labels } });
  await wrap('a', configMap('a', 'wrapped'));
  await create('a', 'outranked');
  await hub.api.create(scene.path('secrets'), { metadata: meta('s') });
  const namespaceSelectors = [{ matchLabels: mine(), matchExpressions: [{ key: 'hidden', operator: 'DoesNotExist' }] }];
  await expectOn(east, path('a'), { data: { value: 'wrapped' } });
  await expectOn(east, `${NAMESPACES}/${scene.namespace}`, { metadata: { labels } });
  await controller.stop();

  await scene.policy('secrets', [{ resources: ['secrets'], namespaceSelectors }]);
  await scene.cluster('west');
  await create('plain', '1');
  const forbidden = proxy.answer(ofEnvelopes, 403);
  await scene.start({ wds: proxy.kubeconfig });
  const message = expect.stringMatching(/secrets .*s is held back.* may not list/);
  await scene.expectCondition('secrets', { type: 'Ready', status: 'False', message });
  await scene.expectMailbox('west', ['plain']);
  forbidden.remove();
  await scene.expectMailbox('west', ['a', 'plain', scene.namespace]);
});

test("a policy is not Ready while a suspended one keeps the deleted Envelope's content on the member", async () => {
  await create('a', 'plain');
  await deliver();
  await scene.policy('other', [scene.clause(mine())]);
  await wrap('a', configMap('a', 'wrapped'));
  await eventually(async () => {
    const manifests = (await scene.works('east')).flatMap(manifestsOf);
    expect(manifests.map(({ data }) => data.value)).toEqual(['wrapped', 'wrapped']);
  });
  await suspend('other', true);
  await unwrap('a');
  await waitsFor(/ManifestWork .*other.* has it as it was on the other side of a move/);
  await suspend('other', false);
  await Promise.all([expectOn(east, path('a'), { data: { value: 'plain' } }), ready()]);
});

test('with no CRD and no right to Envelopes, a controller only warns, and installs none', async () => {
  await hub.api.raw('DELETE', CRD);
  await expectGoneFrom(hub, CRD);
  const proxy = await scene.proxy();
  proxy.answer(ofEnvelopes, 403);
  await addMember(scene, 'east', east);
  await scene.policy('web', [scene.clause(mine())]);
  await scene.start({ wds: proxy.kubeconfig });
  await create('a', '1');
  await expectOn(east, path('a'));
  await hub.api.delete(path('a'));
  await expectGoneFrom(east, path('a'));
  await ready();
  await eventually(() => expect(scene.logs.map(({ msg }) => msg).join()).toContain('may not list Envelopes'));
  expect(await hub.api.find(CRD)).toBeUndefined();
});
