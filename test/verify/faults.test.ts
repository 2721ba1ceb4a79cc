import { describe, expect, onTestFinished, test } from 'vitest';
import { reservePort } from '../../src/tools/sandbox/port.js';
import { eventually, until, type Json } from '../support/api.js';
import { CRDS } from '../support/crds.js';
import {
  about,
  editThrough,
  expectAlwaysHeld,
  expectWeb,
  recordManifests,
  stageWeb,
  WEB,
  writeTo,
} from '../support/mailbox-history.js';
import type { Match } from '../support/proxy.js';
import { BINDINGS, CLUSTERS, NAMESPACES, POLICIES, useScene } from '../support/scene.js';
import { useCluster } from '../support/servers.js';
import { expectWatched, watchedFor, watchScopes } from '../support/watches.js';

const scene = useScene(useCluster());
const API_SERVICES = '/apis/apiregistration.k8s.io/v1/apiservices';
const MANY = Array.from({ length: 55 }, (_, index) => `many-${index}`);

async function startProxied() {
  const proxy = await scene.proxy();
  return { proxy, controller: await scene.start({ wds: proxy.kubeconfig }) };
}

async function deliverAndStop(names: string[]) {
  await stageWeb(scene, names);
  const controller = await scene.start();
  await expectWeb(scene, names);
  await controller.stop();
}

async function expectNothingLeft() {
  await eventually(async () =>
    expect([await scene.api.list(POLICIES), await scene.api.list(BINDINGS), await scene.works()].flat()).toEqual([]),
  );
}

describe.each([
  ['managedclusters', 500, 'at start'],
  ['managedclusters', 403, 'later'],
  ['secrets', 403, 'at start'],
  ['secrets', 500, 'later'],
])('when %s answer %i %s', (resource, status, when) => {
  test('nothing is removed, the policy says why, and it recovers alone', async () => {
    await scene.cluster('east');
    await scene.configMap('a', WEB);
    await scene.api.create(scene.path('secrets'), { metadata: { name: 's', labels: WEB } });
    await scene.policy('web', [scene.clause(WEB, { resources: ['configmaps', 'secrets'] })]);
    const { proxy, controller } = await startProxied();
    await expectWeb(scene, ['a', 's']);
    const states = await recordManifests(scene);

    if (when === 'at start') await controller.stop();
    const fault = proxy.answer(about(resource), status);
    if (when === 'at start') await scene.start({ wds: proxy.kubeconfig });
    else proxy.expireWatches(about(resource));
    await scene.expectError('web', new RegExp(`${resource}.*${status}`));
    if (resource === 'secrets') await editThrough(scene, 'a');
    await scene.expectBinding('web', ['a', 's'], ['east']);

    fault.remove();
    await editThrough(scene, 'a');
    await expectWeb(scene, ['a', 's']);
    expectAlwaysHeld(await states(), ['a', 's']);
  });
});

test('what a 410 hid is found by a relist', async () => {
  await stageWeb(scene, ['a', 'b']);
  const { proxy } = await startProxied();
  await expectWeb(scene, ['a', 'b']);
  const states = await recordManifests(scene);
  proxy.pauseWatches(undefined, { onlyOpen: true });
  await scene.api.delete(scene.path('configmaps', 'b'));
  await scene.configMap('c', WEB);
  proxy.expireWatches();
  await expectWeb(scene, ['a', 'c']);
  expectAlwaysHeld(await states(), ['a']);
});

test.each([410, 429, 500])('a %i on watches, reads and writes only delays a change', async (status) => {
  await stageWeb(scene, ['a', 'b']);
  const { proxy } = await startProxied();
  await expectWeb(scene, ['a', 'b']);
  const states = await recordManifests(scene);
  const kinds: Match[] = [
    (request) => request.isWatch && about('configmaps')(request),
    ({ path }) => path === scene.path('configmaps', 'b'),
    writeTo('manifestworks'),
    writeTo('bindings'),
  ];
  const faults = kinds.map((match) => proxy.answer(match, status, { times: 2 }));
  proxy.expireWatches(about('configmaps'));
  await scene.api.delete(scene.path('configmaps', 'b'));
  await scene.configMap('c', WEB);
  await expectWeb(scene, ['a', 'c']);
  await editThrough(scene, 'a');
  await eventually(() => expect(faults.map(({ hits }) => hits.length)).toEqual([2, 2, 2, 2]));
  expectAlwaysHeld(await states(), ['a']);
});

test('a create, an update and a delete whose replies are lost each take effect once', async () => {
  await stageWeb(scene, ['a']);
  const proxy = await scene.proxy();
  await scene.api.raw('POST', NAMESPACES, JSON.stringify({ metadata: { name: 'east' } }));
  const lose = (method: string, resource: string) =>
    proxy.dropReply((request) => request.method === method && about(resource)(request), { times: 1 });
  const losses = ['POST', 'PUT', 'DELETE'].map((method) => lose(method, 'manifestworks'));
  losses.push(lose('POST', 'bindings'), lose('PUT', 'bindings'));
  // The retry must then learn the outcome from its conflict.
  proxy.pauseWatches(about('manifestworks'));
  const states = await recordManifests(scene);
  await scene.start({ wds: proxy.kubeconfig });
  await expectWeb(scene, ['a']);
  await editThrough(scene, 'a');
  expect((await states()).map((manifests) => manifests.length)).toEqual([1, 1]);
  await scene.api.delete(`${POLICIES}/web`);
  await expectNothingLeft();
  expect(losses.map(({ hits }) => hits.length)).toEqual([1, 1, 1, 1, 1]);
});

test('when the server returns each watch is open again, and none twice', async () => {
  await stageWeb(scene, ['a']);
  const { proxy } = await startProxied();
  await expectWeb(scene, ['a']);
  await expectWatched(watchedFor('configmaps'), proxy);
  const before = watchScopes(proxy);
  const outage = proxy.answer(() => true, 503);
  proxy.dropConnections();
  await until(() => outage.hits.filter(about('configmaps')).length >= 2);
  outage.remove();
  await editThrough(scene, 'a');
  await eventually(() => expect(watchScopes(proxy)).toEqual(before));
  expect([...new Set(before)]).toEqual(before);
});

test('a change made while the connections were silent arrives once they break', async () => {
  await stageWeb(scene, ['a', 'b']);
  const { proxy } = await startProxied();
  await expectWeb(scene, ['a', 'b']);
  const silence = proxy.blackhole();
  await scene.api.delete(scene.path('configmaps', 'b'));
  silence.remove();
  await expectWeb(scene, ['a']);
});

test('a change of selector, object label or cluster label takes the old entries and works away', async () => {
  await stageWeb(scene, ['a', 'b', 'c']);
  await scene.start();
  await expectWeb(scene, ['a', 'b', 'c']);
  await scene.api.patch(scene.path('configmaps', 'c'), { metadata: { labels: null } });
  await expectWeb(scene, ['a', 'b']);
  const clusterSelectors = [{ matchExpressions: [{ key: 'retired', operator: 'DoesNotExist' }] }];
  const downsync = [scene.clause(WEB, { objectNames: ['a'] })];
  await scene.api.patch(`${POLICIES}/web`, { spec: { clusterSelectors, downsync } });
  await expectWeb(scene, ['a']);
  await scene.api.patch(`${CLUSTERS}/east`, { metadata: { labels: { retired: 'yes' } } });
  await scene.expectBinding('web', ['a'], []);
  await eventually(async () => expect(await scene.works()).toEqual([]));
});

test.each(['deleted', 'force-removed'])('a policy %s while Bindery is down is cleaned up at start', async (how) => {
  await deliverAndStop(['a']);
  await scene.api.delete(`${POLICIES}/web`);
  if (how === 'force-removed') await scene.api.patch(`${POLICIES}/web`, { metadata: { finalizers: null } });
  await scene.start();
  await expectNothingLeft();
});

test('holdRemovals holds removals, lets edits through, and ends with the flag', async () => {
  await stageWeb(scene, ['a', 'b']);
  const holding = await scene.start({ holdRemovals: true });
  await expectWeb(scene, ['a', 'b']);
  await scene.api.delete(scene.path('configmaps', 'b'));
  await scene.expectCondition('web', { type: 'RemovalsHeld', status: 'True', reason: 'Flag' });
  await editThrough(scene, 'a');
  await scene.expectMailbox('east', ['a', 'b']);
  await scene.expectBinding('web', ['a', 'b']);
  await holding.stop();
  await scene.start();
  await expectWeb(scene, ['a']);
  await scene.expectCondition('web', { type: 'RemovalsHeld', status: 'False' });
});

test('a mass deletion that Bindery watches is not held', async () => {
  await stageWeb(scene, MANY);
  await scene.start();
  await expectWeb(scene, MANY);
  await scene.api.delete(scene.path('configmaps'));
  await expectWeb(scene, []);
});

test('a mass removal is held even if its type is listed late and the Binding is gone', async () => {
  await deliverAndStop(MANY);
  await scene.api.patch(`${BINDINGS}/web`, { metadata: { finalizers: null } });
  await scene.api.delete(`${BINDINGS}/web`);
  await scene.api.delete(scene.path('configmaps'));
  const proxy = await scene.proxy();
  const fault = proxy.answer(about('configmaps'), 500);
  await scene.start({ wds: proxy.kubeconfig });
  await scene.expectError('web', /configmaps/);
  fault.remove();
  await scene.expectCondition('web', { type: 'RemovalsHeld', status: 'True', reason: 'MassRemoval' });
  await scene.expectMailbox('east', MANY);
});

test('a mass removal is held if a write finds the policy gone before a list does', async () => {
  await stageWeb(scene, MANY);
  const { proxy, controller } = await startProxied();
  await expectWeb(scene, MANY);
  proxy.pauseWatches(about('bindingpolicies'));
  await scene.api.patch(`${POLICIES}/web`, { metadata: { finalizers: null } });
  await scene.api.delete(`${POLICIES}/web`);
  await scene.configMap('changes-the-status', WEB);
  await until(() => controller.readiness().notes.join().includes('Removals are held'));
  await scene.expectMailbox('east', [...MANY, 'changes-the-status']);
});

test('without a CRD that it may not install, it waits unready and says which', async () => {
  const name = 'bindings.control.kubestellar.io';
  await scene.api.delete(`${CRDS}/${name}`);
  await until(async () => !(await scene.api.find(`${CRDS}/${name}`)));
  const proxy = await scene.proxy();
  const refusal = proxy.answer(writeTo('customresourcedefinitions'), 403);
  const controller = await scene.create({ wds: proxy.kubeconfig });
  const started = controller.start();
  await eventually(() =>
    expect(controller.readiness()).toEqual({ ready: false, notes: [expect.stringContaining(name)] }),
  );
  refusal.remove();
  await started;
  await stageWeb(scene, ['a']);
  await expectWeb(scene, ['a']);
});

describe('a type of its own', () => {
  /** Delivers ConfigMap `a` and these Widgets of the group. */
  async function stageWidgets(group: string, names: string[]) {
    const schema = { openAPIV3Schema: { type: 'object' } };
    await scene.api.create(CRDS, {
      metadata: { name: `widgets.${group}` },
      spec: {
        group,
        scope: 'Cluster',
        names: { plural: 'widgets', kind: 'Widget' },
        versions: [{ name: 'v1', served: true, storage: true, schema }],
      },
    });
    onTestFinished(async () => void (await scene.api.raw('DELETE', `${CRDS}/widgets.${group}`)));
    const widgets = `/apis/${group}/v1/widgets`;
    await eventually(() => scene.api.list(widgets));
    const type = { apiVersion: `${group}/v1`, kind: 'Widget' };
    await Promise.all(names.map((name) => scene.api.create(widgets, { ...type, metadata: { name } })));
    await scene.cluster('east');
    await scene.configMap('a', WEB);
    await scene.policy('web', [scene.clause(WEB), { apiGroup: group, resources: ['widgets'] }]);
    const started = await startProxied();
    await expectWeb(scene, ['a', ...names]);
    return started;
  }

  test('a dead conversion webhook fails only that type', async () => {
    await stageWidgets('converted.test', ['w']);
    const states = await recordManifests(scene);
    const closed = await reservePort();
    onTestFinished(() => closed.release());
    const crd = await scene.api.get(`${CRDS}/widgets.converted.test`);
    const webhook = { conversionReviewVersions: ['v1'], clientConfig: { url: `https://127.0.0.1:${closed.number}/` } };
    const versions = [...crd.spec.versions, { ...crd.spec.versions[0], name: 'v2', storage: false }];
    const patch = (spec: Json) => scene.api.patch(`${CRDS}/widgets.converted.test`, { spec });
    await patch({ versions, conversion: { strategy: 'Webhook', webhook } });
    await scene.expectError('web', /widgets\.converted\.test/);
    await scene.configMap('b', WEB);
    await scene.expectMailbox('east', ['a', 'b', 'w']);
    await scene.expectBinding('web', ['a', 'b', 'w']);
    expectAlwaysHeld(await states(), ['a', 'w']);
    await patch({ conversion: { strategy: 'None', webhook: null } });
  });

  test('a dead aggregated API fails only its group, also across a restart', async () => {
    const { controller } = await stageWidgets('aggregated.test', ['w']);
    const states = await recordManifests(scene);
    const service = { namespace: scene.namespace, name: 'absent' };
    await scene.api.create(API_SERVICES, {
      metadata: { name: 'v2.aggregated.test' },
      spec: { group: 'aggregated.test', version: 'v2', service, groupPriorityMinimum: 100, versionPriority: 100 },
    });
    onTestFinished(async () => void (await scene.api.delete(`${API_SERVICES}/v2.aggregated.test`)));
    await scene.expectError('web', /aggregated\.test/);
    await editThrough(scene, 'a');
    await controller.stop();
    await scene.start();
    await scene.configMap('b', WEB);
    await scene.expectMailbox('east', ['a', 'b', 'w']);
    await scene.expectBinding('web', ['a', 'b', 'w']);
    expectAlwaysHeld(await states(), ['a', 'w']);
  });

  test('a mass removal is held when a relist finds its CRD gone', async () => {
    const { proxy, controller } = await stageWidgets('vanished.test', MANY);
    proxy.pauseWatches(undefined, { onlyOpen: true });
    const discovery = proxy.hold(({ path }) => path === '/apis');
    await scene.api.delete(`${CRDS}/widgets.vanished.test`);
    await until(async () => !(await scene.api.find(`${CRDS}/widgets.vanished.test`)));
    proxy.expireWatches();
    await scene.expectError('web', /widgets/);
    discovery.remove();
    await until(() => controller.readiness().notes.join().includes('Removals are held'));
    await editThrough(scene, 'a');
    await scene.expectMailbox('east', ['a', ...MANY]);
  });
});
