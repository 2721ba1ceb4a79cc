import { expect } from 'vitest';
import { eventually, type Json } from './api.js';
import type { FaultProxy, Match } from './proxy.js';
import { manifestsOf, type Scene } from './scene.js';
import { recordWorks } from './works.js';

export const WEB = { app: 'web' };

export const about =
  (resource: string): Match =>
  (request) =>
    request.path.split('/').includes(resource);
export const writeTo =
  (resource: string): Match =>
  (request) =>
    request.isWrite && about(resource)(request);
export const readOf =
  (resource: string, name: string): Match =>
  (request) =>
    !request.isWrite && request.path.endsWith(`/${resource}/${name}`);
export const writesOf = (proxy: FaultProxy) =>
  proxy.requests.filter(({ isWrite }) => isWrite).map(({ method, path }) => `${method} ${path}`);

/** Cluster `east`, and a policy `web` that selects these ConfigMaps. */
export async function stageWeb(scene: Scene, names: string[]) {
  await scene.cluster('east');
  await Promise.all(names.map((name) => scene.configMap(name, WEB)));
  await scene.policy('web', [scene.clause(WEB)]);
}

export async function expectWeb(scene: Scene, names: string[]) {
  await scene.expectMailbox('east', names);
  await scene.expectBinding('web', names, ['east']);
  await scene.expectSynced('web');
}

let edits = 0;

/** Edits a ConfigMap and waits for the edit in the mailbox, so that what came before it has had its chance. */
export async function editThrough(scene: Scene, name: string, cluster = 'east') {
  const data = { value: `edit-${++edits}` };
  await scene.api.patch(scene.path('configmaps', name), { data });
  await eventually(async () =>
    expect((await scene.manifests(cluster)).find(({ metadata }) => metadata.name === name)?.data).toEqual(data),
  );
}

/** As `recordWorks`, with every manifest in the mailboxes in place of the works. */
export async function recordManifests(scene: Scene): Promise<() => Promise<Json[][]>> {
  const moments = await recordWorks(scene);
  return async () => (await moments()).map((works) => works.flatMap(manifestsOf));
}

export const namesIn = (manifests: Json[]): string[] => manifests.map(({ metadata }) => metadata.name).sort();

export function expectAlwaysHeld(states: Json[][], names: string[]) {
  expect(states).not.toEqual([]);
  for (const state of states) expect(namesIn(state)).toEqual(expect.arrayContaining(names));
}
