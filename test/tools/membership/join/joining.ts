import { once } from 'node:events';
import { readFileSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { connect, type AddressInfo } from 'node:net';
import { pipeline, type Duplex } from 'node:stream';
import { describe, expect, onTestFinished, test } from 'vitest';
import { parse } from 'yaml';
import type { JoinOptions } from '../../../../src/tools/membership/join-options.js';
import { MAIN, start } from '../../../cli/command.js';
import { eventually } from '../../../support/api.js';
import { expectOn } from '../../../support/members.js';
import { CLUSTERS, NAMESPACES } from '../../../support/scene.js';
import {
  ACCOUNTS,
  askForRenewal,
  beside,
  bindery,
  clusterPath,
  configMap,
  deliver,
  east,
  expectNoRecords,
  expectRepair,
  grantsOn,
  hub,
  join,
  leave,
  MEMBER_UID,
  name,
  RBAC,
  said,
  scene,
  statusFor,
  stored,
  tokenOtherThan,
  via,
  WEB,
  west,
} from './setting.js';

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

  test('a kubeconfig may be a pipe, though it is read twice', async () => {
    const script = '"$0" "$1" join "$2" --cluster-kubeconfig=<(cat "$3")';
    const args = ['--norc', '-c', script, process.execPath, MAIN, name(), east.kubeconfig];
    const result = await start('bash', args, { env: { KUBECONFIG: hub.kubeconfig } }).ended;
    expect(result).toMatchObject({ code: 0, stderr: '' });
    expect((await stored()).config.clusters[0].cluster['certificate-authority-data']).toBe(btoa(east.server.ca));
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
    await leave({ its: via(west), cluster: via(east) });
  });

  test("join names another hub's account, and removes it only when it is named, and nothing else", async () => {
    await join({ its: via(west) });
    const { account: other } = await stored(west);
    await join();
    const { account: own } = await stored();
    const naming = said.filter((line) => line.includes('Another hub'));
    expect(naming.at(-1)).toMatch(
      new RegExp(`${other}, which is cluster-admin in the whole cluster.*--remove-account=${other}`),
    );
    await expect(join({ removeAccounts: [other, own] })).rejects.toThrow("this hub's own account");
    expect(await grantsOn(east, other)).toHaveLength(5);

    const lookalike = await east.api.create(ACCOUNTS, { metadata: { name: 'bindery-0123456789' } });
    const flags = [`--cluster-kubeconfig=${east.kubeconfig}`, `--remove-account=${other},bindery-0123456789`];
    const { code, stdout } = await bindery('join', name(), ...flags);
    expect([code, stdout]).toEqual([0, expect.stringContaining(`Removed ServiceAccount bindery-system/${other}`)]);
    expect(stdout).not.toContain('Another hub');
    expect([await east.api.find(`${ACCOUNTS}/${other}`), await grantsOn(east, other)]).toEqual([undefined, []]);
    expect(await east.api.get(`${ACCOUNTS}/bindery-0123456789`)).toEqual(lookalike);
    expect(await statusFor(scene.path('configmaps'))).toBe(200);
  });

  test.each<[Partial<JoinOptions>, RegExp]>([
    [{ removeAccounts: ['default'] }, /^--remove-account: "default" is not a hub's account/],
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
