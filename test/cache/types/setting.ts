import { until, type Json } from '../../support/api.js';
import { CRDS } from '../../support/crds.js';
import { addMember } from '../../support/members.js';
import { NAMESPACES, useScene } from '../../support/scene.js';
import { useClusters, type TestCluster } from '../../support/servers.js';

export const { hub, east } = useClusters({ hub: { controllers: ['namespace'] }, east: {} });
export const scene = useScene(hub);

export const WEB = { app: 'web' };
export const configMap = (name: string) => scene.path('configmaps', name);
export const ready = () => scene.expectCondition('web', { type: 'Ready', status: 'True' });

export const group = () => `${scene.namespace}.example.com`;
export const widgets = (version: string) => `/apis/${group()}/${version}/namespaces/${scene.namespace}/widgets`;
export const widget = (version: string, spec: Json) => ({
  apiVersion: `${group()}/${version}`,
  kind: 'Widget',
  metadata: { name: 'w', namespace: scene.namespace },
  spec,
});
export const widgetClause = () => ({ apiGroup: group(), resources: ['widgets'] });
export const TEXT = { type: 'string' };

/** Creates or edits this test's CRD. Each version is given by the fields of its spec; the first is stored. */
export async function defineWidgets({ api }: TestCluster, fieldsByVersion: Record<string, Json>) {
  const versions = Object.entries(fieldsByVersion).map(([name, properties], index) => ({
    name,
    served: true,
    storage: index === 0,
    schema: { openAPIV3Schema: { type: 'object', properties: { spec: { type: 'object', properties } } } },
  }));
  const name = `widgets.${group()}`;
  const spec = { group: group(), scope: 'Namespaced', names: { plural: 'widgets', kind: 'Widget' }, versions };
  if (await api.find(`${CRDS}/${name}`)) await api.patch(`${CRDS}/${name}`, { spec });
  else await api.create(CRDS, { metadata: { name }, spec });
  for (const version of versions) await until(() => api.find(`/apis/${group()}/${version.name}`));
}

/** Joins `east` behind a proxy, and delivers what the clause selects. */
export async function deliver(clause: Json = scene.clause(WEB)) {
  const proxy = await scene.proxy(east);
  await east.api.create(NAMESPACES, { metadata: { name: scene.namespace } });
  await addMember(scene, 'east', proxy);
  await scene.policy('web', [clause]);
  const controller = await scene.start();
  return { proxy, controller };
}
