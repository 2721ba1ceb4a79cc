import http from 'node:http';
import { pipeline, Readable } from 'node:stream';
import { expect, test } from 'vitest';
import { isConflict, isNotFound, isTooLarge } from '../../../src/kube/errors.js';
import { watchOnce } from '../../../src/kube/watch.js';
import {
  at,
  client,
  CONFIG_MAPS,
  connect,
  core,
  defineType,
  failure,
  hub,
  listen,
  NAMESPACES,
  proxy,
  SECRETS,
} from './setting.js';

test('writes are conditional, and a delete says whether a finalizer kept the object', async () => {
  const made = await client.create(CONFIG_MAPS, 'default', { metadata: { name: 'a', finalizers: ['x.dev/x'] } });
  const { uid } = made.metadata;
  expect(made.metadata.managedFields?.[0]?.manager).toBe('bindery');
  await client.replace(CONFIG_MAPS, at('a'), JSON.stringify({ ...made, data: { k: 'é😀' } }));
  expect(await failure(client.replace(CONFIG_MAPS, at('a'), made))).toSatisfy(isConflict);
  expect(await failure(client.delete(CONFIG_MAPS, at('a'), { uid: 'another' }))).toSatisfy(isConflict);
  expect(await failure(client.delete(CONFIG_MAPS, at('a'), made.metadata))).toSatisfy(isConflict);
  expect(await client.delete(CONFIG_MAPS, at('a'), { uid })).toMatchObject({ data: { k: 'é😀' } });
  await client.mergePatch(CONFIG_MAPS, at('a'), { metadata: { finalizers: null } });
  expect(await failure(client.delete(CONFIG_MAPS, at('a'), { uid }))).toSatisfy(isNotFound);

  for (const type of [CONFIG_MAPS, core('serviceaccounts', 'ServiceAccount')]) {
    const { metadata } = await client.create(type, 'default', { metadata: { name: 'b' } });
    expect(await client.delete(type, at('b'), metadata)).toBeUndefined();
  }
});

test('64-bit integers and odd names arrive as written, and an object too large to store is recognised', async () => {
  const type = await defineType('gadgets', 'numbers.dev');
  const gadget = (name: string, spec: unknown) => ({
    apiVersion: 'numbers.dev/v1',
    kind: 'Xgadgets',
    metadata: { name },
    spec,
  });
  await client.create(type, 'default', gadget('g', 9007199254740993n));
  expect((await client.get(type, at('g')))?.spec).toBe(9007199254740993n);
  for (const size of [1.7e6, 2.5e6, 3.2e6]) {
    expect(await failure(client.create(type, 'default', gadget('big', 'x'.repeat(size))))).toSatisfy(isTooLarge);
  }
  const roles = { group: 'rbac.authorization.k8s.io', version: 'v1', resource: 'roles' };
  await client.create(roles, 'default', { metadata: { name: 'a::b ?#é' } });
  expect((await client.get(roles, at('a::b ?#é')))?.kind).toBe('Role');
});

test('only the server saying so makes an object absent', async () => {
  expect(await client.get(CONFIG_MAPS, at('absent'))).toBeUndefined();
  expect(await client.get(SECRETS, at('absent'), { metadataOnly: true })).toBeUndefined();
  expect(await failure(client.get(core('unserved', 'X'), at('a')))).toSatisfy(isNotFound);
  expect(await failure(client.get({ ...CONFIG_MAPS, group: 'unserved.dev' }, at('a')))).toSatisfy(isNotFound);
  proxy.answer(() => true, 404);
  expect((await failure(client.get(CONFIG_MAPS, at('a')))).message).toBe(
    `Cannot get configmaps default/a on ${proxy.url}: 404 NotFound: injected by the fault proxy`,
  );
});

test.each(['', '..', 'a/status'])('the name %j is refused, since it would address something else', async (name) => {
  await expect(client.delete(CONFIG_MAPS, at(name), { uid: 'u' })).rejects.toThrow('not a Kubernetes name');
  expect(proxy.requests).toEqual([]);
});

test('a list is paged at one revision, its items are typed, and a 200 that is no list throws', async () => {
  let last;
  for (const name of ['p1', 'p2', 'p3']) {
    last = await client.create(CONFIG_MAPS, 'default', { metadata: { name, labels: { paged: '' } }, data: { k: 'v' } });
  }
  for (const metadataOnly of [false, true]) {
    const pages = [];
    for await (const page of client.list(CONFIG_MAPS, { labelSelector: 'paged', pageSize: 2, metadataOnly }))
      pages.push(page);
    expect(pages.map(({ items }) => items.map((item) => item.metadata.name))).toEqual([['p1', 'p2'], ['p3']]);
    expect(pages[0]?.resourceVersion).toBe(pages[1]?.resourceVersion);
    expect(pages[0]?.items[0]).toMatchObject({ apiVersion: 'v1', kind: 'ConfigMap' });
    expect(pages[0]?.items[0]?.data).toEqual(metadataOnly ? undefined : { k: 'v' });
  }
  for (const type of [CONFIG_MAPS, NAMESPACES]) {
    expect(Number(await client.currentRevision(type))).toBeGreaterThanOrEqual(Number(last?.metadata.resourceVersion));
  }
  proxy.answer(() => true, 200);
  await expect(client.list(CONFIG_MAPS).next()).rejects.toThrow('not a list');
});

test('pages are bounded in bytes, also when large objects follow small ones or the bulk is in metadata', async () => {
  await hub.api.create('/api/v1/namespaces', { metadata: { name: 'bulky' } });
  const names = Array.from({ length: 24 }, (_, index) => `c${100 + index}`);
  for (const [index, name] of names.entries()) {
    // The server writes each "<" in six bytes.
    const annotations = { bulk: '<'.repeat(index < 6 ? 1 : 250_000) };
    await client.create(CONFIG_MAPS, 'bulky', { metadata: { name, annotations } });
  }
  for (const metadataOnly of [false, true]) {
    const listed = [];
    const revisions = new Set();
    for await (const { items, resourceVersion } of client.list(CONFIG_MAPS, { namespace: 'bulky', metadataOnly })) {
      const bytes = items.reduce((sum, { metadata }) => sum + 6 * metadata.annotations!.bulk!.length, 0);
      expect(bytes).toBeLessThan(16 * 2 ** 20);
      listed.push(...items.map(({ metadata }) => metadata.name));
      revisions.add(resourceVersion);
    }
    expect([listed, revisions.size]).toEqual([names, 1]);
  }
});

/** A client whose every request is answered with these chunks. */
async function answeredWith(status: number, chunks: (string | Buffer)[]) {
  const server = http.createServer((_request, response) => {
    pipeline(Readable.from(chunks), response.writeHead(status), () => {});
  });
  return connect({ server: `http://${await listen(server)}` });
}

test('an answer or a watch line that is longer than any string fails its request, and nothing else', async () => {
  const flood = Array(600).fill(Buffer.alloc(2 ** 20, 'x'));
  const flooded = await answeredWith(200, flood);
  const watch = { path: '/api/v1/secrets', resourceVersion: '1', idleMs: 30_000, signal: flooded.closed };
  await expect(watchOnce(flooded, { ...watch, onOpen() {}, async onBatch() {} })).rejects.toThrow('over 64 MiB');
  await expect(flooded.get(SECRETS, at('a'))).rejects.toThrow('over 64 MiB');
  await expect(flooded.list(SECRETS).next()).rejects.toThrow(/Cannot list secrets .* over 64 MiB/);
  expect(await failure((await answeredWith(502, flood)).get(SECRETS, at('a')))).toMatchObject({ status: 502 });
});

test('a list that never advances, and a Status with odd details, fail their requests', async () => {
  const pages = (await answeredWith(200, ['{"metadata":{"continue":"again"},"items":[]}'])).list(SECRETS);
  await pages.next();
  await expect(pages.next()).rejects.toThrow('not the next page');
  const odd = await answeredWith(500, ['{"kind":"Status","details":{"retryAfterSeconds":{"toString":1}}}']);
  expect(await failure(odd.get(SECRETS, at('a')))).toMatchObject({ status: 500 });
});

test('errors about Secrets and works keep field paths and RBAC denials, and no other text', async () => {
  const invalid = await failure(
    client.create(SECRETS, 'default', { metadata: { name: 's', labels: { a: 'hunter2!' } } }),
  );
  expect(invalid.message).toMatch(/create secrets default\/s .* 422 Invalid: metadata\.labels/);
  const stranger = await connect({}, { token: hub.server.token, as: 'nobody' });
  await expect(stranger.get(SECRETS, at('s'))).rejects.toThrow('User "nobody" cannot get resource "secrets"');

  proxy.answer(() => true, 403, { message: 'secrets "s" is forbidden: a policy dislikes hunter2' });
  const works = { group: 'work.open-cluster-management.io', version: 'v1', resource: 'manifestworks' };
  const denied = [await failure(client.replace(SECRETS, at('s'), {})), await failure(client.create(works, 'c', {}))];
  for (const error of [invalid, ...denied]) expect(error.message + JSON.stringify(error)).not.toContain('hunter2');
});
