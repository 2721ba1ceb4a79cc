import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import http from 'node:http';
import https from 'node:https';
import net from 'node:net';
import { join } from 'node:path';
import { afterEach, beforeEach, expect, onTestFinished, vi } from 'vitest';
import { KubeClient } from '../../../src/kube/client.js';
import { eventually, type Json } from '../../support/api.js';
import { FaultProxy } from '../../support/proxy.js';
import { useCluster } from '../../support/servers.js';

export const core = (resource: string, kind: string, namespaced = true) => ({
  group: '',
  version: 'v1',
  resource,
  kind,
  namespaced,
});
export const CONFIG_MAPS = core('configmaps', 'ConfigMap');
export const SECRETS = core('secrets', 'Secret');
export const NAMESPACES = core('namespaces', 'Namespace', false);
export const at = (name: string) => ({ namespace: 'default', name });
export const failure = (promise: Promise<unknown>): Promise<Json> =>
  promise.then(
    () => expect.unreachable(),
    (error) => error,
  );
export const readsDefault = async (reader: KubeClient) =>
  expect((await reader.get(NAMESPACES, { name: 'default' }))?.metadata.name).toBe('default');

export const hub = useCluster();
export let proxy: FaultProxy;
export let client: KubeClient;
beforeEach(async () => {
  proxy = await FaultProxy.start(hub.server);
  client = await KubeClient.connect({ path: proxy.kubeconfig });
});
afterEach(async () => {
  vi.useRealTimers();
  client.close();
  await proxy.close();
});

export async function connect(cluster: object, user: object = { token: hub.server.token }) {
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

export async function listen(server: net.Server) {
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void server.close());
  return `127.0.0.1:${(server.address() as net.AddressInfo).port}`;
}

/** Passes a request on to the real server, with some of it changed. */
export function forward(
  request: http.IncomingMessage,
  response: http.ServerResponse,
  changes: https.RequestOptions = {},
) {
  const options = { path: request.url, headers: request.headers, ca: hub.server.ca, ...changes };
  https.get(hub.server.url, options, (reply) => reply.pipe(response.writeHead(reply.statusCode!, reply.headers)));
}

export async function defineType(plural: string, group: string, versions = ['v1']) {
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
