import { eventually, type Json } from '../../../support/api.js';
import { crdOf, CRDS } from '../../../support/crds.js';
import { manifestsOf, useScene } from '../../../support/scene.js';
import { useClusters } from '../../../support/servers.js';

export const { wds, its } = useClusters({ wds: {}, its: {} });
export const scene = useScene(wds, its);

export const filler = (bytes: number) => ({ value: 'x'.repeat(bytes) });
export const setData = (name: string, data: Json) => scene.api.patch(scene.path('configmaps', name), { data });
export const bytesOf = (work: Json) => manifestsOf(work).reduce((sum, each) => sum + JSON.stringify(each).length, 0);

export async function deliver(names: string[], options = {}, data = { value: '1' }) {
  await scene.cluster('east');
  await Promise.all(names.map((name) => scene.configMap(name, {}, data)));
  await scene.policy('web', [scene.clause()]);
  const controller = await scene.start(options);
  return { controller, written: await scene.expectMailbox('east', names) };
}

export async function installType(kind: string) {
  const plural = `${kind.toLowerCase()}s`;
  await scene.api.create(CRDS, crdOf('example.com', kind));
  const path = `/apis/example.com/v1/namespaces/${scene.namespace}/${plural}`;
  await eventually(() => scene.api.list(path));
  return path;
}

export function manifest(name: string, data = { value: '1' }) {
  return { apiVersion: 'v1', kind: 'ConfigMap', metadata: { name, namespace: scene.namespace }, data };
}
