import assert from 'node:assert/strict';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { packagePath } from '../../src/package-root.js';
import { Child } from '../../src/sandbox/child.js';
import { eventually, type Json } from '../support/api.js';
import { CLUSTER, configMapsIn, type Hub, type Reachable } from './hub.js';
import { Workload } from './workload.js';

const NAME = 'floor';
const CRDS = '/apis/apiextensions.k8s.io/v1/customresourcedefinitions';
// Copies of the two types, with the same schemas. Bindery would serve a real Binding, and remove a real work.
export const GROUP = 'floor.example.com';
const BINDINGS = `/apis/${GROUP}/v1alpha1/bindings`;
const WORKS = `/apis/${GROUP}/v1/namespaces/${CLUSTER}/manifestworks`;

/** Starts the bare client on a copy of a workload that fits in one work. */
export async function startFloor(hub: Hub, model: Workload): Promise<{ floor: Workload; client: Child }> {
  const { api, server } = hub;
  const { binding, works } = await model.stored();
  assert.equal(works.length, 1);
  const floor = new Workload(hub, NAME, binding.spec.workload.namespaceScope.length, {
    bindings: BINDINGS,
    works: WORKS,
    hasStatus: false,
  });
  await floor.createObjects();
  const { items, metadata } = await api.get(configMapsIn(NAME));
  const named = (name: string) => items.find((item: Json) => item.metadata.name === name);
  const [ownBinding, ownWork] = JSON.parse(JSON.stringify([binding, works[0]]).replaceAll(model.name, NAME));
  for (const entry of ownBinding.spec.workload.namespaceScope) {
    entry.resourceVersion = named(entry.name).metadata.resourceVersion;
  }
  for (const manifest of ownWork.spec.workload.manifests) manifest.data = named(manifest.metadata.name).data;

  const settings = {
    url: server.url,
    ca: server.ca,
    token: server.token,
    namespace: NAME,
    resourceVersion: metadata.resourceVersion,
    binding: await storeCopy(hub, 'bindings.control.kubestellar.io', BINDINGS, ownBinding),
    work: await storeCopy(hub, 'manifestworks.work.open-cluster-management.io', WORKS, ownWork),
    member: hub.member && (await prepareMember(hub.member, model)),
  };
  return { floor, client: await startBare(hub, 'floor-client.js', settings, () => floor.observe()) };
}

/** Runs a script of this folder until it is watching and `ready` has resolved. The caller stops it. */
export async function startBare(hub: Hub, script: string, settings: Json, ready: () => Promise<unknown>) {
  const path = join(hub.dir, `${script}.json`);
  writeFileSync(path, JSON.stringify(settings), { mode: 0o600 });
  const client = new Child(process.execPath, [packagePath('test/bench', script), path], `${path}.log`, {});
  try {
    await client.waitUntil(() => client.log().includes('watching'));
    await ready();
  } catch (error) {
    await client.stop();
    throw error;
  }
  return client;
}

export async function assertSameWrites(product: Workload, floor: Workload) {
  const [ours, bare] = [await product.stored(), await floor.stored()];
  for (const pair of [
    [ours.binding, bare.binding],
    [ours.works[0], bare.works[0]],
  ]) {
    assertSameSize(pair[0].kind, pair);
    for (const { metadata } of pair) assert.equal(metadata.managedFields, undefined);
  }
}

export function assertSameSize(what: string, pair: Json[]) {
  const [a = 0, b = 0] = pair.map((object) => JSON.stringify(object).length);
  assert.ok(Math.abs(a - b) < a * 0.05, `Bindery's ${what} has ${a} bytes and the floor's ${b}.`);
}

/** The relay's objects get marks as long as Bindery's, under another name so that Bindery does not watch them. */
async function prepareMember({ server: { url, ca, token }, api }: Reachable, model: Workload) {
  await api.create('/api/v1/namespaces', { metadata: { name: NAME } });
  const [{ metadata }] = await api.list(model.objectsPath);
  const marks = JSON.stringify({ labels: metadata.labels, annotations: metadata.annotations });
  return {
    url,
    ca,
    token,
    marks: JSON.parse(marks.replaceAll('bindery.dev', 'example.com').replace(`"${model.name}"`, `"${NAME}"`)),
    works: WORKS,
  };
}

export async function storeCopy({ api }: Hub, crdName: string, collection: string, original: Json) {
  const { spec } = await api.get(`${CRDS}/${crdName}`);
  await api.create(CRDS, { metadata: { name: `${spec.names.plural}.${GROUP}` }, spec: { ...spec, group: GROUP } });
  const copy = {
    ...original,
    apiVersion: original.apiVersion.replace(/.*\//, `${GROUP}/`),
    metadata: { ...original.metadata, resourceVersion: undefined, managedFields: undefined },
  };
  const path = `${collection}/${copy.metadata.name}`;
  const created = await eventually(() => api.create(collection, copy));
  return { path, object: copy.status ? await api.patch(`${path}/status`, { status: copy.status }) : created };
}
