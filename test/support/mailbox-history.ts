import { expect } from 'vitest';
import { eventually, type History, type Json } from './api.js';
import type { FaultProxy, Match } from './proxy.js';
import { manifestsOf, WORKS, type Scene } from './scene.js';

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

/** Records the works. The result gives every manifest in the mailboxes after each event up to now, and ends it. */
export async function recordWorks(scene: Scene): Promise<() => Promise<Json[][]>> {
  const history = await scene.its.api.watch(WORKS);
  const atStart = history.events.length;
  return async () => {
    const now = await scene.works();
    const versions = () => history.events.map(({ object }) => object.metadata.resourceVersion);
    await eventually(() => now.forEach(({ metadata }) => expect(versions()).toContain(metadata.resourceVersion)));
    history.stop();
    return statesOf(history).slice(Math.max(atStart - 1, 0));
  };
}

function statesOf({ events }: History): Json[][] {
  const works = new Map<string, Json[]>();
  return events.map(({ type, object }) => {
    works.set(object.metadata.uid, type === 'DELETED' ? [] : manifestsOf(object));
    return [...works.values()].flat();
  });
}

export const namesIn = (manifests: Json[]): string[] => manifests.map(({ metadata }) => metadata.name).sort();

export function expectAlwaysHeld(states: Json[][], names: string[]) {
  expect(states).not.toEqual([]);
  for (const state of states) expect(namesIn(state)).toEqual(expect.arrayContaining(names));
}
