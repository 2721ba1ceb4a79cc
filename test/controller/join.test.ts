import { execFile } from 'node:child_process';
import { sign } from 'node:crypto';
import { once } from 'node:events';
import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { connect, type AddressInfo } from 'node:net';
import { dirname } from 'node:path';
import { pipeline, type Duplex } from 'node:stream';
import { afterEach, describe, expect, onTestFinished, test } from 'vitest';
import { parse } from 'yaml';
import type { JoinOptions } from '../../src/membership/join-options.js';
import { joinCluster } from '../../src/membership/join.js';
import { leaveCluster, type LeaveOptions } from '../../src/membership/leave.js';
import { packagePath } from '../../src/package-root.js';
import { Api, eventually, until, type Json } from '../support/api.js';
import { addMember, expectGoneFrom, expectOn, MEMBER_SECRETS } from '../support/members.js';
import type { ProxiedRequest } from '../support/proxy.js';
import { CLUSTERS, NAMESPACES, useScene, WORKS } from '../support/scene.js';
import { useClusters, type TestCluster } from '../support/servers.js';

// No controller ever runs on west, which also serves as a second hub.
const { hub, east, west } = useClusters({ hub: {}, east: {}, west: {} });
const scene = useScene(hub);

const WEB = { app: 'web' };
const RBAC = '/apis/rbac.authorization.k8s.io/v1';
const ACCOUNTS = `${NAMESPACES}/bindery-system/serviceaccounts`;
const AVAILABLE = 'ManagedClusterConditionAvailable';
const RENEW_AFTER = 'bindery.dev/renew-after';
const MEMBER_UID = 'bindery.dev/member-uid';

let said: string[] = [];
const say = (line: string) => void said.push(line);
const via = ({ kubeconfig }: { kubeconfig: string }) => ({ path: kubeconfig });
const name = () => `member-${scene.namespace}`;
const clusterPath = () => `${CLUSTERS}/${name()}`;
const secretPath = () => `${MEMBER_SECRETS}/${name()}-kubeconfig`;
const configMap = (which: string) => scene.path('configmaps', which);
const beside = (cluster: TestCluster, file: string) => `${dirname(cluster.kubeconfig)}/${file}`;
const join = (more: Partial<JoinOptions> = {}) =>
  joinCluster({ name: name(), its: via(hub), cluster: via(east), say, ...more });
const leave = (more: Partial<LeaveOptions> = {}) => leaveCluster({ name: name(), its: via(hub), say, ...more });
const claimsOf = (token: string) => JSON.parse(Buffer.from(token.split('.')[1] ?? '', 'base64url').toString());
const isTokenRequest = ({ path }: ProxiedRequest) => path.endsWith('/token');
const askForRenewal = () => hub.api.patch(secretPath(), { metadata: { annotations: { [RENEW_AFTER]: 'now' } } });
const storeKubeconfig = (kubeconfig: string) => hub.api.patch(secretPath(), { stringData: { kubeconfig } });

afterEach(async () => {
  said = [];
  await hub.api.raw('DELETE', MEMBER_SECRETS);
});

function bindery(...args: string[]) {
  const options = { cwd: packagePath(), env: { KUBECONFIG: hub.kubeconfig } };
  return new Promise<{ code: unknown; stdout: string; stderr: string }>((resolve) => {
    execFile(process.execPath, ['--import', 'tsx', 'cli/main.ts', ...args], options, (error, stdout, stderr) =>
      resolve({ code: error?.code ?? 0, stdout, stderr }),
    );
  });
}

async function stored(its = hub) {
  const secret = await its.api.get(secretPath());
  const text = Buffer.from(secret.data.kubeconfig, 'base64').toString();
  const config = parse(text);
  const token: string = config.users[0].user.token;
  return { secret, text, config, token, account: claimsOf(token).sub.split(':').pop() as string };
}

/** What east answers to the stored token. */
async function statusFor(path: string, its = hub) {
  const api = new Api({ url: east.server.url, ca: east.server.ca, token: (await stored(its)).token });
  return (await api.raw('GET', path).finally(() => api.close())).status;
}

async function grantsOn({ api }: TestCluster, account: string) {
  const kinds = ['roles', 'rolebindings', 'clusterroles', 'clusterrolebindings'];
  const all = await Promise.all(kinds.map((kind) => api.list(`${RBAC}/${kind}`)));
  return all.flat().filter(({ metadata }) => metadata.name.startsWith(account));
}

function expectCluster(type: string, like: Json) {
  const conditions = expect.arrayContaining([expect.objectContaining({ type, ...like })]);
  return expectOn(hub, clusterPath(), { status: { conditions } });
}

/** Starts a controller, and resolves once ConfigMap "page" is on east. */
async function deliver() {
  await scene.configMap('page', WEB);
  await scene.policy('web', [scene.clause(WEB)]);
  const controller = await scene.start();
  const page = await expectOn(east, configMap('page'));
  await scene.expectCondition('web', { type: 'Ready', status: 'True' });
  await expectCluster(AVAILABLE, { status: 'True' });
  return { controller, page };
}

async function expectRepair() {
  await east.api.patch(configMap('page'), { data: { value: 'drifted' } });
  await expectOn(east, configMap('page'), { data: { value: '1' } });
}

async function expectNoRecords() {
  for (const path of [clusterPath(), secretPath()]) expect(await hub.api.find(path)).toBeUndefined();
  await eventually(async () => expect(await scene.works(name())).toEqual([]));
}

/** The least life is ten minutes, so an old token is made here, with the key of this test's own server. */
async function backdateToken(ageSeconds: number) {
  const { text, token } = await stored();
  const iat = Math.floor(Date.now() / 1000) - ageSeconds;
  const claims = Buffer.from(JSON.stringify({ ...claimsOf(token), iat, nbf: iat, exp: iat + 3600 }));
  const signed = `${token.split('.')[0]}.${claims.toString('base64url')}`;
  const key = { key: readFileSync(east.server.serviceAccountKeyPath), dsaEncoding: 'ieee-p1363' as const };
  const old = `${signed}.${sign('sha256', Buffer.from(signed), key).toString('base64url')}`;
  await storeKubeconfig(text.replace(token, old));
  return old;
}

const tokenOtherThan = (old: string) =>
  eventually(async () => {
    const now = await stored();
    expect(now.token).not.toBe(old);
    return now;
  });

describe('join', () => {
  test('the commands join, join again and leave, and print no credential', async () => {
    const args = ['join', name(), `--cluster-kubeconfig=${east.kubeconfig}`, '--label=a=1', '--label=b.io/c=,d=2'];
    const first = await bindery(...args);
    expect(first).toMatchObject({ code: 0, stderr: '', stdout: expect.stringContaining(`${name()} has joined`) });
    const { token, text, secret, account } = await stored();
    expect(first.stdout).not.toContain(token);
    expect(text).not.toContain(east.server.token);
    const marks = { [MEMBER_UID]: (await east.api.get(`${NAMESPACES}/kube-system`)).metadata.uid };
    expect(secret.metadata.annotations).toMatchObject(marks);
    const cluster = await expectOn(hub, clusterPath(), {
      metadata: {
        labels: { a: '1', 'b.io/c': '', d: '2' },
        annotations: { ...marks, 'bindery.dev/delivery': 'direct' },
      },
      spec: { hubAcceptsClient: true },
    });
    const grants = await grantsOn(east, account);
    await join();
    expect(await hub.api.get(clusterPath())).toEqual(cluster);
    expect(await grantsOn(east, account)).toEqual(grants);

    const { page } = await deliver();
    expect(await bindery('leave', name())).toMatchObject({ code: 0, stderr: '' });
    await expectNoRecords();
    expect(await east.api.get(configMap('page'))).toEqual(page);
    expect(await grantsOn(east, account)).toEqual([]);
    expect(await east.api.find(`${ACCOUNTS}/${account}`)).toBeUndefined();
  });

  test('a hub that no controller has seen gets its CRDs, and two hubs do not disturb each other', async () => {
    await join({ its: via(west), namespaces: [scene.namespace] });
    await expectOn(west, clusterPath());
    await expectOn(west, '/apis/work.open-cluster-management.io/v1/manifestworks');
    const { account } = await stored(west);
    const grants = await grantsOn(east, account);
    expect(grants).toHaveLength(5);
    await join();
    await leave();
    expect(await grantsOn(east, account)).toEqual(grants);
    expect(await statusFor(scene.path('configmaps'), west)).toBe(200);
  });

  test.each<[Partial<JoinOptions>, RegExp]>([
    [{ name: 'East.1' }, /becomes a namespace/],
    [{ name: 'a'.repeat(64) }, /becomes a namespace/],
    [{ name: 'kube-x' }, /another use/],
    [{ name: 'default' }, /another use/],
    [{ name: 'bindery-system' }, /another use/],
    [{ name: 'customization-properties' }, /another use/],
    [{ labels: { 'a b': 'c' } }, /^--label: "a b" is not a label key/],
    [{ labels: { a: 'b/c' } }, /^--label: "b\/c" is not a label value/],
    [{ namespaces: [''] }, /is not a namespace/],
    [{ namespaces: [] }, /is empty/],
    [{ namespaces: ['bindery-system'] }, /may not hold/],
    [{ clusterRole: '' }, /not the name of a ClusterRole/],
    [{ clusterRole: 'absent' }, /has no ClusterRole "absent"/],
    [{ tokenDurationMs: 599_000 }, /10m at least/],
    [{ clusterServer: 'http://127.0.0.1:1' }, /not an https URL/],
  ])('%j is refused before any write', async (options, message) => {
    const [its, member] = [await scene.proxy(hub), await scene.proxy(east)];
    await expect(join({ its: via(its), cluster: via(member), ...options })).rejects.toThrow(message);
    expect([...its.requests, ...member.requests].filter(({ isWrite }) => isWrite)).toEqual([]);
  });

  test('the hub, its WDS, a second name and a name in use are refused, whatever the address', async () => {
    await join();
    await scene.cluster('puller');
    const [its, sameAsEast, other] = [await scene.proxy(hub), await scene.proxy(east), await scene.proxy(west)];
    const refusals: [Partial<JoinOptions>, RegExp][] = [
      [{ name: 'x', cluster: via(hub), replace: true }, /hub itself \(its ITS\)/],
      [{ name: 'x', cluster: via(other), wds: via(west) }, /hub itself \(its WDS\)/],
      [{ name: 'x', cluster: via(sameAsEast), replace: true }, new RegExp(`already joined as ${name()}`)],
      [{ cluster: via(other) }, /belongs to another cluster/],
      [{ name: 'puller', cluster: via(other) }, /is a pull member/],
    ];
    for (const [options, message] of refusals)
      await expect(join({ its: via(its), ...options })).rejects.toThrow(message);
    await expect(leave({ its: via(its), name: 'puller' })).rejects.toThrow(/is a pull member/);
    await expect(leave({ its: via(its), cluster: via(other) })).rejects.toThrow(/is another cluster/);
    await expect(leave({ its: via(its), name: 'x', cluster: via(sameAsEast) })).rejects.toThrow(/, not x/);
    expect([its, sameAsEast, other].flatMap(({ requests }) => requests.filter(({ isWrite }) => isWrite))).toEqual([]);
  });

  test('two joins at once under different names do not both succeed', async () => {
    await Promise.allSettled([join({ name: 'one' }), join({ name: 'two' })]);
    expect((await hub.api.list(CLUSTERS)).length).toBeLessThan(2);
  });

  test('a rebuilt cluster takes the name with --replace, and gets even what is created once', async () => {
    await join({ labels: { kept: 'yes' } });
    await scene.configMap('once', { once: 'yes' });
    await scene.policy('once', [scene.clause({ once: 'yes' }, { createOnly: true })]);
    const { page } = await deliver();
    await scene.expectCondition('once', { type: 'Ready', status: 'True' });
    await join({ cluster: via(west), replace: true });
    await expectOn(west, configMap('page'));
    await expectOn(west, configMap('once'));
    await expectOn(hub, clusterPath(), { metadata: { labels: { kept: 'yes' } } });
    expect(await east.api.get(configMap('page'))).toEqual(page);
  });

  test('the stored kubeconfig inlines the CA, and keeps the TLS name and the proxy', async () => {
    const tunnel = createServer().on('connect', (_request, socket: Duplex) => {
      const onward = connect(Number(new URL(east.server.url).port), '127.0.0.1');
      socket.write('HTTP/1.1 200 OK\r\n\r\n');
      pipeline(socket, onward, socket, () => undefined);
    });
    await once(tunnel.listen(0, '127.0.0.1'), 'listening');
    onTestFinished(() => void tunnel.close());
    const proxyUrl = `http://127.0.0.1:${(tunnel.address() as AddressInfo).port}`;
    const kept = { 'tls-server-name': 'kubernetes.default', 'proxy-url': proxyUrl };
    const config = parse(readFileSync(east.kubeconfig, 'utf8'));
    config.clusters[0].cluster = { server: east.server.url, 'certificate-authority': 'ca.pem', ...kept };
    config['current-context'] = 'elsewhere';
    writeFileSync(beside(east, 'ca.pem'), east.server.ca);
    writeFileSync(beside(east, 'by-file'), JSON.stringify(config));
    const { url } = await scene.proxy(east);
    await join({ cluster: { path: beside(east, 'by-file'), context: 'east' }, clusterServer: url });
    const { config: written, token } = await stored();
    const ca = btoa(east.server.ca);
    expect(written.clusters[0].cluster).toEqual({ server: url, 'certificate-authority-data': ca, ...kept });
    expect(written.users[0].user).toEqual({ token });
  });

  test('--namespaces takes wider rights away, delivers and repairs inside, and reports a 403 outside', async () => {
    await join();
    expect(await statusFor('/api/v1/secrets')).toBe(200);
    await join({ namespaces: [scene.namespace, 'dropped'] });
    await join({ namespaces: [scene.namespace] });
    for (const path of ['/api/v1/secrets', `${NAMESPACES}/dropped/secrets`, `${NAMESPACES}/default`, ACCOUNTS]) {
      await eventually(async () => expect(await statusFor(path)).toBe(403));
    }
    await deliver();
    await expectRepair();
    const { token, account } = await stored();
    await askForRenewal();
    await tokenOtherThan(token);

    await hub.api.create(`${NAMESPACES}/default/configmaps`, { metadata: { name: 'outside', labels: WEB } });
    await scene.policy('outside', [scene.clause(WEB, { namespaces: ['default'] })]);
    const message = expect.stringMatching(new RegExp(`^Cluster ${name()}: .*default/outside.*403 Forbidden`));
    await scene.expectCondition('outside', { type: 'Ready', status: 'False', message });

    await leave();
    expect(said.join('\n')).toMatch(/Left on the cluster: ServiceAccount[^]*--cluster-kubeconfig/);
    await leave({ cluster: via(east) });
    expect(await grantsOn(east, account)).toEqual([]);
  });

  test('--cluster-role gives that role and no more', async () => {
    const rules = [{ apiGroups: [''], resources: ['configmaps', 'namespaces'], verbs: ['*'] }];
    await east.api.create(`${RBAC}/clusterroles`, { metadata: { name: 'pages' }, rules });
    await join();
    await join({ clusterRole: 'pages' });
    await eventually(async () => expect(await statusFor('/api/v1/secrets')).toBe(403));
    await deliver();
    await expectRepair();
  });
});

describe('tokens', () => {
  test('a renewal keeps the life of the token, and changes no condition and no workload', async () => {
    await join({ tokenDurationMs: 7_200_000 });
    const { page } = await deliver();
    const { token } = await stored();
    const clusters = await hub.api.watch(CLUSTERS);
    const works = await hub.api.watch(WORKS);
    onTestFinished(() => [clusters, works].forEach((history) => history.stop()));
    await askForRenewal();
    const fresh = await tokenOtherThan(token);
    const { iat, exp } = claimsOf(fresh.token);
    expect(exp - iat).toBe(7200);
    expect(Date.parse(fresh.secret.metadata.annotations[RENEW_AFTER]) / 1000 - iat).toBeCloseTo(3600, -2);
    await expectRepair();
    await scene.configMap('later', { app: 'later' });
    await scene.policy('later', [scene.clause({ app: 'later' })]);
    await scene.expectCondition('later', { type: 'Ready', status: 'True' });
    expect(clusters.events.map(({ type }) => type)).toEqual(['ADDED']);
    expect(works.events.filter(({ object }) => object.metadata.name.startsWith('web-'))).toHaveLength(1);
    expect((await east.api.get(configMap('page'))).metadata.uid).toBe(page.metadata.uid);
    expect(JSON.stringify(scene.logs)).not.toMatch(new RegExp(`${token}|${fresh.token}`));
  });

  test('a token past half its life is renewed unasked, unless its Secret was made by hand', async () => {
    const proxy = await scene.proxy(east);
    await join({ cluster: via(proxy) });
    const old = await backdateToken(2000);
    const annotate = (value: string | null) =>
      hub.api.patch(secretPath(), { metadata: { annotations: { [RENEW_AFTER]: value } } });
    await annotate(null);
    await deliver();
    expect(proxy.requests.filter(isTokenRequest)).toHaveLength(1);
    await annotate('2999-01-01T00:00:00Z');
    await tokenOtherThan(old);
  });

  test('a renewal that fails is reported and retried, while delivery goes on', async () => {
    const proxy = await scene.proxy(east);
    await join({ cluster: via(proxy) });
    await deliver();
    const { token } = await stored();
    const fault = proxy.answer(isTokenRequest, 500);
    await askForRenewal();
    await expectCluster('TokenRenewalFailed', { status: 'True', message: expect.stringMatching(/expires at .*500/) });
    await expectRepair();
    fault.remove();
    await tokenOtherThan(token);
    await eventually(async () => expect(JSON.stringify(await hub.api.get(clusterPath()))).not.toContain('Renewal'));
  });

  test('a late renewal does not overwrite what a join stored meanwhile', async () => {
    const its = await scene.proxy(hub);
    await join();
    const held = its.hold(({ isWrite, path }) => isWrite && path === secretPath());
    await askForRenewal();
    await scene.start({ wds: its.kubeconfig });
    const late = await until(() => held.hits[0]);
    await join();
    const { token } = await stored();
    held.remove();
    expect(await until(() => late.status)).toBe(409);
    expect((await stored()).token).toBe(token);
  });

  test('an expired token says to join again, which mends it', async () => {
    await join();
    await backdateToken(7200);
    await scene.start();
    const message = expect.stringMatching(/expired at .*; run bindery join again/);
    await expectCluster(AVAILABLE, { status: 'False', message });
    await join();
    await expectCluster(AVAILABLE, { status: 'True' });
  });

  test('when the token is replaced and the old one revoked, watches use the new one', async () => {
    const proxy = await scene.proxy(east);
    await join({ cluster: via(proxy) });
    await deliver();
    const { token, account } = await stored();
    const earlier = proxy.openWatches;
    await east.api.delete(`${ACCOUNTS}/${account}`);
    await join({ cluster: via(proxy) });
    const revoked = new Api({ url: east.server.url, ca: east.server.ca, token });
    onTestFinished(() => revoked.close());
    await until(async () => (await revoked.raw('GET', ACCOUNTS)).status === 401);
    expect(earlier).not.toEqual([]);
    await until(() => proxy.openWatches.every((watch) => !earlier.includes(watch)));
    proxy.dropConnections();
    await until(() => proxy.openWatches.length > 0);
    await expectRepair();
  });

  test('a stored kubeconfig that names a program or a file is refused, and nothing is run', async () => {
    const proxy = await scene.proxy(east);
    const marker = beside(east, 'ran');
    writeFileSync(beside(east, 'token'), east.server.token);
    const exec = { apiVersion: 'client.authentication.k8s.io/v1', command: 'touch', args: [marker] };
    const withUser = (user: Json) =>
      JSON.stringify({ ...parse(readFileSync(proxy.kubeconfig, 'utf8')), users: [{ name: 'east', user }] });
    await addMember(scene, name(), { kubeconfig: east.kubeconfig });
    await scene.start();
    for (const [field, value] of Object.entries({ tokenFile: beside(east, 'token'), exec })) {
      await storeKubeconfig(withUser({ [field]: value }));
      const message = expect.stringContaining(`it uses ${field}, which names a program or a file`);
      await expectCluster(AVAILABLE, { status: 'False', message });
    }
    await hub.api.patch(secretPath(), { metadata: { annotations: { [MEMBER_UID]: 'any' } } });
    await leave();
    expect(said.join('\n')).toContain('it uses exec');
    expect(existsSync(marker)).toBe(false);
    expect(proxy.requests).toEqual([]);
  });
});

describe('leave', () => {
  test.each(['running', 'stopped'])(
    'with the controller %s, workloads stay and a rejoin adopts them',
    async (state) => {
      const proxy = await scene.proxy(east);
      await join({ cluster: via(proxy) });
      const { controller, page } = await deliver();
      if (state === 'stopped') await controller.stop();
      expect(await leave()).toEqual([]);
      await expectNoRecords();
      if (state === 'stopped') expect(await hub.api.find(`${NAMESPACES}/${name()}`)).toBeUndefined();
      expect(await leave()).toEqual([]);
      expect(said.at(-1)).toMatch(/is not a member/);
      expect(await east.api.get(configMap('page'))).toEqual(page);

      await join({ cluster: via(proxy) });
      await hub.api.patch(configMap('page'), { data: { value: '2' } });
      if (state === 'stopped') await scene.start();
      await expectOn(east, configMap('page'), { metadata: { uid: page.metadata.uid }, data: { value: '2' } });
      await hub.api.delete(configMap('page'));
      await expectGoneFrom(east, configMap('page'));
    },
  );

  test('a controller that hears of the departure late removes nothing', async () => {
    const its = await scene.proxy(hub);
    await join();
    await scene.configMap('page', WEB);
    await scene.policy('web', [scene.clause(WEB)]);
    await scene.start({ wds: its.kubeconfig });
    await scene.expectCondition('web', { type: 'Ready', status: 'True' });
    const page = await east.api.get(configMap('page'));
    const deaf = its.pauseWatches(({ path }) => path === CLUSTERS);
    const stuck = its.hold(({ method, path }) => method === 'POST' && path.endsWith('/manifestworks'));
    await leave();
    stuck.remove();
    await until(() => stuck.hits.every(({ status }) => status));
    deaf.remove();
    await scene.expectBinding('web', ['page'], []);
    await join();
    await hub.api.patch(configMap('page'), { data: { value: '2' } });
    await expectOn(east, configMap('page'), { metadata: { uid: page.metadata.uid }, data: { value: '2' } });
  });

  test("--delete-workloads deletes what Bindery made, and keeps a mailbox that holds another's object", async () => {
    await join();
    await deliver();
    await east.api.create(scene.path('configmaps'), { metadata: { name: 'theirs' } });
    await hub.api.create(`${NAMESPACES}/${name()}/configmaps`, { metadata: { name: 'notes' } });
    expect(await leave({ deleteWorkloads: true })).toEqual([]);
    expect((await east.api.list(scene.path('configmaps'))).map(({ metadata }) => metadata.name)).toEqual(['theirs']);
    await expectNoRecords();
    expect(said).toContain(`Kept namespace ${name()}: it holds ConfigMap ${name()}/notes.`);
    expect((await hub.api.get(`${NAMESPACES}/${name()}`)).metadata.deletionTimestamp).toBeUndefined();
  });

  test('--delete-workloads with no controller stops and forgets nothing, and ends once there is one', async () => {
    await join();
    await (await deliver()).controller.stop();
    const works = await scene.works(name());
    await expect(leave({ deleteWorkloads: true, timeoutMs: 0 })).rejects.toThrow(/no controller has deleted .*\/page/);
    expect(await scene.works(name())).toEqual(works);
    await scene.start();
    expect(await leave({ deleteWorkloads: true })).toEqual([]);
    expect(await east.api.find(configMap('page'))).toBeUndefined();
  });

  test.each([
    ['refuse', ['--delete-workloads', '--timeout=100ms'], 1],
    ['blackhole', [], 0],
  ] as const)('on a member that is gone (%s), leave %j ends and names what is left', async (fault, flags, code) => {
    const proxy = await scene.proxy(east);
    await join({ cluster: via(proxy) });
    await deliver();
    proxy[fault]();
    const result = await bindery('leave', name(), ...flags);
    expect(result.code).toBe(code);
    expect(result.stdout).toContain(`ConfigMap ${scene.namespace}/page`);
    expect(result.stdout).toContain('Left on the cluster: ServiceAccount');
    await expectNoRecords();
  });
});
