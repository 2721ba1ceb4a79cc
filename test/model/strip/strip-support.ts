import { beforeAll, expect, vi } from 'vitest';
import { KubeClient } from '../../../src/kube/client.js';
import { ensureCrds } from '../../../src/kube/crds.js';
import { stripForDelivery } from '../../../src/model/strip/strip.js';
import { ApiServer } from '../../../src/tools/sandbox/api-server.js';
import { parseJson, stringifyJson } from '../../../src/util/json.js';
import { until, type Json } from '../../support/api.js';
import { useCluster } from '../../support/servers.js';

// The sandbox turns off ServiceAccount admission, and no later flag can undo that. Here its work is under test.
const prototype: Json = ApiServer.prototype;
const { args } = prototype;
vi.spyOn(prototype, 'args').mockImplementation(function (this: ApiServer) {
  return args.call(this).filter((flag: string) => !flag.startsWith('--disable-admission-plugins'));
});

export const hub = useCluster({
  exclusive: true,
  controllers: [
    'clusterrole-aggregation',
    'deployment',
    'persistentvolume-binder',
    'serviceaccount',
    'serviceaccount-token',
  ],
});

export const inDefault = (plural: string, root = '/api/v1') => `${root}/namespaces/default/${plural}`;
export const RBAC = '/apis/rbac.authorization.k8s.io/v1';
const WORK_VERSION = 'work.open-cluster-management.io/v1';
export const containers = [{ name: 'c', image: 'i' }];
export const template = { metadata: { labels: { app: 'a' } }, spec: { containers } };

function freeze(value: Json): Json {
  if (typeof value === 'object' && value !== null) Object.values(Object.freeze(value)).forEach(freeze);
  return value;
}

/** Strips a frozen object, and checks that a ManifestWork stores the result unchanged. */
export async function strip(object: Json): Promise<Json> {
  const stripped = stripForDelivery(freeze(object));
  const spec = { workload: { manifests: [stripped] } };
  const work = { apiVersion: WORK_VERSION, kind: 'ManifestWork', metadata: { generateName: 'w' }, spec };
  const { text } = await hub.api.raw('POST', inDefault('manifestworks', `/apis/${WORK_VERSION}`), stringifyJson(work));
  expect((parseJson(text) as Json).spec ?? text).toEqual(spec);
  return stripped;
}

export const create = (collection: string, name: string, body: Json) =>
  hub.api.create(collection, { ...body, metadata: { name, ...body.metadata } });

export const once = (path: string, isReady: (object: Json) => unknown) =>
  until(async () => {
    const object = await hub.api.find(path);
    return object && isReady(object) && object;
  });

export async function apply(collection: string, kind: string, name: string, body: Json) {
  const object = JSON.stringify({ apiVersion: 'v1', kind, metadata: { name }, ...body });
  const path = `${collection}/${name}?fieldManager=applier`;
  const { status, text } = await hub.api.raw('PATCH', path, object, 'application/apply-patch+yaml');
  expect(status, text).toBeLessThan(300);
  return JSON.parse(text);
}

beforeAll(async () => {
  const client = await KubeClient.connect({ path: hub.kubeconfig });
  expect(await ensureCrds(client, ['manifestworks.work.open-cluster-management.io'])).toEqual([]);
  client.close();
});
