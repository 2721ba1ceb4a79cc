import { readFileSync } from 'node:fs';
import { expect } from 'vitest';
import { ApiError, eventually, type Json } from './api.js';
import { CLUSTERS, NAMESPACES, type Scene } from './scene.js';
import type { TestCluster } from './servers.js';

export const MEMBER_SECRETS = `${NAMESPACES}/bindery-system/secrets`;

/** Makes a cluster a direct member by hand. Pass a proxy's kubeconfig to put faults in front of it. */
export async function addMember(scene: Scene, name: string, { kubeconfig }: { kubeconfig: string }, labels = {}) {
  const { api } = scene.its;
  await api.create(NAMESPACES, { metadata: { name: 'bindery-system' } }).catch(ignore(409));
  await api.delete(`${MEMBER_SECRETS}/${name}-kubeconfig`).catch(ignore(404));
  const stringData = { kubeconfig: readFileSync(kubeconfig, 'utf8') };
  await api.create(MEMBER_SECRETS, { metadata: { name: `${name}-kubeconfig` }, stringData });
  return api.create(CLUSTERS, {
    apiVersion: 'cluster.open-cluster-management.io/v1',
    kind: 'ManagedCluster',
    metadata: { name, labels, annotations: { 'bindery.dev/delivery': 'direct' } },
    spec: { hubAcceptsClient: true },
  });
}

/** Waits until the object on that cluster looks like this. */
export function expectOn({ api }: TestCluster, path: string, like: Json = {}): Promise<Json> {
  return eventually(async () => {
    const object = await api.get(path);
    expect(object).toMatchObject(like);
    return object;
  });
}

export function expectGoneFrom({ api }: TestCluster, path: string) {
  return eventually(async () => expect(await api.find(path)).toBeUndefined());
}

function ignore(status: number) {
  return (error: unknown) => {
    if (!(error instanceof ApiError && error.status === status)) throw error;
  };
}
