import { KeyObject, webcrypto } from 'node:crypto';
import dns from 'node:dns';
import { once } from 'node:events';
import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import http from 'node:http';
import https from 'node:https';
import net from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { pipeline, type Duplex } from 'node:stream';
import * as x509 from '@peculiar/x509';
import { afterAll, afterEach, beforeEach, expect, onTestFinished, test, vi } from 'vitest';
import { kubeconfigText, readAddress } from '../../src/kube/address.js';
import { KubeClient } from '../../src/kube/client.js';
import { connectionFromText } from '../../src/kube/kubeconfig.js';
import { until } from '../support/eventually.js';

// These tests are about the way to a server, so what answers at its end is a gateway with certificates of their own.
const ALGORITHM = { name: 'ECDSA', namedCurve: 'P-256', hash: 'SHA-256' };
const PRIVATE_NAME = 'api.private.invalid';
const dir = mkdtempSync(join(tmpdir(), 'bindery-routes-'));
afterAll(() => rmSync(dir, { recursive: true }));

async function certificate(
  name: string,
  signer?: { subject: string; keys: webcrypto.CryptoKeyPair },
  hosts?: string[],
) {
  const keys = await webcrypto.subtle.generateKey(ALGORITHM, true, ['sign', 'verify']);
  const subject = `CN=${name}`;
  const names = hosts?.map((value) => ({ type: net.isIP(value) ? ('ip' as const) : ('dns' as const), value }));
  const made = await x509.X509CertificateGenerator.create({
    subject,
    issuer: signer?.subject ?? subject,
    notBefore: new Date(Date.now() - 3_600_000),
    signingAlgorithm: ALGORITHM,
    signingKey: (signer?.keys ?? keys).privateKey,
    publicKey: keys.publicKey,
    extensions: [names ? new x509.SubjectAlternativeNameExtension(names) : new x509.BasicConstraintsExtension(true)],
  });
  const pem = `${made.toString('pem')}\n`;
  const path = join(dir, `${name}.pem`);
  writeFileSync(path, pem);
  return { subject, keys, pem, path, key: KeyObject.from(keys.privateKey).export({ type: 'pkcs8', format: 'pem' }) };
}

const root = await certificate('root');
const intermediate = await certificate('intermediate', root);
const sibling = await certificate('sibling', root);
const leaf = await certificate('leaf', intermediate, ['127.0.0.1', '::1', PRIVATE_NAME]);
const siblingLeaf = await certificate('sibling-leaf', intermediate, ['127.0.0.1']);
const SERVING = { cert: leaf.pem + intermediate.pem, key: leaf.key };

let port: number;
/** What the proxies were asked for. */
let asked: string[];
beforeEach(async () => {
  asked = [];
  port = await listen(gateway());
  // No name exists on this side of a proxy.
  const { lookup } = dns;
  vi.spyOn(dns, 'lookup').mockImplementation(((host: string, ...rest: any[]) =>
    net.isIP(host)
      ? (lookup as any)(host, ...rest)
      : process.nextTick(rest.at(-1), new Error(`ENOTFOUND ${host}`))) as any);
  for (const name of ['HTTPS_PROXY', 'https_proxy', 'NO_PROXY', 'no_proxy']) vi.stubEnv(name, '');
});
afterEach(() => {
  vi.unstubAllEnvs();
  vi.restoreAllMocks();
});

const gateway = () => https.createServer(SERVING, (_request, response) => response.end('{"reached":true}'));

async function listen(server: net.Server, host = '127.0.0.1') {
  server.on('connection', (socket) => onTestFinished(() => void socket.on('error', () => {}).destroy()));
  await once(server.listen(0, host), 'listening');
  onTestFinished(() => void server.close());
  return (server.address() as net.AddressInfo).port;
}

/** Whatever was asked for, a tunnel leads to the gateway. */
const tunnel = (socket: Duplex) => void pipeline(socket, net.connect(port, '127.0.0.1'), socket, () => {});

function httpProxy(server: http.Server = http.createServer(), login?: string) {
  return server.on('connect', ({ url, headers }, socket) => {
    asked.push(`${url} ${headers.host}`);
    if (headers['proxy-authorization'] !== (login && `Basic ${btoa(login)}`))
      return socket.end('HTTP/1.1 407 No\r\n\r\n');
    socket.write('HTTP/1.1 200 OK\r\n\r\n');
    tunnel(socket);
  });
}

function socksProxy(login?: string) {
  return net.createServer(async (socket) => {
    const exchange = async (...reply: number[]): Promise<Buffer> => {
      socket.write(Buffer.from(reply));
      return (await once(socket, 'data'))[0];
    };
    await exchange();
    let request = await exchange(5, login ? 2 : 0);
    if (login) {
      const userEnd = 2 + request[1]!;
      if (`${request.subarray(2, userEnd)}:${request.subarray(userEnd + 1)}` !== login) return socket.end('\x01\x01');
      request = await exchange(1, 0);
    }
    asked.push(request[3] === 3 ? request.subarray(5, -2).toString() : request.subarray(4, -2).toString('hex'));
    socket.write(Buffer.from([5, 0, 0, 1, 0, 0, 0, 0, 0, 0]));
    tunnel(socket);
  });
}

function save(cluster: object) {
  const path = join(dir, 'kubeconfig');
  const entry = { server: `https://127.0.0.1:${port}`, 'certificate-authority': root.path, ...cluster };
  const contexts = [{ name: 'x', context: { cluster: 'x' } }];
  writeFileSync(path, JSON.stringify({ 'current-context': 'x', contexts, clusters: [{ name: 'x', cluster: entry }] }));
  return path;
}

/** Makes two requests and a watch with the kubeconfig itself, and then with what `join` would store of it. */
async function reach(cluster: object) {
  const path = save(cluster);
  const own = await KubeClient.connect({ path });
  const stored = kubeconfigText('x', await readAddress(path, undefined, own.server), 'token');
  for (const client of [own, new KubeClient(await connectionFromText(stored, 'a Secret'))]) {
    onTestFinished(() => client.close());
    for (const version of ['/1', '/2']) expect(await client.request('GET', version)).toEqual({ reached: true });
    expect((await client.openWatch('/', {}, client.closed)).statusCode).toBe(200);
  }
}

test.each([
  ['a root', root],
  ['an intermediate', intermediate],
  ["the server's own certificate", leaf],
])('%s is trusted as the authority, with or without a proxy', async (_what, { path }) => {
  await reach({ 'certificate-authority': path });
  await reach({ 'certificate-authority': path, 'proxy-url': `http://127.0.0.1:${await listen(httpProxy())}` });
});

test('an authority trusts nothing beside it, and a pinned certificate must still bear the name', async () => {
  vi.stubEnv('SSL_CERT_FILE', root.path);
  for (const proxy of [undefined, `socks5://127.0.0.1:${await listen(socksProxy())}`]) {
    for (const { path } of [sibling, siblingLeaf]) {
      await expect(reach({ 'certificate-authority': path, 'proxy-url': proxy })).rejects.toThrow('certificate');
    }
    for (const name of ['other.invalid', '127.0.0.2']) {
      const pinned = { 'certificate-authority': leaf.path, 'tls-server-name': name, 'proxy-url': proxy };
      await expect(reach(pinned)).rejects.toThrow('altnames');
    }
  }
});

test("with no authority, the system's are trusted, whatever else lies among them", async () => {
  const folder = join(dir, 'store');
  mkdirSync(join(folder, 'nested'), { recursive: true });
  const damaged = '-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n';
  writeFileSync(join(folder, 'company.crt'), `${damaged}# Company\r\n${root.pem.replaceAll('\n', '\r\n')}`);
  await expect(reach({ 'certificate-authority': null })).rejects.toThrow('certificate');
  for (const [name, value] of [
    ['SSL_CERT_FILE', root.path],
    ['SSL_CERT_DIR', `${dir}/absent:${folder}`],
    ['NODE_EXTRA_CA_CERTS', root.path],
  ] as const) {
    vi.stubEnv(name, value);
    await reach({ 'certificate-authority': null });
    vi.stubEnv(name, '');
  }
});

test.each(['socks5', 'socks5h'])('a %s proxy resolves the name, and keeps its tunnels open', async (scheme) => {
  const proxy = `${scheme}://me:p%40ss%3A@127.0.0.1:${await listen(socksProxy('me:p@ss:'))}`;
  await reach({ server: `https://${PRIVATE_NAME}`, 'proxy-url': proxy });
  expect(asked).toEqual(Array(4).fill(PRIVATE_NAME));
});

test('IPv6 works for the server and for the proxy, and an HTTP proxy is given brackets', async () => {
  const server = `https://[::1]:${port}`;
  await reach({ server, 'proxy-url': `http://[::1]:${await listen(httpProxy(), '::1')}` });
  await reach({ server, 'proxy-url': `socks5://[::1]:${await listen(socksProxy(), '::1')}` });
  expect([...new Set(asked)]).toEqual([`[::1]:${port} [::1]:${port}`, '1'.padStart(32, '0')]);
  await reach({ server: `https://[::1]:${await listen(gateway(), '::1')}` });
});

test("an https proxy may be signed by the cluster's authority, but not by a stranger", async () => {
  const server = `https://${PRIVATE_NAME}`;
  const proxy = `https://me:p%40ss@127.0.0.1:${await listen(httpProxy(https.createServer(SERVING), 'me:p@ss'))}`;
  await reach({ server, 'proxy-url': proxy });
  expect(asked[0]).toBe(`${PRIVATE_NAME}:443 ${PRIVATE_NAME}:443`);
  asked = [];
  await expect(reach({ server, 'proxy-url': proxy, 'certificate-authority': sibling.path })).rejects.toThrow(
    'certificate',
  );
  expect(asked).toEqual([]);
});

test.each([
  ['http', () => httpProxy(undefined, 'me:right'), 'HTTP 407'],
  ['socks5', () => socksProxy('me:right'), 'Authentication failed'],
])('the refusal of a %s proxy names it, and not its password', async (scheme, proxy, cause) => {
  const at = `127.0.0.1:${await listen(proxy())}`;
  const { message } = await reach({ 'proxy-url': `${scheme}://me:hunter2@${at}` }).catch((error) => error);
  expect(message).toMatch(new RegExp(`through the proxy ${scheme}://${at}: .*${cause}`));
  expect(message).not.toContain('hunter2');
});

test.each(['http', 'socks5'])('closing a client hangs up on a silent %s proxy', async (scheme) => {
  const sockets: net.Socket[] = [];
  const silent = net.createServer((socket) => sockets.push(socket.resume()));
  const client = await KubeClient.connect({
    path: save({ 'proxy-url': `${scheme}://127.0.0.1:${await listen(silent)}` }),
  });
  const outcome = client.request('GET', '/').catch((error) => error.reason);
  await until(() => sockets.length === 1);
  client.close();
  expect(await outcome).toBe('Aborted');
  await until(() => sockets[0]!.closed);
});

test('HTTPS_PROXY serves a server that cannot be reached directly, unless NO_PROXY names it', async () => {
  const server = `https://${PRIVATE_NAME}:${port}`;
  vi.stubEnv('HTTPS_PROXY', `127.0.0.1:${await listen(httpProxy())}`);
  await reach({ server });
  expect(asked).toHaveLength(4);
  vi.stubEnv('NO_PROXY', '10.0.0.0/8, .private.invalid');
  await expect(reach({ server })).rejects.toThrow('ENOTFOUND');
  vi.stubEnv('NO_PROXY', '');
  vi.mocked(dns.lookup).mockImplementation(((_host, _options, done) =>
    process.nextTick(done, null, [{ address: '127.0.0.1', family: 4 }])) as any);
  await reach({ server });
  expect(asked).toHaveLength(4);
});

test('a plugin that asks for the cluster gets its authority from a file, and its extension with types', async () => {
  const told = join(dir, 'told.json');
  const script = `fs.writeFileSync(${JSON.stringify(told)}, process.env.KUBERNETES_EXEC_INFO); console.log('{"status":{"token":"t"}}')`;
  const path = join(dir, 'plugin.kubeconfig');
  writeFileSync(
    path,
    `current-context: x
contexts: [{name: x, context: {cluster: x, user: x}}]
clusters:
- name: x
  cluster:
    server: https://127.0.0.1:${port}
    certificate-authority: root.pem
    disable-compression: true
    extensions:
    - {name: other, extension: {audience: wrong}}
    - name: client.authentication.k8s.io/exec
      extension: {audience: "007", retries: 3, ratio: 0.5, cache: yes, since: 2024-01-02, at: 12:30, list: [null, false]}
users:
- name: x
  user:
    exec:
      apiVersion: client.authentication.k8s.io/v1
      provideClusterInfo: True
      command: ${process.execPath}
      args: ${JSON.stringify(['-e', script])}
`,
  );
  const client = await KubeClient.connect({ path });
  await client.request('GET', '/').finally(() => client.close());
  expect(JSON.parse(readFileSync(told, 'utf8')).spec.cluster).toEqual({
    server: `https://127.0.0.1:${port}`,
    'certificate-authority-data': btoa(root.pem),
    'disable-compression': true,
    config: {
      audience: '007',
      retries: 3,
      ratio: 0.5,
      cache: true,
      since: '2024-01-02',
      at: '12:30',
      list: [null, false],
    },
  });
});
