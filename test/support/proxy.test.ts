import { readFileSync } from 'node:fs';
import { afterEach, beforeEach, expect, test } from 'vitest';
import { Api, eventually, until } from './api.js';
import { FaultProxy, type Match } from './proxy.js';
import { useCluster } from './servers.js';

const hub = useCluster();
const maps = '/api/v1/namespaces/default/configmaps';
const named = (name: string) => ({ metadata: { name } });
const only = (name: string) => `${maps}?fieldSelector=metadata.name=${name}`;
const writes: Match = (request) => request.isWrite;

let proxy: FaultProxy;
let api: Api;
beforeEach(async () => {
  proxy = await FaultProxy.start(hub.server);
  api = new Api(proxy);
});
afterEach(() => proxy.close());

test('requests pass and are recorded, and a watch sees the whole history', async () => {
  const created = await api.create(maps, named('a'));
  const history = await api.watch(only('a'));
  await api.replace(`${maps}/a`, { ...created, data: { n: '1' } });
  await api.patch(`${maps}/a`, { data: { n: '2' } });
  await api.delete(`${maps}/a`);

  await until(() => history.events.length === 4);
  expect(history.events.map(({ type }) => type)).toEqual(['ADDED', 'MODIFIED', 'MODIFIED', 'DELETED']);
  expect(await api.list(only('a'))).toEqual([]);
  const recorded = proxy.requests.filter(writes).map(({ method, status }) => `${method} ${status}`);
  expect(recorded).toEqual(['POST 201', 'PUT 200', 'PATCH 200', 'DELETE 200']);
  expect(readFileSync(proxy.kubeconfig, 'utf8')).toContain(proxy.url);

  expect(proxy.openWatches).toMatchObject([{ path: maps, isWatch: true }]);
  history.stop();
  await until(() => proxy.openWatches.length === 0);
});

test('a rule answers in place of the server, as often as asked', async () => {
  proxy.answer(writes, 429, { retryAfterSeconds: 2, times: 1 });
  const reply = await api.raw('POST', maps, JSON.stringify(named('b')));
  expect(reply).toMatchObject({ status: 429, headers: { 'retry-after': '2' } });
  expect(JSON.parse(reply.text)).toMatchObject({ kind: 'Status', reason: 'TooManyRequests' });
  await api.create(maps, named('b'));
});

test('an open watch can be expired', async () => {
  const history = await api.watch(maps);
  expect(proxy.expireWatches()).toBe(1);
  await eventually(() => expect(() => history.events).toThrow('"code":410'));
});

test('a paused watch gets its events only when released', async () => {
  const paused = await api.watch(only('c'));
  const pause = proxy.pauseWatches(undefined, { onlyOpen: true });
  const later = await api.watch(only('c'));
  await api.create(maps, named('c'));
  await api.delete(`${maps}/c`);
  await until(() => later.events.length === 2);
  expect(paused.events).toEqual([]);
  pause.remove();
  await until(() => paused.events.length === 2);
});

test('a held write lands when released, though its client has gone', async () => {
  const hold = proxy.hold(writes);
  const outcome = expect(api.create(maps, named('d'))).rejects.toThrow();
  await until(() => hold.hits.length === 1);
  api.close();
  await outcome;
  expect(await hub.api.find(`${maps}/d`)).toBeUndefined();
  hold.remove();
  await until(() => hub.api.find(`${maps}/d`));
});

test('a write whose reply is dropped has still happened', async () => {
  proxy.dropReply(writes);
  await expect(api.create(maps, named('e'))).rejects.toThrow('socket hang up');
  expect(await hub.api.find(`${maps}/e`)).toBeDefined();
});

test('refusing breaks open connections and new ones, until removed', async () => {
  const history = await api.watch(maps);
  const refusal = proxy.refuse();
  await eventually(() => expect(() => history.events).toThrow('incomplete'));
  await expect(api.get(maps)).rejects.toThrow();
  refusal.remove();
  await api.get(maps);
});

test('a request into a black hole never reaches the server', async () => {
  const hole = proxy.blackhole();
  const outcome = expect(api.create(maps, named('f'))).rejects.toThrow('socket hang up');
  await until(() => hole.hits.length === 1);
  hole.remove();
  await outcome;
  expect(await api.find(`${maps}/f`)).toBeUndefined();
});
