import { expect } from 'vitest';
import { eventually, until, type Json } from '../../../support/api.js';
import { CRDS } from '../../../support/crds.js';
import { addMember, expectGoneFrom, expectOn } from '../../../support/members.js';
import { useScene, workPath } from '../../../support/scene.js';
import { useClusters } from '../../../support/servers.js';

export const { hub, east, west } = useClusters({
  hub: { controllers: ['persistentvolume-binder', 'clusterrole-aggregation'] },
  east: {
    controllers: [
      'namespace',
      'persistentvolume-binder',
      'clusterrole-aggregation',
      'ttl-after-finished',
      'garbagecollector',
      'serviceaccount',
      'root-ca-cert-publisher',
    ],
  },
  west: {},
});
export const scene = useScene(hub);

export const WEB = { app: 'web' };
export const ROLES = '/apis/rbac.authorization.k8s.io/v1/clusterroles';
export const HOOKS = '/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations';
export const configMap = (name: string) => scene.path('configmaps', name);
export const inGroup = (groupVersion: string, rest: string) =>
  `/apis/${groupVersion}/namespaces/${scene.namespace}/${rest}`;
export const podSpec = { containers: [{ name: 'app', image: 'app:1', resources: { limits: { cpu: 0.5 } } }] };
export const relabel = (path: string, labels: Json) => scene.api.patch(path, { metadata: { labels } });
export const ready = (name = 'web') => scene.expectCondition(name, { type: 'Ready', status: 'True' });
export const condition = (type: string, like: Json) => ({
  status: { conditions: expect.arrayContaining([expect.objectContaining({ type, ...like })]) },
});

/** Joins `east` behind a proxy, and delivers whatever of these resources has this test's label. */
export async function deliver(resources = ['configmaps'], more: Json = {}) {
  const proxy = await scene.proxy(east);
  await addMember(scene, 'east', proxy);
  await scene.policy('web', [{ resources, objectSelectors: [{ matchLabels: mine() }], ...more }, scene.clause(WEB)]);
  return { proxy, controller: await scene.start() };
}

export const mine = () => ({ scene: scene.namespace });
export const meta = (name: string) => ({ name, labels: mine() });

export let sentinels = 0;
/** Resolves once a later change has gone all the way to the member. */
export async function passSentinel() {
  const name = `sentinel-${++sentinels}`;
  await scene.configMap(name, WEB);
  await expectOn(east, configMap(name));
  await eventually(async () => {
    for (const work of await scene.works('east')) {
      expect(work).toMatchObject(condition('Applied', { observedGeneration: work.metadata.generation }));
    }
  });
}

export function createWork(name: string, manifests: Json[], spec: Json = {}, annotations = {}) {
  const type = { apiVersion: 'work.open-cluster-management.io/v1', kind: 'ManifestWork' };
  const collection = '/apis/work.open-cluster-management.io/v1/namespaces/east/manifestworks';
  return scene.api.create(collection, {
    ...type,
    metadata: { name, annotations },
    spec: { workload: { manifests }, ...spec },
  });
}

export const manifest = (name: string, data: Json) => ({
  apiVersion: 'v1',
  kind: 'ConfigMap',
  metadata: { name, namespace: scene.namespace },
  data,
});
export const identifier = (name: string) => ({ group: '', resource: 'configmaps', namespace: scene.namespace, name });

export async function deleteWork(work: Json) {
  await scene.api.delete(workPath(work));
  await expectGoneFrom(hub, workPath(work));
}

export async function createWidgetCrd() {
  const group = `${scene.namespace}.example.com`;
  const schema = { openAPIV3Schema: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true } };
  const spec = {
    group,
    scope: 'Namespaced',
    names: { plural: 'widgets', kind: 'Widget' },
    versions: [{ name: 'v1', served: true, storage: true, schema }],
  };
  await scene.api.create(CRDS, { metadata: meta(`widgets.${group}`), spec });
  const widgets = inGroup(`${group}/v1`, 'widgets');
  const widget = (name: string) => ({ apiVersion: `${group}/v1`, kind: 'Widget', metadata: meta(name) });
  const text = JSON.stringify({ ...widget('w'), spec: { camelCase: '', none: {}, big: 'BIG' } }).replace(
    '"BIG"',
    '9007199254740993',
  );
  await until(async () => (await scene.api.raw('POST', widgets, text)).status === 201);
  return { crd: `${CRDS}/widgets.${group}`, widgets, widget };
}
