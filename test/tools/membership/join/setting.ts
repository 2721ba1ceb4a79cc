import { sign } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { dirname } from 'node:path';
import { afterEach, expect } from 'vitest';
import { parse } from 'yaml';
import { joinCluster } from '../../../../src/tools/membership/join.js';
import type { JoinOptions } from '../../../../src/tools/membership/join-options.js';
import { leaveCluster, type LeaveOptions } from '../../../../src/tools/membership/leave.js';
import { binderyOn } from '../../../cli/command.js';
import { Api, eventually, type Json } from '../../../support/api.js';
import { expectOn, MEMBER_SECRETS } from '../../../support/members.js';
import type { ProxiedRequest } from '../../../support/proxy.js';
import { CLUSTERS, NAMESPACES, useScene } from '../../../support/scene.js';
import { useClusters, type TestCluster } from '../../../support/servers.js';

// No controller ever runs on west, which also serves as a second hub.
export const { hub, east, west } = useClusters({
  hub: {},
  east: {},
  west: { flags: ['--service-account-max-token-expiration=24h'] },
});
export const scene = useScene(hub);

export const WEB = { app: 'web' };
export const RBAC = '/apis/rbac.authorization.k8s.io/v1';
export const ACCOUNTS = `${NAMESPACES}/bindery-system/serviceaccounts`;
export const AVAILABLE = 'ManagedClusterConditionAvailable';
export const RENEW_AFTER = 'bindery.dev/renew-after';
export const MEMBER_UID = 'bindery.dev/member-uid';

export let said: string[] = [];
const say = (line: string) => void said.push(line);
export const via = ({ kubeconfig }: { kubeconfig: string }) => ({ path: kubeconfig });
export const name = () => `member-${scene.namespace}`;
export const clusterPath = () => `${CLUSTERS}/${name()}`;
export const secretPath = () => `${MEMBER_SECRETS}/${name()}-kubeconfig`;
export const configMap = (which: string) => scene.path('configmaps', which);
export const beside = (cluster: TestCluster, file: string) => `${dirname(cluster.kubeconfig)}/${file}`;
export const join = (more: Partial<JoinOptions> = {}) =>
  joinCluster({ name: name(), its: via(hub), cluster: via(east), say, ...more });
export const leave = (more: Partial<LeaveOptions> = {}) => leaveCluster({ name: name(), its: via(hub), say, ...more });
export const claimsOf = (token: string) => JSON.parse(Buffer.from(token.split('.')[1] ?? '', 'base64url').toString());
export const isTokenRequest = ({ path }: ProxiedRequest) => path.endsWith('/token');
export const askForRenewal = () => hub.api.patch(secretPath(), { metadata: { annotations: { [RENEW_AFTER]: 'now' } } });
export const storeKubeconfig = (kubeconfig: string) => hub.api.patch(secretPath(), { stringData: { kubeconfig } });

afterEach(async () => {
  said = [];
  await hub.api.raw('DELETE', MEMBER_SECRETS);
});

export const bindery = (...args: string[]) => binderyOn(scene, args).ended;

export async function stored(its = hub) {
  const secret = await its.api.get(secretPath());
  const text = Buffer.from(secret.data.kubeconfig, 'base64').toString();
  const config = parse(text);
  const token: string = config.users[0].user.token;
  return { secret, text, config, token, account: claimsOf(token).sub.split(':').pop() as string };
}

/** What east answers to the stored token. */
export async function statusFor(path: string, its = hub) {
  const api = new Api({ url: east.server.url, ca: east.server.ca, token: (await stored(its)).token });
  return (await api.raw('GET', path).finally(() => api.close())).status;
}

export async function grantsOn({ api }: TestCluster, account: string) {
  const kinds = ['roles', 'rolebindings', 'clusterroles', 'clusterrolebindings'];
  const all = await Promise.all(kinds.map((kind) => api.list(`${RBAC}/${kind}`)));
  return all.flat().filter(({ metadata }) => metadata.name.startsWith(account));
}

export function expectCluster(type: string, like: Json) {
  const conditions = expect.arrayContaining([expect.objectContaining({ type, ...like })]);
  return expectOn(hub, clusterPath(), { status: { conditions } });
}

/** Starts a controller, and resolves once ConfigMap "page" is on east. */
export async function deliver() {
  await scene.configMap('page', WEB);
  await scene.policy('web', [scene.clause(WEB)]);
  const controller = await scene.start();
  const page = await expectOn(east, configMap('page'));
  await scene.expectCondition('web', { type: 'Ready', status: 'True' });
  await expectCluster(AVAILABLE, { status: 'True' });
  return { controller, page };
}

export async function expectRepair() {
  await east.api.patch(configMap('page'), { data: { value: 'drifted' } });
  await expectOn(east, configMap('page'), { data: { value: '1' } });
}

export async function expectNoRecords() {
  for (const path of [clusterPath(), secretPath()]) expect(await hub.api.find(path)).toBeUndefined();
  await eventually(async () => expect(await scene.works(name())).toEqual([]));
}

/** The least life is ten minutes, so an old token is made here, with the key of this test's own server. */
export async function backdateToken(ageSeconds: number) {
  const { text, token } = await stored();
  const iat = Math.floor(Date.now() / 1000) - ageSeconds;
  const claims = Buffer.from(JSON.stringify({ ...claimsOf(token), iat, nbf: iat, exp: iat + 3600 }));
  const signed = `${token.split('.')[0]}.${claims.toString('base64url')}`;
  const key = { key: readFileSync(east.server.serviceAccountKeyPath), dsaEncoding: 'ieee-p1363' as const };
  const old = `${signed}.${sign('sha256', Buffer.from(signed), key).toString('base64url')}`;
  await storeKubeconfig(text.replace(token, old));
  return old;
}

export const tokenOtherThan = (old: string) =>
  eventually(async () => {
    const now = await stored();
    expect(now.token).not.toBe(old);
    return now;
  });
