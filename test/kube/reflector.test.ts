import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { KubeClient } from '../../src/kube/client.js';
import { Reflector, type ReflectorOptions, type ReflectorSink } from '../../src/kube/reflector.js';
import { eventually, until } from '../support/api.js';
import { FaultProxy, type Match } from '../support/proxy.js';
import { useCluster } from '../support/servers.js';

const TYPE = { group: '', version: 'v1', resource: 'configmaps', kind: 'ConfigMap', namespaced: true };
const isWatch: Match = (request) => request.isWatch;
const isProbe: Match = ({ path }) => path.includes('bindery-system');

const hub = useCluster({ exclusive: true });
let proxy: FaultProxy;
let client: KubeClient;
let namespace: string;
let tests = 0;
beforeEach(async () => {
  proxy = await FaultProxy.start(hub.server);
  client = await KubeClient.connect({ path: proxy.kubeconfig });
  namespace = `test-${tests++}`;
  await hub.api.create('/api/v1/namespaces', { metadata: { name: namespace } });
});
afterEach(async () => {
  client.close();
  await proxy.close();
});

const collection = () => `/api/v1/namespaces/${namespace}/configmaps`;
const create = (name: string, data = {}) => hub.api.create(collection(), { metadata: { name }, data });

function reflect(options: Partial<ReflectorOptions<string>> = {}) {
  let names = new Set<string>();
  const sink = {
    replace: vi.fn<ReflectorSink<string>['replace']>(async (items) => void (names = new Set(items))),
    apply: vi.fn<ReflectorSink<string>['apply']>(async (events) => {
      for (const { deleted, object } of events) names[deleted ? 'delete' : 'add'](object.metadata.name);
    }),
    health: vi.fn<ReflectorSink<string>['health']>(),
  };
  const reflector = new Reflector(client, TYPE, sink, { slim: ({ metadata }) => metadata.name, namespace, ...options });
  reflector.start();
  return {
    reflector,
    sink,
    lists: () => sink.replace.mock.calls.length,
    errors: () => sink.health.mock.calls.flatMap(([error]) => error?.message ?? []),
    holds: (...wanted: string[]) => eventually(() => expect([...names].sort()).toEqual(wanted)),
  };
}

async function watching(options?: Partial<ReflectorOptions<string>>) {
  const reflection = reflect(options);
  await reflection.reflector.settle();
  return reflection;
}

test('it lists metadata, then follows changes with whole objects, however large', async () => {
  await create('a', { k: 'v' });
  const { sink, holds, lists, errors } = await watching({
    listMetadataOnly: true,
    slim: (o) => o.metadata.name + (o.data ? '!' : ''),
  });
  await holds('a');
  const data = { k: '😀<'.repeat(200_000) };
  await create('b', data);
  await hub.api.delete(`${collection()}/a`);
  await holds('b');
  expect(sink.apply.mock.calls.flatMap(([events]) => events)[0]?.object.data).toEqual(data);
  expect([lists(), errors()]).toEqual([1, []]);
});

test('a 410, in a watch or on a continue token, relists in full and is no failure', async () => {
  const { sink, holds, errors } = await watching();
  proxy.pauseWatches(undefined, { onlyOpen: true });
  const names = Array.from({ length: 501 }, (_, index) => `c${1000 + index}`);
  for (let at = 0; at < names.length; at += 50) await Promise.all(names.slice(at, at + 50).map((name) => create(name)));
  const expired = proxy.answer(({ url }) => url.includes('continue='), 410, { times: 1 });
  proxy.expireWatches();
  await holds(...names);
  expect(sink.replace.mock.calls.map(([items]) => items.length)).toEqual([0, 501]);
  expect([expired.hits.length, errors()]).toEqual([1, []]);
});

test('a quiet watch ends cleanly and resumes, with bookmarks as empty batches', async () => {
  const { sink, lists, errors } = await watching({ idleMs: 6000 });
  await hub.api.create('/api/v1/namespaces/default/configmaps', { metadata: { name: 'elsewhere' } });
  await until(() => proxy.requests.filter(isWatch).length >= 2);
  expect(sink.apply).toHaveBeenCalledWith([], expect.stringMatching(/^\d+$/));
  expect([lists(), errors()]).toEqual([1, []]);
});

test('a silent watch is replaced, and resumes once the revision is checked', async () => {
  const { holds, lists, errors } = await watching({ idleMs: 2500 });
  proxy.pauseWatches(undefined, { onlyOpen: true });
  await create('a');
  await holds('a');
  expect(errors()).toEqual([expect.stringContaining('nothing came for 2.5 s')]);
  expect([lists(), proxy.requests.some(isProbe)]).toEqual([1, true]);
  expect(proxy.openWatches.length).toBeLessThan(2);
});

test('a watch whose headers never come is replaced', async () => {
  proxy.hold(isWatch, { times: 1 });
  const { holds, errors } = await watching({ idleMs: 1500 });
  expect(errors()).toEqual([expect.stringContaining('nothing came')]);
  await create('a');
  await holds('a');
});

test('Retry-After is honoured, and settle cuts it short', async () => {
  proxy.answer(isWatch, 429, { retryAfterSeconds: 1, times: 1 });
  const long = proxy.answer(isWatch, 429, { retryAfterSeconds: 600, times: 1 });
  const { reflector, sink, errors, lists } = reflect();
  await until(() => errors().length === 2);
  expect(long.hits[0]!.time - proxy.requests.find(isWatch)!.time).toBeGreaterThanOrEqual(990);
  void reflector.settle();
  await eventually(() => expect(sink.health).toHaveBeenLastCalledWith(undefined));
  expect(lists()).toBe(1);
});

test('watches that keep ending at once are opened ever more slowly', async () => {
  const { hits } = proxy.answer(isWatch, 204);
  const { errors } = reflect();
  await until(() => hits.length >= 5);
  expect(hits[4]!.time - hits[3]!.time).toBeGreaterThanOrEqual(390);
  expect(errors()).toEqual([]);
});

test('a forbidden list is reported, replaces nothing, and is tried again', async () => {
  await create('a');
  const rule = proxy.answer(() => true, 403);
  const { errors, lists, holds } = await watching();
  expect([errors(), lists()]).toEqual([[expect.stringMatching(/list configmaps .* 403/)], 0]);
  rule.remove();
  await holds('a');
});

test('a sink that rejects is reported, and gets a new list', async () => {
  const { sink, errors, lists, holds } = await watching();
  sink.apply.mockRejectedValueOnce(new Error('full'));
  await create('a');
  await holds('a');
  expect([errors(), lists()]).toEqual([['full'], 2]);
});

test('a slow sink holds the stream back, and is not taken for silence', async () => {
  const { sink, errors, holds } = await watching({ idleMs: 2000 });
  let release = () => {};
  sink.apply.mockImplementationOnce(() => new Promise((resolve) => (release = resolve)));
  await create('a');
  await until(() => sink.apply.mock.calls.length);
  await create('b');
  // A second reflector's idle deadline shows that the first one's has passed too.
  proxy.hold(isWatch, { times: 1 });
  await watching({ idleMs: 2100 });
  expect(sink.apply).toHaveBeenCalledTimes(1);
  release();
  await holds('b');
  expect(errors()).toEqual([]);
});

test('relist and restarts leave one watch, and stop leaves none', async () => {
  const { reflector, lists } = await watching();
  reflector.relist();
  await reflector.settle();
  expect(lists()).toBe(2);
  reflector.stop();
  reflector.start();
  reflector.start();
  await reflector.settle();
  expect([lists(), proxy.requests.filter(isWatch).length]).toEqual([3, 3]);
  reflector.stop();
  await reflector.settle();
  await until(() => proxy.openWatches.length === 0);
});

test('a server that was unreachable is listed again', async () => {
  const { errors, lists } = await watching();
  const outage = proxy.refuse();
  await until(() => errors().length >= 2);
  outage.remove();
  await until(() => lists() === 2);
});

test('a store that went back is listed again, even if no request failed', async () => {
  await create('kept');
  const snapshot = await hub.sandbox.etcd.snapshot();
  const { holds } = await watching();
  const lost = Array.from({ length: 50 }, (_, index) => `lost${10 + index}`);
  await Promise.all(lost.map((name) => create(name)));
  await holds('kept', ...lost);
  const held = proxy.hold(() => true);
  await hub.sandbox.restore(snapshot);
  held.remove();
  await holds('kept');
});
