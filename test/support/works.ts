import { expect, onTestFinished } from 'vitest';
import { eventually, type Json } from './api.js';
import type { FaultProxy } from './proxy.js';
import { manifestsOf, workPath, WORKS, type Scene } from './scene.js';

export const BINDING_LABEL = 'transport.kubestellar.io/originOwnerReferenceBindingKey';
export const WDS_LABEL = 'transport.kubestellar.io/originWdsName';
export const AGENT_FINALIZER = 'cluster.open-cluster-management.io/manifest-work-cleanup';

export const namesIn = (work: Json): string[] => manifestsOf(work).map(({ metadata }) => metadata.name);
export const workWrites = (proxy: FaultProxy) =>
  proxy.requests.filter(({ isWrite, path }) => isWrite && path.includes('/manifestworks'));

/** Records the works. The result gives all of them as they were after each change, up to the moment of the call. */
export async function recordWorks(scene: Scene): Promise<() => Promise<Json[][]>> {
  const history = await scene.its.api.watch(WORKS);
  const initial = history.events.length;
  onTestFinished(() => history.stop());
  const versions = (works: Json[]) => works.map(({ metadata }) => metadata.resourceVersion).sort();
  return () =>
    eventually(async () => {
      const now = await scene.works();
      const works = new Map<string, Json>();
      const moments = history.events.map(({ type, object }) => {
        if (type === 'DELETED') works.delete(workPath(object));
        else works.set(workPath(object), object);
        return [...works.values()];
      });
      expect(versions([...works.values()])).toEqual(versions(now));
      return moments.slice(Math.max(0, initial - 1));
    });
}

/** The copies of an object that these works deliver to a cluster. */
export function copiesOf(works: Json[], cluster: string, name: string): Json[] {
  return works
    .filter(({ metadata }) => metadata.namespace === cluster && !metadata.deletionTimestamp)
    .flatMap(manifestsOf)
    .filter(({ metadata }) => metadata.name === name);
}

export function expectNeverAbsent(moments: Json[][], cluster: string, names: string[]) {
  expect(moments.length).toBeGreaterThan(1);
  expect(names.filter((name) => moments.some((works) => copiesOf(works, cluster, name).length === 0))).toEqual([]);
}

/** Waits until every copy of a ConfigMap in the mailbox has this value. */
export function expectValue(scene: Scene, cluster: string, name: string, value: string) {
  return eventually(async () => {
    const copies = copiesOf(await scene.works(), cluster, name);
    expect([...new Set(copies.map(({ data }) => data.value))]).toEqual([value]);
  });
}

/** Does what OCM's agent does when it has tried to apply this version of a work. */
export function reportApplied(scene: Scene, work: Json, status = 'True') {
  const condition = {
    type: 'Applied',
    status,
    observedGeneration: work.metadata.generation,
    reason: 'Tried',
    message: '',
    lastTransitionTime: '2025-01-01T00:00:00Z',
  };
  return scene.its.api.patch(`${workPath(work)}/status`, { status: { conditions: [condition] } });
}

/** A work that Bindery did not write. */
export async function createWork(scene: Scene, cluster: string, metadata: Json, manifests: Json[]) {
  await scene.its.api.raw('POST', '/api/v1/namespaces', JSON.stringify({ metadata: { name: cluster } }));
  return scene.its.api.create(`/apis/work.open-cluster-management.io/v1/namespaces/${cluster}/manifestworks`, {
    apiVersion: 'work.open-cluster-management.io/v1',
    kind: 'ManifestWork',
    metadata,
    spec: { workload: { manifests } },
  });
}
