import { once } from 'node:events';
import { readFileSync, writeFileSync } from 'node:fs';
import http from 'node:http';
import https from 'node:https';
import net from 'node:net';
import { join } from 'node:path';
import { pipeline, Readable } from 'node:stream';
import type { TLSSocket } from 'node:tls';
import { afterEach, beforeEach, expect, onTestFinished, test, vi } from 'vitest';
import { KubeClient } from '../../src/kube/client.js';
import { discover } from '../../src/kube/discovery.js';
import { isConflict, isNotFound, isTooLarge } from '../../src/kube/errors.js';
import { watchOnce } from '../../src/kube/watch.js';
import { eventually, until, type Json } from '../support/api.js';
import { FaultProxy } from '../support/proxy.js';
import { useCluster } from '../support/servers.js';

const core = (resource: string, kind: string, namespaced = true) => ({
  group: '',
  version: 'v1',
  resource,
  kind,
  namespaced,
});
const CONFIG_MAPS = core('configmaps', 'ConfigMap');
const SECRETS = core('secrets', 'Secret');
const NAMESPACES = core('namespaces', 'Namespace', false);
const at = (name: string) => ({ namespace: 'default', name });
const failure = (promise: Promise<unknown>): Promise<Json> =>
  promise.then(
    () => expect.unreachable(),
    (error) => error,
  );
const readsDefault = async (reader: KubeClient) =>
  expect((await reader.get(NAMESPACES, { name: 'default' }))?.metadata.name).toBe('default');

const hub = useCluster();
let proxy: FaultProxy;
let client: KubeClient;
beforeEach(async () => {
  proxy = await FaultProxy.start(hub.server);
  client = await KubeClient.connect({ path: proxy.kubeconfig });
});
afterEach(async () => {
  vi.useRealTimers();
  client.close();
  await proxy.close();
});

async function connect(cluster: object, user: object = { token: hub.server.token }) {
  const path = join(hub.sandbox.dir, 'custom.kubeconfig');
  const config = {
    'current-context': 'x',
    contexts: [{ name: 'x', context: { cluster: 'x', user: 'x' } }],
    clusters: [
      { name: 'x', cluster: { server: hub.server.url, 'certificate-authority': hub.server.certPath, ...cluster } },
    ],
    users: [{ name: 'x', user }],
  };
  writeFileSync(path, JSON.stringify(config));
  const connected = await KubeClient.connect({ path });
  onTestFinished(() => connected.close());
  return connected;
}

async function listen(server: net.Server) {
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void server.close());
  return `127.0.0.1:${(server.address() as net.AddressInfo).port}`;
}

/** Passes a request on to the real server, with some of it changed. */
function forward(request: http.IncomingMessage, response: http.ServerResponse, changes: https.RequestOptions = {}) {
  const options = { path: request.url, headers: request.headers, ca: hub.server.ca, ...changes };
  https.get(hub.server.url, options, (reply) => reply.pipe(response.writeHead(reply.statusCode!, reply.headers)));
}

async function defineType(plural: string, group: string, versions = ['v1']) {
  const schema = { openAPIV3Schema: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true } };
  await hub.api.create('/apis/apiextensions.k8s.io/v1/customresourcedefinitions', {
    metadata: { name: `${plural}.${group}` },
    spec: {
      group,
      scope: 'Namespaced',
      names: { plural, kind: `X${plural}` },
      versions: versions.map((name, index) => ({ name, served: true, storage: index === 0, schema })),
    },
  });
  await eventually(() => hub.api.get(`/apis/${group}/${versions[0]}/${plural}`));
  return { group, version: versions[0]!, resource: plural };
}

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

test('a read whose reused socket breaks is sent once more; a write is not', async () => {
  await readsDefault(client);
  const dropped = proxy.dropReply(() => true, { times: 1 });
  await readsDefault(client);
  expect(dropped.hits).toHaveLength(1);
  const writes = proxy.dropReply(({ isWrite }) => isWrite);
  expect(await failure(client.create(CONFIG_MAPS, 'default', { metadata: { name: 'once' } }))).toMatchObject({
    status: 0,
  });
  expect(writes.hits).toHaveLength(1);
});

test('a 429 is retried after its Retry-After, a few times', async () => {
  proxy.answer(() => true, 429, { retryAfterSeconds: 1, times: 1 });
  await readsDefault(client);
  expect(proxy.requests[1]!.time - proxy.requests[0]!.time).toBeGreaterThanOrEqual(990);
  const endless = proxy.answer(() => true, 429, { retryAfterSeconds: 0 });
  expect(await failure(client.get(CONFIG_MAPS, at('a')))).toMatchObject({ status: 429, retryAfterMs: 0 });
  expect(endless.hits).toHaveLength(4);
});

test('a request that gets no answer ends at its deadline', async () => {
  proxy.blackhole();
  vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout'] });
  const outcome = failure(client.get(CONFIG_MAPS, at('a')));
  await vi.advanceTimersByTimeAsync(30_000);
  expect(await outcome).toMatchObject({ status: 0, reason: 'Timeout' });
});

test('requests share 64 sockets, watches are outside that bound, and close ends them all', async () => {
  const held = proxy.hold(({ isWatch }) => !isWatch);
  const outcomes = Array.from({ length: 70 }, () => failure(client.get(CONFIG_MAPS, at('a'))));
  await until(() => held.hits.length >= 64);
  await client.openWatch('/api/v1/secrets', { resourceVersion: '0' }, new AbortController().signal);
  expect([held.hits.length, proxy.openWatches.length]).toEqual([64, 1]);
  client.close();
  for (const error of await Promise.all(outcomes)) expect(error.reason).toBe('Aborted');
  await until(() => proxy.openWatches.length === 0);
});

test.each(['tokenFile', 'exec'])('a 401 makes it read a token from %s again', async (source) => {
  const file = join(hub.sandbox.dir, 'token');
  writeFileSync(file, 'revoked');
  const status = `{ token: fs.readFileSync(process.env.FILE, 'utf8').trim(), expirationTimestamp: '2999-01-01' }`;
  const args = ['-e', `console.log(JSON.stringify({ status: ${status} }))`];
  const exec = { command: process.execPath, args, env: [{ name: 'FILE', value: file }] };
  const rotating = await connect({}, source === 'exec' ? { exec } : { tokenFile: 'token' });
  expect(await failure(rotating.get(CONFIG_MAPS, at('a')))).toMatchObject({ status: 401 });
  writeFileSync(file, `${hub.server.token}\n`);
  await readsDefault(rotating);
});

test('the server is verified by its authority and tls-server-name, unless the kubeconfig opts out', async () => {
  await readsDefault(await connect({ 'tls-server-name': 'kubernetes.default' }));
  await expect(readsDefault(await connect({ 'tls-server-name': 'other.invalid' }))).rejects.toThrow('altnames');
  await expect(readsDefault(await connect({ 'certificate-authority': null }))).rejects.toThrow('certificate');
  await readsDefault(await connect({ 'certificate-authority': null, 'insecure-skip-tls-verify': true }));
});

test('a client certificate is presented, and a path prefix is kept', async () => {
  const { certPath, keyPath, token } = hub.server;
  const tls = {
    cert: readFileSync(certPath),
    key: readFileSync(keyPath),
    requestCert: true,
    rejectUnauthorized: false,
  };
  const gateway = https.createServer(tls, (request, response) => {
    const known = (request.socket as TLSSocket).getPeerCertificate().raw && request.url!.startsWith('/hub/api');
    forward(request, response, {
      path: request.url!.slice(4),
      headers: known ? { authorization: `Bearer ${token}` } : {},
    });
  });
  const server = `https://${await listen(gateway)}/hub/`;
  await readsDefault(await connect({ server }, { 'client-certificate': certPath, 'client-key': keyPath }));
});

test('proxy-url is used, with one tunnel for many requests', async () => {
  let tunnels = 0;
  const tunneller = http.createServer().on('connect', (_request, socket) => {
    tunnels++;
    socket.write('HTTP/1.1 200 OK\r\n\r\n');
    pipeline(socket, net.connect(Number(new URL(hub.server.url).port), '127.0.0.1'), socket, () => {});
  });
  const tunnelled = await connect({ 'proxy-url': `http://${await listen(tunneller)}` });
  for (let count = 0; count < 3; count++) await readsDefault(tunnelled);
  expect(tunnels).toBe(1);
});

test('both forms of discovery give each type once, at its best version, and a dead API fails alone', async () => {
  await defineType('olds', 'versions.dev', ['v1alpha1']);
  await defineType('news', 'versions.dev', ['v1alpha1', 'v1']);
  await hub.api.create('/apis/apiregistration.k8s.io/v1/apiservices', {
    metadata: { name: 'v1.dead.dev' },
    spec: { group: 'dead.dev', version: 'v1', groupPriorityMinimum: 1, versionPriority: 1, service: at('absent') },
  });
  const older = http.createServer((request, response) => {
    if (request.url === '/apis/batch/v1') return;
    forward(request, response, { headers: { ...request.headers, accept: 'application/json' } });
  });
  const aggregated = await eventually(async () => {
    const { types, failedGroups } = await discover(client);
    expect([...failedGroups.keys()]).toEqual(['dead.dev']);
    const versions = types.filter(({ group }) => group === 'versions.dev');
    expect(versions.map(({ resource, version }) => `${resource}/${version}`)).toEqual(['news/v1', 'olds/v1alpha1']);
    return types;
  });
  expect(aggregated).toContainEqual({
    ...CONFIG_MAPS,
    singular: 'configmap',
    shortNames: ['cm'],
    hasStatus: false,
    verbs: expect.arrayContaining(['watch']),
  });

  const legacy = await discover(await connect({ server: `http://${await listen(older)}` }));
  expect([...legacy.failedGroups.keys()].sort()).toEqual(['batch', 'dead.dev']);
  const described = (types: typeof aggregated) =>
    types.map((type) => JSON.stringify({ ...type, verbs: type.verbs.toSorted() })).sort();
  expect(described(legacy.types)).toEqual(described(aggregated.filter(({ group }) => group !== 'batch')));

  proxy.answer(({ path }) => path === '/apis', 500);
  await expect(discover(client)).rejects.toThrow('Cannot get /apis');
});
