import { beforeAll, describe, expect, test } from 'vitest';
import { eventually, until, type Json } from '../../support/api.js';
import { addMember, expectGoneFrom, expectOn } from '../../support/members.js';
import { CLUSTERS, POLICIES, useScene } from '../../support/scene.js';
import { useClusters } from '../../support/servers.js';
import { workWrites } from '../../support/works.js';
import {
  condition,
  CONTROL,
  COPIED,
  COUNT,
  isStatusWrite,
  pathOf,
  podTemplate,
  rolledOut,
  SINGLETON,
  TIME,
  useStatus,
} from './return-support.js';

const { hub, east } = useClusters({ hub: { controllers: ['garbagecollector'] }, east: {} });
const scene = useScene(hub);
const status = useStatus(scene);
const EVERYTHING = { ...SINGLETON, statusCollectors: ['ready'] };
const APP = { app: 'web' };

// The collector learns of new types only every 30 s, and until then collects nothing of them.
beforeAll(async () => {
  const owner = { apiVersion: 'work.open-cluster-management.io/v1', kind: 'ManifestWork', name: 'gone', uid: 'gone' };
  const orphan = await hub.api.create(`${CONTROL}/namespaces/default/workstatuses`, {
    apiVersion: 'control.kubestellar.io/v1alpha1',
    kind: 'WorkStatus',
    metadata: { name: 'orphan', ownerReferences: [owner] },
  });
  await until(async () => !(await hub.api.find(pathOf('workstatuses', orphan))), 90_000);
});

async function expectReady(web: string, replicas: number) {
  await expectOn(hub, web, { status: { observedGeneration: 1, readyReplicas: replicas } });
  const results = [{ rows: [{ columns: [{ float: String(replicas) }] }] }];
  await eventually(async () => expect(await status.combined()).toMatchObject([{ results }]));
}

/** One Deployment on east, whose status has come back in every way. */
async function returning(options = {}, member: { kubeconfig: string } = east) {
  const web = await status.deployment('web', { labels: APP });
  await status.collector('ready', { select: [{ name: 'ready', def: 'returned.status.readyReplicas' }] });
  await addMember(scene, 'east', member);
  await scene.policy('web', [status.clause(EVERYTHING, APP)]);
  const controller = await scene.start(options);
  await status.report(east, web, rolledOut(1));
  await expectReady(web, 1);
  await scene.expectCondition('web', { type: 'Ready', status: 'True' });
  return { web, controller };
}

test("a WorkStatus has the add-on's form, and only an object whose status is asked for has one", async () => {
  const { web } = await returning();
  const quiet = await status.deployment('quiet', { labels: { app: 'quiet' } });
  const downsync = [status.clause(EVERYTHING, APP), status.clause({}, { app: 'quiet' })];
  await hub.api.patch(`${POLICIES}/web`, { spec: { downsync } });
  await status.report(east, quiet, rolledOut(1));
  const live = await status.report(east, web, rolledOut(1, 2));
  await expectReady(web, 2);

  const [{ metadata: work }] = await scene.works('east');
  const type = { group: 'apps', version: 'v1', resource: 'deployments', kind: 'Deployment' };
  const ownerReferences = [{ kind: 'ManifestWork', name: work.name, uid: work.uid }];
  expect(await status.workStatuses()).toMatchObject([
    {
      metadata: { namespace: 'east', labels: work.labels, ownerReferences },
      spec: { sourceRef: { ...type, namespace: scene.namespace, name: 'web' } },
      status: live.status,
    },
  ]);
  await status.expectCleared(quiet, { app: 'quiet' });
});

test('status objects that are deleted or edited by hand are put back', async () => {
  const { web } = await returning();
  const [[report], [combined]] = [await status.workStatuses(), await status.combined()];
  const [reportPath, combinedPath] = [pathOf('workstatuses', report), pathOf('combinedstatuses', combined)];
  const { labels, annotations } = report.metadata;
  for (const damage of [
    () => hub.api.delete(reportPath),
    () => hub.api.patch(`${reportPath}/status`, { status: { replicas: 9 } }),
    () => hub.api.patch(reportPath, { metadata: { labels: null, annotations: null } }),
    () => hub.api.patch(reportPath, { spec: { sourceRef: { name: 'other' } } }),
    () => hub.api.delete(combinedPath),
    () => hub.api.patch(combinedPath, { metadata: { labels: null, annotations: null }, results: [] }),
    () => hub.api.patch(web, { metadata: { labels: { [COUNT]: '7', [COPIED]: null } } }),
  ]) {
    await damage();
    await expectOn(hub, reportPath, { metadata: { labels, annotations }, spec: report.spec, status: report.status });
    await expectOn(hub, combinedPath, { metadata: { labels: combined.metadata.labels }, results: combined.results });
    await expectOn(hub, web, { metadata: { labels: { [COUNT]: '1', [COPIED]: 'true' } }, status: rolledOut(1) });
  }
});

test('returning status delivers nothing, and a status that flaps is merged', async () => {
  const [proxy, member] = [await scene.proxy(), await scene.proxy(east)];
  const { web } = await returning({ wds: proxy.kubeconfig }, member);
  const [{ metadata }] = await scene.works();
  expect([
    metadata.generation,
    member.requests.filter(({ path, status: code }) => path === web && code !== 404),
  ]).toMatchObject([1, [{ method: 'PATCH', status: 201 }]]);
  for (const requests of [proxy.requests, member.requests]) requests.length = 0;

  let replicas = 1;
  const toHubObject = ({ path }: Json) => path === `${web}/status`;
  const toWorkStatus = ({ path, isWrite }: Json) => isWrite && path.includes('/workstatuses/');
  for (const slow of [toWorkStatus, toHubObject]) {
    const hold = proxy.hold(slow);
    for (let flap = 0; flap < 15; flap += 1) await status.report(east, web, rolledOut(1, ++replicas));
    await until(() => hold.hits.length > 0);
    if (slow === toHubObject) {
      await eventually(async () => expect(await status.workStatuses()).toMatchObject([{ status: { replicas } }]));
    }
    const before = proxy.requests.filter(slow).length;
    hold.remove();
    await expectReady(web, replicas);
    expect(hold.hits).toHaveLength(1);
    expect(proxy.requests.filter(slow).length - before).toBeLessThanOrEqual(3);
  }
  await status.sentinel();
  expect([...workWrites(proxy), ...member.requests.filter(({ isWrite }) => isWrite)]).toEqual([]);
});

test('a restart and a takeover write no status', async () => {
  const { web, controller } = await returning();
  // What was proven of this generation is not forgotten, although the member's own has moved on.
  await east.api.patch(`${web}/scale?fieldManager=autoscaler`, { spec: { replicas: 3 } });
  await eventually(async () => {
    expect((await status.workStatuses())[0].metadata.annotations['bindery.dev/observed']).toMatch(/^2 /);
  });
  await scene.expectCondition('web', { type: 'Healthy', message: expect.stringContaining('not all of its Pods') });
  await controller.stop();
  const proxy = await scene.proxy();
  const options = { wds: proxy.kubeconfig, redisUrl: (await hub.sandbox.startRedis()).url };
  const first = await scene.start({ ...options, replicaId: 'a' });
  await status.sentinel();
  await scene.start({ ...options, replicaId: 'b' });
  await first.stop();
  await status.sentinel();
  expect(proxy.requests.filter((write) => isStatusWrite(write) || write.path === `${POLICIES}/web/status`)).toEqual([]);
  await status.report(east, web, rolledOut(2, 3));
  await expectReady(web, 3);
});

const dropWish = () => hub.api.patch(`${POLICIES}/web`, { spec: { downsync: [status.clause({}, APP)] } });
const CAUSES: [string, (web: string) => Promise<unknown>][] = [
  ['the policy is deleted', () => hub.api.delete(`${POLICIES}/web`)],
  ['the policy stops asking', dropWish],
  [
    'the policy turns to another type',
    () => hub.api.patch(`${POLICIES}/web`, { spec: { downsync: [scene.clause()] } }),
  ],
  ['the object is deleted', (web) => hub.api.delete(web)],
];

describe.each(['running', 'down'])('while Bindery is %s', (state) => {
  test.each(CAUSES)('every trace of status goes when %s', async (cause, remove) => {
    const { web, controller } = await returning();
    if (state === 'down') await controller.stop();
    await remove(web);
    if (state === 'down') await scene.start();
    if (cause !== 'the object is deleted') await status.expectCleared(web, APP);
    await eventually(async () => expect([...(await status.combined()), ...(await status.workStatuses())]).toEqual([]));
    if (remove !== dropWish) return;
    await eventually(async () => {
      const { conditions } = (await scene.expectSynced('web')).status;
      expect(conditions.map(({ type }: Json) => type).sort()).toEqual(['Healthy', 'Ready', 'Synced']);
    });
  });

  test('a member that leaves takes its status with it', async () => {
    const { web, controller } = await returning();
    if (state === 'down') await controller.stop();
    await hub.api.delete(`${CLUSTERS}/east`);
    if (state === 'down') await scene.start();
    await status.expectCleared(web, { ...APP, [COUNT]: '0' });
    await eventually(async () => {
      expect(await status.workStatuses()).toEqual([]);
      expect((await status.combined()).map(({ results }) => results[0].rows ?? [])).toEqual([[]]);
    });
  });
});

test('an object that moves between policies keeps its status and its WorkStatus throughout', async () => {
  const { web } = await returning();
  const { metadata } = await scene.policy('heir', [status.clause(EVERYTHING, { app: 'heir' })]);
  await scene.expectSynced('heir');
  const [objects, reports] = [await status.history(), await status.history(`${CONTROL}/workstatuses`)];
  await hub.api.patch(web, { metadata: { labels: { app: 'heir' } } });
  await eventually(async () => {
    expect(await scene.works()).toMatchObject([{ metadata: { name: expect.stringMatching(/^heir/) } }]);
    expect(await status.combined()).toMatchObject([{ metadata: { name: expect.stringContaining(metadata.uid) } }]);
  });
  await status.report(east, web, rolledOut(1, 2));
  await until(() => [objects, reports].every(({ events }) => events.at(-1)?.object.status?.replicas === 2));
  expect(
    objects.events.filter(({ object }) => !object.status.replicas || object.metadata.labels[COUNT] !== '1'),
  ).toEqual([]);
  expect(reports.events.filter(({ type }) => type === 'DELETED')).toEqual([]);
});

test('the last report stands while a member is unreachable, and Ready says so', async () => {
  const member = await scene.proxy(east);
  const { web } = await returning({}, member);
  const outage = member.refuse();
  await hub.api.patch(web, { spec: { template: podTemplate('two') } });
  await expectOn(hub, `${POLICIES}/web`, { status: { rollup: { upToDate: 0, unreachable: 1 } } });
  await scene.expectCondition('web', { type: 'Ready', status: 'False' });
  await expectReady(web, 1);
  outage.remove();
  await expectOn(east, web, { metadata: { generation: 2 } });
  await status.report(east, web, rolledOut(2));
  await expectOn(hub, web, { status: rolledOut(2) });
});

describe('a Job', () => {
  const jobs = () => `/apis/batch/v1/namespaces/${scene.namespace}/jobs`;
  const RUNNING = { startTime: TIME, active: 1 };
  const conditions = ['SuccessCriteriaMet', 'Complete'].map((type) => condition(type));
  const COMPLETE = { startTime: TIME, completionTime: TIME, succeeded: 1, conditions };
  const create = () => {
    const spec = { template: podTemplate('one', { restartPolicy: 'Never' }) };
    return hub.api.create(jobs(), { metadata: { name: 'job', labels: APP }, spec });
  };
  const finish = (job: string) => status.report(east, job, { ...COMPLETE, active: null });
  const expire = (job: string) => east.api.delete(job, { propagationPolicy: 'Background' });

  async function running(member: { kubeconfig: string } = east) {
    await create();
    await addMember(scene, 'east', member);
    await scene.policy('job', [scene.clause(APP, { resources: ['jobs'], ...SINGLETON })]);
    const controller = await scene.start();
    const job = `${jobs()}/job`;
    await status.report(east, job, RUNNING);
    await expectOn(hub, job, { status: RUNNING });
    return { job, controller };
  }

  test('goes when it is deselected, though the hub will not clear its finished status', async () => {
    const { job } = await running();
    await finish(job);
    await expectOn(hub, job, { status: COMPLETE });
    await hub.api.patch(job, { metadata: { labels: { app: 'other' } } });
    await expectGoneFrom(east, job);
    await eventually(async () => {
      expect((await hub.api.get(job)).metadata.labels).toEqual({ app: 'other' });
      expect([...(await status.workStatuses()), ...(await scene.works())]).toEqual([]);
    });
    expect(scene.logs.filter(({ level }) => level >= 40)).toEqual([]);
  });

  test('that finishes and goes by its TTL in one instant is complete on the hub, also after a restart', async () => {
    const member = await scene.proxy(east);
    const { job, controller } = await running(member);
    const pause = member.pauseWatches();
    await finish(job);
    await expire(job);
    pause.remove();
    await expectOn(hub, job, { status: COMPLETE });
    await controller.stop();
    await scene.start();
    await status.sentinel();
    expect(await hub.api.get(job)).toMatchObject({ metadata: { labels: { [COPIED]: 'true' } }, status: COMPLETE });
    expect([await east.api.find(job), await status.workStatuses()]).toMatchObject([undefined, [{ status: COMPLETE }]]);
  });

  test.each(['is still there', 'has expired'])('made again has none of the status of one that %s', async (earlier) => {
    const { job, controller } = await running();
    const { metadata } = await finish(job);
    await expectOn(hub, job, { status: COMPLETE });
    if (earlier === 'has expired') await expire(job);
    await controller.stop();
    await hub.api.delete(job, { propagationPolicy: 'Background' });
    await create();
    const history = await status.history(jobs());
    await scene.start();
    await eventually(async () => expect((await east.api.get(job)).metadata.uid).not.toBe(metadata.uid));
    await status.report(east, job, RUNNING);
    await until(() => history.events.at(-1)?.object.status.active);
    expect(history.events.filter(({ object }) => object.status.succeeded)).toEqual([]);
  });
});

test('a hub controller that fights over the status is answered ever more rarely, and named', async () => {
  const { web } = await returning();
  for (let round = 0; round < 6; round += 1) {
    await hub.api.patch(`${web}/status`, { status: { replicas: 9 } });
    await expectOn(hub, web, { status: { replicas: 1 } });
  }
  await until(() => scene.logs.some(({ level, msg }) => level === 40 && /keeps writing the status of/.test(msg)));
});

test.each([
  [403, /Grant Bindery/],
  [404, /Install their CRD/],
])('delivery goes on while the status types answer %i, and status follows later', async (code, fix) => {
  const proxy = await scene.proxy();
  const refusal = proxy.answer(({ path }) => /v1alpha1\/.*(statuses|statuscollectors)/.test(path), code);
  const web = await status.deployment('web');
  await addMember(scene, 'east', east);
  await scene.policy('web', [status.clause(SINGLETON)]);
  await scene.start({ wds: proxy.kubeconfig });
  await status.report(east, web, rolledOut(1));
  await scene.expectCondition('web', { type: 'Ready', status: 'True' });
  await scene.expectCondition('web', { reason: 'CannotWatch', message: expect.stringMatching(fix) });
  refusal.remove();
  await expectOn(hub, web, { status: rolledOut(1) });
  await scene.expectCondition('web', { type: 'StatusReturned', status: 'True' });
});

test('a WorkStatus that is refused is told of on its cluster', async () => {
  const proxy = await scene.proxy();
  const { web } = await returning({ wds: proxy.kubeconfig });
  proxy.answer(({ isWrite, path }) => isWrite && path.includes('/workstatuses'), 403);
  await status.report(east, web, rolledOut(1, 2));
  const events = '/api/v1/namespaces/default/events?fieldSelector=reason=StatusNotReturned';
  await eventually(async () =>
    expect(await hub.api.list(events)).toMatchObject([{ involvedObject: { name: 'east' } }]),
  );
});

test('edits and removals are delivered while the hub object may not be written', async () => {
  const proxy = await scene.proxy();
  const { web } = await returning({ wds: proxy.kubeconfig });
  proxy.answer(({ isWrite, path }) => isWrite && path.startsWith(web), 403);
  await status.report(east, web, rolledOut(1, 2));
  await eventually(async () => {
    const message = expect.stringContaining('Grant Bindery patch on it and its status');
    expect(await hub.api.list(scene.path('events'))).toMatchObject([{ reason: 'StatusNotReturned', message }]);
  });
  await hub.api.patch(web, { spec: { template: podTemplate('two') } });
  await expectOn(east, web, { spec: { template: podTemplate('two') } });
  await hub.api.delete(`${POLICIES}/web`);
  await expectGoneFrom(east, web);
  await expectGoneFrom(hub, `${POLICIES}/web`);
});
