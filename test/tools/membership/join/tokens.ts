import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { describe, expect, onTestFinished, test } from 'vitest';
import { parse } from 'yaml';
import { valueOf } from '../../../cluster/prometheus.js';
import { Api, eventually, until, type Json } from '../../../support/api.js';
import { addMember } from '../../../support/members.js';
import { CLUSTERS, WORKS } from '../../../support/scene.js';
import {
  ACCOUNTS,
  askForRenewal,
  AVAILABLE,
  backdateToken,
  beside,
  claimsOf,
  clusterPath,
  configMap,
  deliver,
  east,
  expectCluster,
  expectRepair,
  hub,
  isTokenRequest,
  join,
  leave,
  MEMBER_UID,
  name,
  RENEW_AFTER,
  said,
  scene,
  secretPath,
  stored,
  storeKubeconfig,
  tokenOtherThan,
  via,
  west,
} from './setting.js';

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

  test('join warns of a cluster that limits tokens, and every renewal asks it for the full life again', async () => {
    const proxy = await scene.proxy(west);
    await join({ cluster: via(proxy), tokenDurationMs: 86_400_000 });
    expect(said.join('\n')).not.toContain('limits tokens');
    await join({ cluster: via(proxy) });
    expect(said.join('\n')).toMatch(/limits tokens to 24h, not the 720h asked for\. An outage .* may last 12h\./);
    await scene.start();
    for (let round = 0; round < 2; round++) {
      const { token } = await stored();
      await askForRenewal();
      await tokenOtherThan(token);
    }
    const asked = proxy.requests.filter(isTokenRequest).map(({ body }) => JSON.parse(body).spec.expirationSeconds);
    expect(asked.map((seconds) => seconds / 3600)).toEqual([24, 720, 720, 720]);
  });

  test('the token of a member that is away counts as expiring in its last quarter, until it is renewed', async () => {
    const proxy = await scene.proxy(east);
    await join({ cluster: via(proxy) });
    const outage = proxy.refuse();
    const controller = await scene.start();
    const expiring = () => valueOf(controller, 'bindery_member_tokens_expiring');
    await expectCluster(AVAILABLE, { status: 'False' });
    expect(await expiring()).toBe(0);
    await backdateToken(2800);
    await until(async () => (await expiring()) === 1);
    outage.remove();
    await until(async () => (await expiring()) === 0);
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
      JSON.stringify({ ...parse(readFileSync(proxy.kubeconfig, 'utf8')), users: [{ name: east.server.name, user }] });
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
