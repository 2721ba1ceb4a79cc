import { expect } from 'vitest';
import { eventually, until, type Json } from '../../../support/api.js';
import { crdOf, CRDS } from '../../../support/crds.js';
import { useScene } from '../../../support/scene.js';
import { useClusters } from '../../../support/servers.js';

export const { hub, other } = useClusters({ hub: {}, other: {} });
export const scene = useScene(hub);

export const G = 'resources.gardener.cloud/';
export const FINALIZER = `${G}gardener-resource-manager`;
export const inGroup = (groupVersion: string, rest: string) =>
  `/apis/${groupVersion}/namespaces/${scene.namespace}/${rest}`;
export const resources = (namespace = scene.namespace) => `/apis/${G}v1alpha1/namespaces/${namespace}/managedresources`;
export const mr = (name = 'app') => `${resources()}/${name}`;
export const cm = (name: string) => scene.path('configmaps', name);
export const WEB = () => inGroup('apps/v1', 'deployments/web');

export const meta = (name: string, options: Json = {}) => ({
  name,
  namespace: scene.namespace,
  annotations: Object.fromEntries(Object.entries(options).map(([key, value]) => [G + key, value])),
});
export const configMap = (name: string, value = '1', options?: Json) => ({
  apiVersion: 'v1',
  kind: 'ConfigMap',
  metadata: meta(name, options),
  data: { value },
});
export const workload = (kind: string, spec: Json = {}, options?: Json, image = 'app:1') => ({
  apiVersion: 'apps/v1',
  kind,
  metadata: meta('web', options),
  spec: {
    selector: { matchLabels: { app: 'web' } },
    template: {
      metadata: { labels: { app: 'web' } },
      spec: { containers: [{ name: 'app', image, resources: { requests: { cpu: '1', memory: '1Gi' } } }] },
    },
    ...spec,
  },
});

export const start = (settings: Json = {}, options: Json = {}) =>
  scene.start({ controllers: ['resources'], resources: { namespaces: [scene.namespace], ...settings }, ...options });
export const text = (objects: Json[]) => objects.map((object) => JSON.stringify(object)).join('\n---\n');
export const put = (objects: Json[] | string, name = 'app') =>
  hub.api.patch(scene.path('secrets', name), {
    stringData: { objects: typeof objects === 'string' ? objects : text(objects) },
  });

export async function manage(objects: Json[], spec: Json = {}, name = 'app') {
  await hub.api.create(scene.path('secrets'), { metadata: { name }, stringData: { objects: text(objects) } });
  await hub.api.create(resources(), {
    apiVersion: `${G}v1alpha1`,
    kind: 'ManagedResource',
    metadata: { name },
    spec: { secretRefs: [{ name }], ...spec },
  });
}

export function reports(reason: string, message = /./, name = 'app') {
  return eventually(async () => {
    const { metadata, status } = await hub.api.get(mr(name));
    expect(status.conditions).toContainEqual(
      expect.objectContaining({ reason, message: expect.stringMatching(message) }),
    );
    expect(status.observedGeneration).toBe(metadata.generation);
    return status;
  });
}

/** Waits until everything is applied, and the inventory has exactly these names. */
export function settles(names: string[], name = 'app') {
  return eventually(async () => {
    const status = await reports('ApplySucceeded', /./, name);
    expect(status.resources.map((entry: Json) => entry.name)).toEqual(names);
    return status;
  });
}

/** Installs a custom type on the hub, unless an earlier test has. */
export async function define(group: string, kind: string, plural: string) {
  if (!(await hub.api.find(`${CRDS}/${plural}.${group}`))) await hub.api.create(CRDS, crdOf(group, kind, plural));
  await until(async () =>
    (await hub.api.find(`/apis/${group}/v1`))?.resources.some(({ name }: Json) => name === plural),
  );
}
