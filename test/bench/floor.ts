import assert from 'node:assert/strict';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { packagePath } from '../../src/util/package-root.js';
import { eventually, type Json } from '../support/api.js';
import { Contender } from './contender.js';
import { NAMESPACE } from './estate.js';
import {
  ALL_WORKS,
  BINDINGS as REAL_BINDINGS,
  CLUSTER,
  CLUSTERS,
  configMapsIn,
  POLICIES,
  worksIn,
  type Hub,
  type Reachable,
} from './hub.js';
import { Workload } from './workload.js';

const NAME = 'floor';
const CRDS = '/apis/apiextensions.k8s.io/v1/customresourcedefinitions';
// Copies of the two types, with the same schemas. Bindery would serve a real Binding, and remove a real work.
export const GROUP = 'floor.example.com';
const BINDINGS = `/apis/${GROUP}/v1alpha1/bindings`;
const WORKS = `/apis/${GROUP}/v1/namespaces/${CLUSTER}/manifestworks`;

/** A bare client: a script of this folder, in a process of its own. */
export class Floor extends Contender {
  readonly quietMs = 1000;

  constructor(
    private readonly hub: Hub,
    private readonly script: string,
    private readonly settings: () => Promise<Json>,
    private readonly readyText = 'watching',
  ) {
    super('The floor', hub.dir);
  }

  /** Keeps up the Bindings and works that Bindery left, which must not be running. */
  static inPlace(hub: Hub) {
    const holders = async (collection: string, pathOf: (metadata: Json) => string) =>
      (await hub.api.list(collection)).map((object) => ({
        path: `${pathOf(object.metadata)}/${object.metadata.name}`,
        object,
      }));
    return new Floor(hub, 'floor-client.js', async () => ({
      namespace: NAMESPACE,
      statusAfterMs: 500,
      resourceVersion: (await hub.api.get(`${configMapsIn(NAMESPACE)}?limit=1`)).metadata.resourceVersion,
      bindings: await holders(REAL_BINDINGS, () => REAL_BINDINGS),
      works: await holders(ALL_WORKS, ({ namespace }) => worksIn(namespace)),
    }));
  }

  /** Works beside Bindery, on a copy of a workload that fits in one work. */
  static async beside(hub: Hub, model: Workload): Promise<{ workload: Workload; client: Floor }> {
    const { binding, works } = await model.stored();
    assert.equal(works.length, 1);
    const records = { bindings: BINDINGS, works: WORKS, hasStatus: false };
    const workload = new Workload(hub, NAME, binding.spec.workload.namespaceScope.length, records);
    await workload.createObjects();
    const { items, metadata } = await hub.api.get(configMapsIn(NAME));
    const named = (name: string) => items.find((item: Json) => item.metadata.name === name);
    const [ownBinding, ownWork] = JSON.parse(JSON.stringify([binding, works[0]]).replaceAll(model.name, NAME));
    for (const entry of ownBinding.spec.workload.namespaceScope) {
      entry.resourceVersion = named(entry.name).metadata.resourceVersion;
    }
    for (const manifest of ownWork.spec.workload.manifests) manifest.data = named(manifest.metadata.name).data;

    const ofBinding = [`${POLICIES}/${model.name}`, '/api/v1/namespaces/kube-system'];
    const settings = {
      namespace: NAME,
      resourceVersion: metadata.resourceVersion,
      bindings: [await storeCopy(hub, 'bindings.control.kubestellar.io', BINDINGS, ownBinding)],
      works: [await storeCopy(hub, 'manifestworks.work.open-cluster-management.io', WORKS, ownWork)],
      // What confirms a removal. A work's also looks for another policy that wants the object.
      context: {
        namespaceScope: ofBinding,
        manifests: [...ofBinding, `/api/v1/namespaces/${NAME}`, `${CLUSTERS}/${CLUSTER}`, `${POLICIES}?limit=500`],
      },
      member: hub.member && (await prepareMember(hub.member, model)),
    };
    return { workload, client: new Floor(hub, 'floor-client.js', () => Promise.resolve(settings)) };
  }

  /** Has started when it has listed the metadata of the collections, and found at least `least` objects. */
  static listing(hub: Hub, collections: string[], least: number) {
    return new Floor(hub, 'list-client.js', () => Promise.resolve({ collections, least }), 'listed');
  }

  async start() {
    const { url, ca, token } = this.hub.server;
    const path = join(this.dir, `${this.script}.json`);
    writeFileSync(path, JSON.stringify({ url, ca, token, ...(await this.settings()) }), { mode: 0o600 });
    await this.spawn(process.execPath, [packagePath('test/bench', this.script), path], this.readyText);
  }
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
