import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { describe, expect, test } from 'vitest';
import { findBinary } from '../../../src/tools/sandbox/binaries.js';
import { eventually, until, type Json } from '../../support/api.js';
import { CRDS } from '../../support/crds.js';
import { BINDINGS, CLUSTERS, entriesOf, NAMESPACES, POLICIES, WORKS } from '../../support/scene.js';
import { expectWatched, watchedFor } from '../../support/watches.js';
import { BINDING, deliver, entry, expectDelivered, gone, POLICY, relabel, scene, WEB } from './resolve-support.js';

describe.each(['running', 'down'])('while Bindery is %s', (mode) => {
  async function begin() {
    let controller = await deliver();
    return async (change: () => Promise<unknown>) => {
      if (mode === 'down') await controller.stop();
      await change();
      if (mode === 'down') controller = await scene.start();
    };
  }

  test('the Binding follows objects, clusters, namespaces and the policy', async () => {
    const make = await begin();
    let edited: Json;
    await make(async () => {
      await scene.configMap('c', WEB);
      await relabel(scene.path('configmaps', 'b'), 'web');
      await relabel(`${CLUSTERS}/west`, 'web');
      edited = await scene.api.patch(scene.path('configmaps', 'a'), { data: { value: '2' } });
    });
    await eventually(async () => {
      const binding = await scene.expectBinding('p', ['a', 'b', 'c'], ['east', 'west']);
      expect(entriesOf(binding)[0].resourceVersion).toBe(edited.metadata.resourceVersion);
    });

    await make(async () => {
      await scene.api.delete(scene.path('configmaps', 'c'));
      await relabel(scene.path('configmaps', 'b'), 'db');
      await relabel(`${CLUSTERS}/west`, 'db');
    });
    await scene.expectBinding('p', ['a'], ['east']);
    await scene.expectMailbox('west', []);

    await make(() =>
      scene.api.patch(POLICY, {
        spec: { downsync: [scene.clause({}, { namespaceSelectors: [{ matchLabels: WEB }] })] },
      }),
    );
    await expectDelivered([]);
    await make(() => relabel(`${NAMESPACES}/${scene.namespace}`, 'web'));
    await expectDelivered(['a', 'b']);
    await make(() => relabel(`${NAMESPACES}/${scene.namespace}`, 'db'));
    await expectDelivered([]);
  });

  test('a policy is re-created under the same name, and then deleted', async () => {
    const make = await begin();
    let policy: Json;
    await make(async () => {
      await scene.api.delete(POLICY);
      if (mode === 'down') await scene.api.patch(POLICY, { metadata: { finalizers: null } });
      await gone(POLICY);
      policy = await scene.policy('p', [scene.clause({}, { objectNames: ['b'] })]);
    });
    expect((await expectDelivered(['b'])).metadata.ownerReferences).toMatchObject([{ uid: policy.metadata.uid }]);
    await scene.expectSynced('p');

    await make(() => scene.api.delete(POLICY));
    await gone(POLICY);
    expect([...(await scene.api.list(BINDINGS)), ...(await scene.works())]).toEqual([]);
  });

  test('a Binding that is edited or deleted by hand is restored, and no work is touched', async () => {
    const make = await begin();
    const works = await scene.works();
    const { spec, metadata } = await scene.api.get(BINDING);
    const restored = (uid: unknown) =>
      eventually(async () => {
        const binding = await scene.api.get(BINDING);
        expect(binding.spec).toEqual(spec);
        expect(binding.metadata).toMatchObject({ uid, ownerReferences: metadata.ownerReferences });
        expect(binding.status.observedGeneration).toBe(binding.metadata.generation);
      });
    for (const namespaceScope of [[entry('b')], [{ ...entry('a'), resourceVersion: '99999999' }]]) {
      const edit = { workload: { namespaceScope }, destinations: [{ clusterId: 'west' }] };
      await make(() => scene.api.patch(BINDING, { metadata: { ownerReferences: null }, spec: edit }));
      await restored(metadata.uid);
    }
    await make(() => scene.api.delete(BINDING));
    await restored(expect.not.stringContaining(metadata.uid));
    expect(await scene.works()).toEqual(works);
  });

  test('a CRD is added, changes its preferred version, and is removed', async () => {
    const make = await begin();
    const group = `${mode}.example.com`;
    const version = (name: string, storage: boolean) => ({
      name,
      storage,
      served: true,
      schema: { openAPIV3Schema: { type: 'object' } },
    });
    await scene.api.patch(POLICY, {
      spec: { downsync: [scene.clause(WEB), { apiGroup: group, resources: ['widgets'] }] },
    });
    await scene.expectError('p', /no API serves resource "widgets"/);

    await make(async () => {
      const spec = {
        group,
        scope: 'Cluster',
        names: { plural: 'widgets', kind: 'Widget' },
        versions: [version('v1', true)],
      };
      await scene.api.create(CRDS, { metadata: { name: `widgets.${group}` }, spec });
      const widget = { apiVersion: `${group}/v1`, kind: 'Widget', metadata: { name: 'w' } };
      await eventually(() => scene.api.create(`/apis/${group}/v1/widgets`, widget));
    });
    await expectDelivered(['a', 'w']);
    await scene.expectSynced('p');

    const history = await scene.api.watch(BINDINGS);
    await make(() =>
      scene.api.patch(`${CRDS}/widgets.${group}`, { spec: { versions: [version('v1', true), version('v2', false)] } }),
    );
    await eventually(async () => {
      expect(entriesOf(history.events.at(-1)!.object)[0]).toMatchObject({ name: 'w', version: 'v2' });
      expect((await scene.manifests('east')).map(({ apiVersion }) => apiVersion).sort()).toEqual([`${group}/v2`, 'v1']);
    });
    expect(history.events.filter(({ object }) => entriesOf(object).length !== 2)).toEqual([]);
    history.stop();

    await make(() => scene.api.delete(`${CRDS}/widgets.${group}`).then(() => gone(`${CRDS}/widgets.${group}`)));
    await expectDelivered(['a']);
    await scene.expectError('p', /no API serves resource "widgets"/);
  });
});

test('kubectl can wait for a policy and list it, and its finalizer outlasts its Binding', async () => {
  await deliver();
  const kubectl = (...args: string[]) =>
    promisify(execFile)(findBinary('kubectl')!, [
      `--kubeconfig=${scene.wds.kubeconfig}`,
      `--cache-dir=${scene.wds.sandbox.dir}/kubectl`,
      ...args,
    ]);
  const { metadata } = await scene.api.patch(POLICY, { spec: { downsync: [scene.clause()] } });
  await kubectl('wait', '--for=condition=Synced', 'bp/p');
  const binding = await scene.api.get(BINDING);
  expect(entriesOf(binding)).toHaveLength(2);
  expect((await kubectl('get', 'bp')).stdout).toMatch(
    /NAME +SYNCED +READY +OBJECTS +CLUSTERS +AGE +UP-TO-DATE +HEALTHY\np +True +False +2 +1 /,
  );
  expect(metadata.finalizers).toEqual(['bindingpolicy.kubestellar.io/kscontroller']);
  expect(binding.metadata).toMatchObject({
    finalizers: ['transport.kubestellar.io/object-cleanup'],
    ownerReferences: [{ kind: 'BindingPolicy', name: 'p', uid: metadata.uid, controller: true }],
  });

  const histories = await Promise.all([WORKS, BINDINGS, POLICIES].map((path) => scene.api.watch(path)));
  await scene.api.delete(POLICY);
  const deletions = await Promise.all(
    histories.map((history) => until(() => history.events.find(({ type }) => type === 'DELETED'))),
  );
  const revisions = deletions.map(({ object }) => Number(object.metadata.resourceVersion));
  expect(revisions).toEqual(revisions.toSorted((a, b) => a - b));
  for (const history of histories) history.stop();
});

test('names of any legal length and spelling are delivered', async () => {
  const roles = ['a::b', 'a:b', 'a.b', 'A', 'a b?#', 'x'.repeat(253)];
  const path = `/apis/rbac.authorization.k8s.io/v1/namespaces/${scene.namespace}/roles`;
  await Promise.all([scene.cluster('east'), ...roles.map((name) => scene.api.create(path, { metadata: { name } }))]);
  const policies = ['p'.repeat(64), 'p'.repeat(253), `${'p'.repeat(252)}q`];
  for (const name of policies) await scene.policy(name, [{ resources: ['roles'], namespaces: [scene.namespace] }]);
  await scene.start();
  for (const name of policies) await scene.expectSynced(name);
  await scene.expectMailbox('east', [...roles, ...roles, ...roles]);

  for (const name of roles.slice(1)) await scene.api.delete(`${path}/${encodeURIComponent(name)}`);
  for (const name of policies) await scene.expectBinding(name, ['a::b']);
});

test("a wildcard leaves the hub's own objects, and a Deployment's ReplicaSet", async () => {
  const apps = `/apis/apps/v1/namespaces/${scene.namespace}`;
  const template = { metadata: { labels: WEB }, spec: { containers: [{ name: 'web', image: 'web' }] } };
  const spec = { selector: { matchLabels: WEB }, template };
  const { uid } = (await scene.api.create(`${apps}/deployments`, { metadata: { name: 'web' }, spec })).metadata;
  const ownerReferences = [{ apiVersion: 'apps/v1', kind: 'Deployment', name: 'web', uid, controller: true }];
  const annotations = { 'kubernetes.io/service-account.name': 'default' };
  await Promise.all([
    scene.api.create(`${apps}/replicasets`, { metadata: { name: 'web-1', ownerReferences }, spec }),
    scene.api.create(scene.path('serviceaccounts'), { metadata: { name: 'default' } }),
    scene.api.create(scene.path('secrets'), {
      metadata: { name: 'token', annotations },
      type: 'kubernetes.io/service-account-token',
    }),
    scene.configMap('kube-root-ca.crt'),
    scene.cluster('east'),
  ]);
  await scene.policy('p', [
    { resources: ['*'], namespaces: [scene.namespace, 'default', 'kube-system', 'kube-public'] },
  ]);
  await scene.start();
  await scene.expectSynced('p');
  await expectDelivered(['web']);
});

test('a change of status alone reaches the Binding later, merged', async () => {
  await scene.policy('p', [{ resources: ['resourcequotas'], namespaces: [scene.namespace] }]);
  await scene.start();
  await scene.expectSynced('p');
  let quota = await scene.api.create(scene.path('resourcequotas'), { metadata: { name: 'q' } });
  const { generation } = (await scene.expectBinding('p', ['q'])).metadata;
  for (let pods = 1; pods <= 10; pods++) {
    quota = await scene.api.patch(`${scene.path('resourcequotas', 'q')}/status`, { status: { used: { pods } } });
  }
  const binding = await eventually(async () => {
    const found = await scene.api.get(BINDING);
    expect(entriesOf(found)[0].resourceVersion).toBe(quota.metadata.resourceVersion);
    return found;
  });
  expect(binding.metadata.generation - generation).toBeLessThan(5);
});

test.each<[string, Json, RegExp]>([
  [
    'an invalid selector',
    { objectSelectors: [{ matchExpressions: [{ operator: 'Exists' }] }] },
    /downsync\[0\].objectSelectors\[0\] is invalid/,
  ],
  ['a misspelt resource', { resources: ['configmap'] }, /Did you mean "configmaps"/],
])(
  '%s is named; what was delivered stays, also over a restart, and the rest is delivered',
  async (_fault, slip, message) => {
    const controller = await deliver();
    const secrets = scene.clause({}, { resources: ['secrets'] });
    await scene.api.patch(POLICY, { spec: { downsync: [scene.clause(WEB, slip), secrets] } });
    await scene.expectError('p', message);
    await controller.stop();
    await scene.api.create(scene.path('secrets'), { metadata: { name: 's' } });
    await scene.start();
    await expectDelivered(['a', 's']);

    await scene.api.delete(scene.path('configmaps', 'a'));
    await expectDelivered(['s']);
    await scene.api.patch(POLICY, { spec: { downsync: [secrets] } });
    expect((await scene.expectSynced('p')).status.errors).toBeUndefined();
  },
);

test('a Binding too large to store is named, stops no delivery, and is written once it fits', async () => {
  await deliver();
  const more = Array.from({ length: 19 }, (_, index) => `m${index}`);
  await Promise.all(more.map((name) => scene.configMap(name)));
  await scene.api.patch(POLICY, { spec: { downsync: [scene.clause({}, { statusCollectors: ['c'.repeat(90_000)] })] } });
  await scene.expectError('p', /Binding p is too large/);
  await scene.expectMailbox('east', ['a', 'b', ...more]);
  await scene.expectBinding('p', ['a']);

  await scene.api.patch(POLICY, { spec: { downsync: [scene.clause()] } });
  await scene.expectSynced('p');
  await scene.expectBinding('p', ['a', 'b', ...more]);
});

test('only types that a policy can select, within --api-groups, are watched', async () => {
  const proxy = await scene.proxy();
  await deliver({ wds: proxy.kubeconfig, apiGroups: [''] });
  await expectWatched(watchedFor('configmaps'), proxy);
  await scene.api.patch(POLICY, { spec: { downsync: [scene.clause({}, { resources: ['secrets', 'deployments'] })] } });
  await scene.expectError('p', /"deployments".*--api-groups/);
  await expectWatched(watchedFor('secrets'), proxy);
  await expectDelivered([]);
  expect(proxy.requests.filter(({ path }) => path.startsWith('/apis/apps/'))).toEqual([]);
});

test('a hand-written Binding is served, and is no orphan', async () => {
  await scene.configMap('a');
  const spec = { workload: { namespaceScope: [entry('a'), entry('b')] }, destinations: [{ clusterId: 'east' }] };
  const { uid } = (await scene.binding('p', spec)).metadata;
  const owner = { apiVersion: 'control.kubestellar.io/v1alpha1', kind: 'BindingPolicy', name: 'orphan', uid: 'gone' };
  await scene.binding('orphan', {}, { ownerReferences: [owner] });
  await scene.start();
  await gone(`${BINDINGS}/orphan`);
  await scene.expectMailbox('east', ['a']);
  await eventually(async () => expect((await scene.api.get(BINDING)).status.errors[0]).toContain('/b, which the hub'));

  await scene.configMap('b');
  await scene.expectMailbox('east', ['a', 'b']);
  await until(async () => (await scene.api.get(BINDING)).status.errors === undefined);
  expect(await scene.api.get(BINDING)).toMatchObject({ metadata: { uid }, spec });
  await scene.api.delete(BINDING);
  await gone(BINDING);
  expect(await scene.works()).toEqual([]);
});

test('a binding and a transport controller work together, and never cross old objects with new clusters', async () => {
  await scene.start({ controllers: ['transport'] });
  await deliver({ controllers: ['binding'] });
  const works = await scene.works();
  const { uid } = (await scene.api.get(BINDING)).metadata;
  await scene.api.delete(BINDING);
  await eventually(async () => {
    const { metadata, status } = await scene.api.get(BINDING);
    expect(metadata.uid).not.toBe(uid);
    expect(status.observedGeneration).toBe(metadata.generation);
  });
  expect(await scene.works()).toEqual(works);

  const history = await scene.api.watch(BINDINGS);
  const clusterSelectors = [{ matchExpressions: [{ key: 'app', operator: 'DoesNotExist' }] }];
  await scene.api.patch(POLICY, { spec: { clusterSelectors, downsync: [scene.clause({}, { objectNames: ['b'] })] } });
  await scene.expectMailbox('west', ['b']);
  await scene.expectMailbox('east', []);
  const pairs = history.events.flatMap(({ object }) =>
    entriesOf(object).flatMap(({ name }) =>
      (object.spec.destinations ?? []).map(({ clusterId }: Json) => `${name} to ${clusterId}`),
    ),
  );
  expect([...new Set(pairs)]).toEqual(['a to east', 'b to west']);
  history.stop();

  await scene.api.delete(POLICY);
  await gone(POLICY);
  expect([...(await scene.api.list(BINDINGS)), ...(await scene.works())]).toEqual([]);
});
