import { execFile } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { expect, test } from 'vitest';
import { ensureBinaries } from '../../../src/tools/sandbox/binaries.js';
import { Api, eventually } from '../../support/api.js';
import { useClusters } from '../../support/servers.js';

const { hub, other } = useClusters({ hub: { exclusive: true }, other: { exclusive: true } });
const configMaps = '/api/v1/namespaces/default/configmaps';

test('kubectl reaches the server through the kubeconfig, with TLS verified', async () => {
  const { kubectl } = await ensureBinaries(['kubectl']);
  const flags = [`--kubeconfig=${hub.kubeconfig}`, `--cache-dir=${join(hub.sandbox.dir, 'kubectl')}`];
  const { stdout } = await promisify(execFile)(kubectl, [...flags, 'get', 'namespaces', '-o=name']);
  expect(stdout).toContain('namespace/kube-system');
  expect(readFileSync(hub.kubeconfig, 'utf8')).not.toContain('insecure');
});

test('servers that share an etcd share no objects', async () => {
  await hub.api.create(configMaps, { metadata: { name: 'mine' } });
  expect(await hub.api.find(`${configMaps}/mine`)).toBeDefined();
  expect(await other.api.find(`${configMaps}/mine`)).toBeUndefined();
});

test("a ServiceAccount's token is accepted, and RBAC limits it", async () => {
  const accounts = '/api/v1/namespaces/default/serviceaccounts';
  await hub.api.create(accounts, { metadata: { name: 'robot' } });
  const { status } = await hub.api.create(`${accounts}/robot/token`, { spec: {} });
  const robot = new Api({ url: hub.server.url, ca: hub.server.ca, token: status.token });
  const reply = await robot.raw('GET', configMaps);
  expect(reply.status).toBe(403);
  expect(reply.text).toContain('system:serviceaccount:default:robot');
});

test('a Pod needs no ServiceAccount', async () => {
  const pod = { metadata: { name: 'web' }, spec: { containers: [{ name: 'web', image: 'web' }] } };
  expect((await hub.api.create('/api/v1/namespaces/default/pods', pod)).status.phase).toBe('Pending');
});

test('a server that cannot start says why', async () => {
  await expect(hub.sandbox.startApiServer('broken', ['--no-such-flag'])).rejects.toThrow(
    /kube-apiserver exited with code 1 before it was ready[^]*unknown flag: --no-such-flag/,
  );
});

test('the controller manager runs the chosen controllers', async () => {
  const manager = await other.sandbox.startControllerManager(other.server, ['serviceaccount']);
  await eventually(() => other.api.get('/api/v1/namespaces/default/serviceaccounts/default'));
  await manager.stop();
  await other.server.stop();
  expect([manager.pid, other.server.pid]).toEqual([undefined, undefined]);
});

test('a restore brings the server back on its port, with data and revisions as they were', async () => {
  await hub.api.create(configMaps, { metadata: { name: 'restored' }, data: { n: 'before' } });
  const snapshot = await hub.sandbox.etcd.snapshot();
  let newest = 0;
  for (let n = 0; n < 100; n++) {
    newest = Number((await hub.api.patch(`${configMaps}/restored`, { data: { n: `${n}` } })).metadata.resourceVersion);
  }

  await hub.sandbox.restore(snapshot);

  expect((await hub.api.get(`${configMaps}/restored`)).data).toEqual({ n: 'before' });
  const next = await hub.api.create(configMaps, { metadata: { name: 'next' } });
  expect(Number(next.metadata.resourceVersion)).toBeLessThan(newest);
});
