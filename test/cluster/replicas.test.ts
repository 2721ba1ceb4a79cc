import { execFile } from 'node:child_process';
import { get as httpGet } from 'node:http';
import { promisify } from 'node:util';
import { pino } from 'pino';
import { beforeAll, expect, onTestFinished, test } from 'vitest';
import type { Controller, ControllerOptions } from '../../cluster/controller.js';
import { serve } from '../../cluster/http/listeners.js';
import { answer, type ActorQuestion } from '../../cluster/inspection/reports.js';
import { inspectionRoutes } from '../../cluster/inspection/routes.js';
import type { RedisServer } from '../../src/tools/sandbox/redis.js';
import { eventually, until, type Json } from '../support/api.js';
import { addMember, expectOn } from '../support/members.js';
import { command } from '../support/redis.js';
import { CLUSTERS, POLICIES, useScene } from '../support/scene.js';
import { useClusters } from '../support/servers.js';
import { TcpProxy } from '../support/tcp-proxy.js';
import { BINDING_LABEL } from '../support/works.js';
import { report } from './console/agent.js';
import { valueOf } from './prometheus.js';

const { hub, member } = useClusters({ hub: {}, member: {} });
const scene = useScene(hub);
const NAMES = Array.from({ length: 12 }, (_, index) => `policy-${index}`);
let redis: RedisServer;

beforeAll(async () => void (redis = await hub.sandbox.startRedis()));

interface Replica {
  controller: Controller;
  url: string;
  get(path: string): Promise<Json>;
}

async function inspectable(controller: Controller, token?: string): Promise<Replica> {
  let url = '';
  const logger = pino({}, { write: (line) => void (url = `http://${JSON.parse(line).address}`) });
  const handler = inspectionRoutes(() => controller.inspector(), token);
  onTestFinished(await serve([{ flag: '', serves: '', address: { host: '127.0.0.1', port: 0 }, handler }], logger));
  return { controller, url, get: async (path) => (await fetch(`${url}/api/v1/${path}`)).json() };
}

async function replica(replicaId: string, options: ControllerOptions = {}) {
  return inspectable(await scene.start({ replicaId, redisUrl: redis.url, ...options }));
}

/** Waits until these ids share every shard and the actors of every policy are at rest. Returns each one's owner. */
function expectOwners(asked: Replica, ids: string[]) {
  return eventually(async () => {
    const { items, unownedShards } = await asked.get('replicas');
    const owners = items.filter(({ shards }: Json) => shards >= Math.floor(256 / ids.length));
    expect([owners.map(({ id }: Json) => id), unownedShards]).toEqual([ids, []]);
    const actors = (await asked.get('actors')).items.filter(({ shard }: Json) => shard !== null);
    expect(actors.map(({ phase }: Json) => phase)).toEqual([...NAMES.map(() => 'synced'), ...NAMES.map(() => 'idle')]);
    return new Map<string, string>(actors.map(({ name, replica: id }: Json) => [name, id]));
  });
}

async function populate() {
  await scene.cluster('east');
  for (const name of NAMES) {
    await scene.configMap(name, { app: name });
    await scene.policy(name, [scene.clause({ app: name })]);
  }
}

async function expectEveryEditDelivered(value: string) {
  for (const name of NAMES) await scene.api.patch(scene.path('configmaps', name), { data: { value } });
  await eventually(async () =>
    expect((await scene.manifests('east')).map(({ data }) => data.value)).toEqual(NAMES.map(() => value)),
  );
}

/** Reports every work as applied, but that of the policy which is to fail. */
async function applyAll(failing?: string) {
  for (const work of await scene.works()) {
    await report(scene, work, work.metadata.labels[BINDING_LABEL] === failing ? 'The quota is used up.' : undefined);
  }
}

/** Waits until the grid has these cells and badges, by policy. Returns the grid. */
function expectRows(asked: Replica, rowOf: (name: string) => string) {
  return eventually(async () => {
    const grid = await asked.get('policies');
    const rows = grid.items.map(({ name, cells, flags }: Json) => [name, [cells, ...flags].join(' ')]);
    expect(rows).toEqual(NAMES.toSorted().map((name) => [name, rowOf(name)]));
    return grid;
  });
}

const explainPath = (name: string) => `explain?type=cm&namespace=${scene.namespace}&name=${name}`;

function actorsCommand(url: string, ...args: string[]) {
  return promisify(execFile)(process.execPath, ['dist/cli/main.js', 'actors', `--inspect-url=${url}`, ...args]);
}

test('joins and leaves write nothing to the hub, and the work goes on', async () => {
  await populate();
  const first = await replica('a');
  for (const name of NAMES) await scene.expectSynced(name);
  await eventually(async () => {
    for (const { metadata, status } of await scene.api.list('/apis/control.kubestellar.io/v1alpha1/bindings')) {
      expect(status?.observedGeneration).toBe(metadata.generation);
    }
  });
  const proxy = await scene.proxy();
  const [second, third] = await Promise.all(['b', 'c'].map((id) => replica(id, { wds: proxy.kubeconfig })));
  expect(new Set((await expectOwners(first, ['a', 'b', 'c'])).values()).size).toBeGreaterThan(1);
  await first.controller.stop();
  await expectOwners(second!, ['b', 'c']);
  // Status is the last thing that an actor writes, so the others have had their turn once this is through.
  await scene.policy('sentinel', []);
  await scene.expectSynced('sentinel');
  expect(proxy.requests.filter(({ isWrite, url, body }) => isWrite && !(url + body).includes('sentinel'))).toEqual([]);
  await third!.controller.stop();
  await expectEveryEditDelivered('2');
});

test('replicas and direct members are added at the same time: every member gets exactly one actor', async () => {
  const members = Array.from({ length: 12 }, (_, index) => `member-${index}`).sort();
  const first = await replica('a');
  const [others] = await Promise.all([
    Promise.all(['b', 'c'].map((id) => replica(id))),
    ...members.map((name) => addMember(scene, name, member)),
  ]);
  await eventually(async () => {
    for (const asked of [first, ...others]) {
      const shares = (await asked.get('replicas')).items.map(({ shards }: Json) => shards);
      expect(shares.sort()).toEqual([85, 85, 86]);
      const { items, partial } = await asked.get('actors?kind=member');
      expect(partial).toBeFalsy();
      expect(items.map(({ name, phase }: Json) => [name, phase])).toEqual(members.map((name) => [name, 'idle']));
      expect(new Set(items.map(({ replica: id }: Json) => id)).size).toBeGreaterThan(1);
    }
  });
  const available = expect.objectContaining({ type: 'ManagedClusterConditionAvailable', status: 'True' });
  for (const name of members) {
    await expectOn(hub, `${CLUSTERS}/${name}`, { status: { conditions: expect.arrayContaining([available]) } });
  }
});

test('every shard has an owner, or the metric and the inspection say which has none', async () => {
  await populate();
  const [first, second] = await Promise.all([replica('a'), replica('b'), scene.cluster('west')]);
  const owners = await expectOwners(first, ['a', 'b']);
  expect(await first.controller.metrics()).toMatch(/^bindery_shards_unowned 0$/m);

  await redis.stop();
  await eventually(async () => expect(await first.controller.metrics()).toMatch(/^bindery_registry_up 0$/m));
  expect(first.controller.readiness()).toEqual({ ready: true, notes: [expect.stringContaining('Cannot use Redis')] });
  await expectEveryEditDelivered('while Redis is away');
  await second.controller.stop();
  await redis.start();

  const orphan = NAMES.find((name) => owners.get(name) === 'b');
  await eventually(async () => {
    const [{ unownedShards }, actor, metrics, detail] = await Promise.all([
      first.get('replicas'),
      first.get(`actors/policy/${orphan}`),
      first.controller.metrics(),
      first.get(`policies/${orphan}`),
    ]);
    expect(detail.unknown).toContain('no replica owns its shard');
    expect(actor).toMatchObject({ phase: 'unowned', partial: true });
    expect(unownedShards).toContain(actor.shard);
    expect(metrics).toMatch(/^bindery_shards_unowned 128$/m);
  });
  await expectOwners(first, ['a']);
  await expectEveryEditDelivered('after');
});

test.each(['cut off from', 'refused by'])(
  'a replica that is %s the hub gives up its shards, and gets a share back',
  async (how) => {
    await populate();
    const proxy = await scene.proxy();
    const [first] = await Promise.all([replica('a'), replica('b', { wds: proxy.kubeconfig })]);
    await expectOwners(first, ['a', 'b']);
    const partition = how === 'refused by' ? proxy.answer(({ path }) => path !== '/version', 403) : proxy.blackhole();
    await expectEveryEditDelivered('2');
    await expectOwners(first, ['a']);
    partition.remove();
    await expectOwners(first, ['a', 'b']);
  },
);

test('any replica answers for all, page by page, and Redis holds no object data', async () => {
  await populate();
  const replicas = await Promise.all([replica('a'), replica('b')]);
  const owners = await expectOwners(replicas[0], ['a', 'b']);
  for (const asked of replicas) {
    const names = [];
    for (let page: Json = { continue: '' }; page.continue !== undefined;) {
      page = await asked.get(`actors?kind=policy&limit=5&continue=${page.continue}`);
      expect(page.items.length).toBeLessThanOrEqual(5);
      names.push(...page.items.map(({ name }: Json) => name));
    }
    expect(names).toEqual(NAMES.toSorted());
    expect(await asked.get('actors/policy/policy-3')).toMatchObject({
      replica: owners.get('policy-3'),
      epoch: expect.any(Number),
      restarts: 0,
      lastError: null,
      state: { objects: [{ resource: 'configmaps', name: 'policy-3' }], destinations: ['east'] },
      recent: expect.arrayContaining([{ time: expect.any(String), text: expect.stringContaining('selects') }]),
    });
    expect(await asked.get('actors/transport/policy-3')).toMatchObject({ state: { mailboxes: [{ cluster: 'east' }] } });
    expect(await asked.get('actors/informer/configmaps?replica=b')).toMatchObject({ replica: 'b', phase: 'watching' });
  }
  for (const key of await command(redis, 'KEYS', '*'))
    expect(key).toMatch(/^bindery:\{[^}]+\}:(replicas|shards|grace)$/);

  const { stdout } = await actorsCommand(replicas[1].url, '--kind=policy');
  expect(stdout).toMatch(/^KIND +NAME +REPLICA +SHARD +EPOCH +PHASE +INBOX +RESTARTS +LAST ERROR\n/);
  expect(stdout).toMatch(new RegExp(`^policy +policy-3 +${owners.get('policy-3')} +\\d+ +\\d+ +synced `, 'm'));
  expect((await actorsCommand(replicas[1].url, 'policy/policy-3')).stdout).toContain('WHAT AND WHY');
  await expect(actorsCommand(replicas[1].url, 'nothing')).rejects.toMatchObject({
    code: 1,
    stderr: 'bindery: There is no policy actor named nothing.\n',
  });
});

test('every replica gives the same grid, policy and explanation, from what the owners know', async () => {
  await populate();
  const proxy = await scene.proxy();
  const replicas = await Promise.all([replica('a'), replica('b', { wds: proxy.kubeconfig })]);
  const owners = await expectOwners(replicas[0], ['a', 'b']);
  const [failing, theirs] = NAMES.filter((name) => owners.get(name) === 'b') as [string, string];
  await applyAll(failing);
  for (const asked of replicas) {
    expect(await expectRows(asked, (name) => (name === failing ? 'f' : 'u'))).toMatchObject({ partial: false });
    expect((await asked.get(`policies/${failing}`)).clusters).toEqual([
      { name: 'east', state: 'failing', message: expect.stringContaining('quota') },
    ]);
    expect((await asked.get(explainPath(failing))).summary).toContain('stops at member for east');
    expect(await asked.get(explainPath(theirs))).toMatchObject({ clusters: [{ stopsAt: null }], unknown: [] });
    const owned = NAMES.filter((name) => owners.get(name) === (asked === replicas[0] ? 'a' : 'b'));
    expect(await valueOf(asked.controller, 'bindery_works')).toBe(owned.length);
    expect(await valueOf(asked.controller, 'bindery_works_cached')).toBeGreaterThanOrEqual(owned.length);
  }

  // The owner hears neither of a new cluster nor of an edit, and its own row stays green.
  proxy.pauseWatches(({ path }) => /managedclusters|bindingpolicies/.test(path));
  await scene.cluster('a-new-one');
  await scene.api.patch(`${POLICIES}/${theirs}`, { spec: { downsync: [scene.clause()] } });
  const grid = await expectRows(replicas[0], (name) => (name === failing ? 'pf' : name === theirs ? '2p' : 'pu'));
  const healthOf = (name: string) =>
    name === failing || name === theirs ? '?p' : owners.get(name) === 'b' ? '?h' : 'ph';
  expect(grid.items.map(({ health }: Json) => health)).toEqual(NAMES.toSorted().map(healthOf));
  expect(grid.clusters).toEqual(['a-new-one', 'east']);
  expect((await replicas[0].get(`policies/${theirs}`)).clusters.map(({ state }: Json) => state)).not.toContain(
    'upToDate',
  );
});

test('the policies of an owner that has not listed its works, or that is of an older version, say so', async () => {
  await populate();
  const first = await replica('a');
  await expectOwners(first, ['a']);
  await applyAll();
  await first.controller.stop();
  const proxy = await scene.proxy();
  const unlisted = proxy.hold(({ path }) => path.endsWith('/manifestworks'));
  const second = await replica('b', { wds: proxy.kubeconfig });
  const { warnings } = await expectRows(second, () => 'p Unknown');
  expect(warnings).toContainEqual(expect.stringContaining('replica b owns it, and has not listed'));
  unlisted.remove();
  await expectRows(second, () => 'u');

  const third = await replica('c');
  const owners = await expectOwners(third, ['b', 'c']);
  // A version without these calls has only the answers about actors.
  const session = second.controller['session']!;
  session.answer = (request) => answer(request as ActorQuestion, 'b', session.running());
  const grid = await expectRows(third, (name) => (owners.get(name) === 'b' ? 'p Unknown' : 'u'));
  expect(grid).toMatchObject({ partial: true, warnings: [expect.stringContaining('does not know this call')] });
});

test('an unreachable replica gives a partial answer that says so', async () => {
  await populate();
  const line = await TcpProxy.start(redis.port);
  onTestFinished(() => line.close());
  const timing = { leaseMs: 600_000, renewMs: 500 };
  const [first] = await Promise.all([
    replica('a'),
    replica('b', { redisUrl: `redis://127.0.0.1:${line.port}`, ...timing }),
  ]);
  const owners = await expectOwners(first, ['a', 'b']);
  await applyAll();
  await expectRows(first, () => 'u');
  line.silence();
  const missing = { partial: true, unreachable: [{ replica: 'b', reason: expect.stringContaining('did not answer') }] };
  const theirs = NAMES.find((name) => owners.get(name) === 'b');
  const [replicas, actors, actor, printed, grid, detail, explanation] = await Promise.all([
    first.get('replicas'),
    first.get('actors?kind=policy'),
    first.get(`actors/policy/${theirs}`),
    actorsCommand(first.url),
    expectRows(first, (name) => (owners.get(name) === 'b' ? 'p Unknown' : 'u')),
    first.get(`policies/${theirs}`),
    first.get(explainPath(theirs!)),
  ]);
  const silent = expect.stringMatching(/replica b .* did not answer/);
  expect(grid).toMatchObject({ partial: true, warnings: [silent] });
  expect(detail).toMatchObject({ unknown: silent, clusters: [{ name: 'east', state: 'pending' }] });
  expect(explanation).toMatchObject({ unknown: [silent], clusters: [{ stopsAt: 'manifestWork' }] });
  expect(explanation.clusters[0].stages.at(-1).state).toBe('unknown');
  expect(replicas).toMatchObject({
    ...missing,
    items: [
      { id: 'a', reachable: true },
      { id: 'b', reachable: false },
    ],
  });
  expect(actors).toMatchObject(missing);
  expect(actors.items).toHaveLength(NAMES.filter((name) => owners.get(name) === 'a').length);
  expect(actor).toMatchObject({ ...missing, replica: 'b', phase: 'unreachable' });
  expect(printed.stderr).toContain('replica b is missing');
  line.refuse();
});

test('inspection is read-only, checks Host or a token, and refuses bad requests by name', async () => {
  const controller = await scene.create();
  const [open, guarded] = [await inspectable(controller), await inspectable(controller, 'sesame')];
  const status = async (path: string, init?: RequestInit, { url } = open) => (await fetch(url + path, init)).status;
  expect(await status('/api/v1/replicas')).toBe(503);
  await controller.start();
  await scene.policy('web', []);
  await until(async () => (await status('/api/v1/actors/policy/web')) === 200);

  expect(await status('/api/v1/actors/policy/absent')).toBe(404);
  expect(await status('/api/v1/actors/policy/%E0')).toBe(400);
  expect(await status('/api/v1/actors?limit=-1')).toBe(400);
  expect(await status('/api/v1/actors?continue=x')).toBe(400);
  expect(await status('/api/v1/replicas', { method: 'DELETE' })).toBe(405);
  expect(await status('/api/v1/replicas', {}, guarded)).toBe(401);
  expect(await status('/api/v1/replicas', { headers: { authorization: 'Bearer sesame' } }, guarded)).toBe(200);
  const foreignHost = await new Promise((resolve) =>
    httpGet(`${open.url}/api/v1/replicas`, { headers: { host: 'example.test' } }, (reply) =>
      resolve(reply.resume().statusCode),
    ),
  );
  expect(foreignHost).toBe(403);

  await scene.api.delete(`${POLICIES}/web`);
  await until(async () => (await status('/api/v1/actors/policy/web')) === 404);
});
