import { expect, test } from 'vitest';
import { eventually, until, type Json } from '../../support/api.js';
import { expectOn } from '../../support/members.js';
import { CLUSTERS, POLICIES, useScene } from '../../support/scene.js';
import { useCluster } from '../../support/servers.js';
import { reportApplied, WDS_LABEL } from '../../support/works.js';
import {
  AGGREGATED,
  condition,
  CONTROL,
  COPIED,
  COUNT,
  MULTI,
  rolledOut,
  SINGLETON,
  useStatus,
} from './return-support.js';

const hub = useCluster();
const scene = useScene(hub);
const status = useStatus(scene);
const NAME = { name: 'cluster', def: 'inventory.name' };
const only = (name: string) => ({ clusterSelectors: [{ matchLabels: { name } }] });

async function clusters(...names: string[]) {
  for (const name of names) await scene.cluster(name, { name });
}

async function expectMiscounted(policy: string, count: string) {
  const message = expect.stringContaining(`${scene.namespace}/web goes to ${count}`);
  const stored = await scene.expectCondition(policy, { status: 'False', reason: 'SingletonCount', message });
  expect(stored.status.errors).toEqual([message]);
}

/** Waits until the one CombinedStatus has these rows, by collector. */
function expectRows(rows: Record<string, unknown[][]>) {
  const cells = ({ columns }: Json) => columns.map((cell: Json) => cell.string ?? cell.float ?? cell.bool ?? null);
  return eventually(async () => {
    const all = await status.combined();
    const byName = ({ results }: Json) => results.map((result: Json) => [result.name, result.rows?.map(cells) ?? []]);
    expect(all.map((combined) => Object.fromEntries(byName(combined)))).toEqual([rows]);
    return all[0];
  });
}

test("the add-on's WorkStatuses count with or without labels, but not another WDS's", async () => {
  const names = ['foreign', 'labelled', 'bare'];
  for (const name of names) await status.deployment(name);
  await clusters('a');
  await scene.policy('web', [status.clause(SINGLETON)]);
  await scene.start();
  await status.addOn('a', 'foreign', { replicas: 1 }, { [WDS_LABEL]: 'another' });
  await status.addOn(
    'a',
    'labelled',
    { replicas: 2 },
    (await until(async () => (await scene.works())[0])).metadata.labels,
  );
  await status.addOn('a', 'bare', { replicas: 3 });
  await expectOn(hub, status.path('labelled'), { status: { replicas: 2 } });
  await expectOn(hub, status.path('bare'), { status: { replicas: 3 } });
  await status.expectCleared(status.path('foreign'), { [COUNT]: '1' });

  await hub.api.delete(`${POLICIES}/web`);
  for (const name of names) await status.expectCleared(status.path(name));
  expect(await status.workStatuses()).toHaveLength(3);
});

test('singleton status is copied from exactly one cluster, and the policy names any other count', async () => {
  const web = await status.deployment('web');
  await scene.policy('web', [status.clause(SINGLETON)]);
  await scene.start();
  await status.expectCleared(web, { [COUNT]: '0' });
  await expectMiscounted('web', '0 clusters');

  await clusters('a');
  await status.addOn('a', 'web', { replicas: 1 });
  await expectOn(hub, web, { metadata: { labels: { [COUNT]: '1', [COPIED]: 'true' } }, status: { replicas: 1 } });
  expect((await scene.expectCondition('web', { reason: 'Returning' })).status.errors).toBeUndefined();

  await clusters('b');
  await status.addOn('b', 'web', { replicas: 2 });
  await status.expectCleared(web, { [COUNT]: '2' });
  await expectMiscounted('web', '2 clusters');

  await hub.api.delete(`${CLUSTERS}/a`);
  await expectOn(hub, web, { metadata: { labels: { [COUNT]: '1' } }, status: { replicas: 2 } });
});

test('a count of no clusters is reported when the clusters are listed after the objects', async () => {
  await status.deployment('web');
  await scene.policy('web', [status.clause(SINGLETON)]);
  const proxy = await scene.proxy();
  const hold = proxy.hold(({ path }) => path === CLUSTERS);
  const started = scene.start({ wds: proxy.kubeconfig });
  await until(() => proxy.openWatches.some(({ path }) => path.endsWith('/deployments')));
  hold.remove();
  await started;
  await expectMiscounted('web', '0 clusters');
});

test('the count is over all policies that ask, whichever replicas they live on', async () => {
  const web = await status.deployment('web');
  await clusters('a', 'b', 'c');
  const proxies = [await scene.proxy(), await scene.proxy()];
  const { url: redisUrl } = await hub.sandbox.startRedis();
  await Promise.all(proxies.map(({ kubeconfig: wds }, n) => scene.start({ wds, redisUrl, replicaId: `replica-${n}` })));
  const writers = (path: string) =>
    proxies.filter(({ requests }) => requests.some((of) => of.isWrite && of.path === path));
  const ownerOf = (name: string) => writers(`${POLICIES}/${name}/status`).at(-1);
  await scene.policy('silent', [status.clause({})], only('c'));
  await scene.policy('first', [status.clause(SINGLETON)], only('a'));
  await status.addOn('a', 'web', { replicas: 1 });
  await expectOn(hub, web, { metadata: { labels: { [COUNT]: '1' } }, status: { replicas: 1 } });
  await scene.expectSynced('first');
  let tried = 0;
  const second = await until(async () => {
    const name = `policy-${++tried}`;
    await scene.policy(name, [scene.clause()], only('b'));
    await scene.expectSynced(name);
    return ownerOf(name) !== ownerOf('first') && name;
  });

  await hub.api.patch(`${POLICIES}/${second}`, { spec: { downsync: [status.clause(SINGLETON)] } });
  await status.expectCleared(web, { [COUNT]: '2' });
  for (const name of ['first', second]) await expectMiscounted(name, '2 clusters');
  for (const { requests } of proxies) requests.length = 0;
  await hub.api.patch(`${POLICIES}/${second}`, { spec: only('a') });
  await expectOn(hub, web, { metadata: { labels: { [COUNT]: '1' } }, status: { replicas: 1 } });
  for (const name of ['first', second]) await scene.expectCondition(name, { reason: 'Returning' });
  expect(writers(`${web}/status`)).toHaveLength(1);
});

test('a silent cluster counts as not ready in an aggregate', async () => {
  const web = await status.deployment('web');
  await clusters('a', 'b');
  await scene.policy('web', [status.clause(MULTI)]);
  await scene.start();
  for (const cluster of ['a', 'b']) await status.agentApplies(cluster, '"one"');
  await status.addOn('a', 'web', rolledOut(3, 2));
  const partial = await expectOn(hub, web, { status: { conditions: [{ type: 'Available', status: 'Unknown' }] } });
  expect([partial.metadata.labels, Object.keys(partial.status)]).toEqual([{ [AGGREGATED]: 'true' }, ['conditions']]);
  await status.addOn('b', 'web', rolledOut(5));
  await expectOn(hub, web, { status: rolledOut(1) });
  await hub.api.delete(`${CLUSTERS}/b`);
  expect((await expectOn(hub, web, { status: rolledOut(1, 2) })).metadata.labels).toEqual({ [COPIED]: 'true' });
});

test("a CombinedStatus has upstream's name and labels, and a row for a silent cluster", async () => {
  const web = await status.deployment('web');
  await clusters('a', 'b');
  const ready = { name: 'ready', def: 'has(returned.status.replicas) ? returned.status.replicas : -1' };
  const heard = { name: 'heard', def: 'propagation.lastReturnedUpdateTimestamp > timestamp("2020-01-01T00:00:00Z")' };
  await status.collector('rows', { select: [NAME, ready, heard, { name: 'wanted', def: 'obj.spec.replicas' }] });
  const policy = await scene.policy('web', [status.clause({ statusCollectors: ['rows'] })]);
  await scene.start();
  await status.addOn('a', 'web', { replicas: 3 });
  const object = await hub.api.patch(web, { spec: { replicas: 4 } });
  const { metadata } = await expectRows({
    rows: [
      ['a', '3', true, '4'],
      ['b', '-1', false, '4'],
    ],
  });
  expect([metadata.namespace, metadata.name]).toEqual([
    scene.namespace,
    `${object.metadata.uid}.${policy.metadata.uid}`,
  ]);
  expect(metadata.labels).toEqual({
    'status.kubestellar.io/api-group': 'apps',
    'status.kubestellar.io/resource': 'deployments',
    'status.kubestellar.io/namespace': scene.namespace,
    'status.kubestellar.io/name': 'web',
    'status.kubestellar.io/binding-policy': 'web',
  });
  await status.expectCleared(web);
});

test('cluster-scoped objects with long and odd names have CombinedStatuses, which go with them', async () => {
  const roles = '/apis/rbac.authorization.k8s.io/v1/clusterroles';
  const names = ['odd:name', 'odd-name', ':::', '_ü x_', `${'long.'.repeat(40)}a`, `${'long.'.repeat(40)}b`];
  for (const name of names) await hub.api.create(roles, { metadata: { name, labels: { odd: 'yes' } } });
  await clusters('a');
  await status.collector('names', { select: [{ name: 'name', def: 'obj.metadata.name' }] });
  const clause = { resources: ['clusterroles'], objectSelectors: [{ matchLabels: { odd: 'yes' } }] };
  await scene.policy('p'.repeat(100), [{ ...clause, statusCollectors: ['names'] }]);
  const controller = await scene.start();
  const all = await eventually(async () => {
    const found = await hub.api.list(`${CONTROL}/namespaces/kubestellar-report/combinedstatuses`);
    expect(found.map(({ results }) => results[0].rows[0].columns[0].string).sort()).toEqual(names.toSorted());
    return found;
  });
  expect(new Set(all.map(({ metadata }) => metadata.labels['status.kubestellar.io/name'])).size).toBe(names.length);
  await controller.stop();
  for (const name of names.slice(0, -1)) await hub.api.delete(`${roles}/${encodeURIComponent(name)}`);
  await scene.start();
  await expectRows({ names: [[names.at(-1)]] });
});

test('a collector may come late, be edited, be invalid and go, and disturbs no other', async () => {
  await status.deployment('web');
  await clusters('a', 'b');
  await scene.policy('web', [status.clause({ statusCollectors: ['late', 'count'] })]);
  await scene.start();
  await scene.expectCondition('web', { type: 'StatusCollectorsAvailable', reason: 'CollectorMissing' });
  await status.collector('count', { combinedFields: [{ name: 'n', type: 'COUNT' }] });
  const count = [['2']];
  await expectRows({ count });
  await status.collector('late', { select: [NAME] });
  await expectRows({ count, late: [['a'], ['b']] });
  await scene.expectCondition('web', { reason: 'CollectorsFound' });

  const late = `${CONTROL}/statuscollectors/late`;
  await hub.api.patch(late, { spec: { filter: '1 +' } });
  const errors = [expect.stringMatching(/^spec.filter: line 1, column \d/)];
  await expectOn(hub, late, { status: { observedGeneration: 2, errors } });
  await scene.expectCondition('web', { reason: 'CollectorInvalid' });
  await expectRows({ count });

  await hub.api.patch(late, { spec: { filter: 'inventory.name == "a" || returned.status.missing' } });
  const { results } = await expectRows({ count, late: [['a']] });
  expect(results.map(({ name, rowErrors = [] }: Json) => `${name} ${rowErrors.length}`).sort()).toEqual([
    'count 0',
    'late 1',
  ]);
  expect((await expectOn(hub, late, { status: { observedGeneration: 3 } })).status.errors).toBeUndefined();

  await hub.api.delete(late);
  await expectRows({ count });
  await hub.api.delete(`${CONTROL}/statuscollectors/count`);
  await eventually(async () => expect(await status.combined()).toEqual([]));
});

test("no expression sees a Secret's data", async () => {
  const annotations = {
    'kubectl.kubernetes.io/last-applied-configuration': 'hunter2',
    'kapp.k14s.io/original': 'hunter2',
  };
  await hub.api.create(scene.path('secrets'), {
    metadata: { name: 'key', annotations },
    stringData: { key: 'hunter2' },
  });
  await clusters('a');
  await status.collector('all', { select: [{ name: 'obj', def: 'obj' }] });
  await scene.policy('key', [scene.clause({}, { resources: ['secrets'], statusCollectors: ['all'] })]);
  await scene.start();
  const { results } = await until(async () => (await status.combined())[0]);
  expect(results[0].rows[0].columns[0].object).toMatchObject({ kind: 'Secret', type: 'Opaque' });
  expect(JSON.stringify([results, scene.logs])).not.toMatch(/hunter2|aHVudGVyMg/);
});

test('the rollup counts each cluster once, and Ready waits for all of them', async () => {
  await scene.configMap('one');
  const names = ['done', 'slow', 'broken', 'away'];
  await clusters(...names);
  await scene.policy('p', [scene.clause()]);
  await scene.start();
  const applied = async (cluster: string, outcome = 'True') =>
    reportApplied(scene, await until(async () => (await scene.works(cluster))[0]), outcome);
  const available = (holds: string) => {
    const conditions = [condition('ManagedClusterConditionAvailable', holds, { message: 'No lease' })];
    return hub.api.patch(`${CLUSTERS}/away/status`, { status: { conditions } });
  };
  const expectRollup = async (reason: string, ...[upToDate, pending, failing, unreachable]: number[]) => {
    const counts = `${upToDate} up to date, ${pending} pending, ${failing} failing, ${unreachable} unreachable.`;
    const policy = await scene.expectCondition('p', {
      type: 'Ready',
      reason,
      message: expect.stringContaining(counts),
    });
    expect(policy.status.rollup).toEqual({ upToDate, pending, failing, unreachable });
  };
  await Promise.all([applied('done'), applied('away'), applied('broken', 'False'), available('Unknown')]);
  await expectRollup('ApplyFailed', 1, 1, 1, 1);
  await applied('broken');
  await expectRollup('Unreachable', 2, 1, 0, 1);
  await available('True');
  await expectRollup('NotApplied', 3, 1, 0, 0);
  await applied('slow');
  await expectRollup('Applied', 4, 0, 0, 0);
  await hub.api.patch(scene.path('configmaps', 'one'), { data: { value: '2' } });
  await expectRollup('NotApplied', 0, 4, 0, 0);
});
