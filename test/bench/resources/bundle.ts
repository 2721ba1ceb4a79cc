import assert from 'node:assert/strict';
import { brotliCompressSync, constants } from 'node:zlib';
import { stringify } from 'yaml';
import { eventually, until, type Json } from '../../support/api.js';
import type { Reachable } from '../hub.js';
import { Observer } from '../observer.js';

const GARDENER = 'resources.gardener.cloud';
const NAME = 'bundle';
const PATIENCE_MS = 180_000;

/** The manifests of one small application. Each version changes all of them. */
function application(namespace: string, name: string, version: string): Json[] {
  const selector = { app: name };
  const metadata = { name, namespace, labels: { ...selector, version } };
  const container = {
    name: 'app',
    image: `example.com/app:${version}`,
    ports: [{ containerPort: 8080 }],
    envFrom: [{ configMapRef: { name } }, { secretRef: { name } }],
    resources: { requests: { cpu: '100m', memory: '128Mi' } },
  };
  const template = { metadata: { labels: selector }, spec: { serviceAccountName: name, containers: [container] } };
  const password = Buffer.from(`${name}-${version}`).toString('base64');
  return [
    { apiVersion: 'v1', kind: 'ConfigMap', metadata, data: { [`settings-${version}`]: 'x'.repeat(1000) } },
    { apiVersion: 'v1', kind: 'Secret', metadata, data: { password } },
    { apiVersion: 'v1', kind: 'ServiceAccount', metadata },
    { apiVersion: 'v1', kind: 'Service', metadata, spec: { selector, ports: [{ port: 80, targetPort: 8080 }] } },
    {
      apiVersion: 'apps/v1',
      kind: 'Deployment',
      metadata,
      spec: { replicas: 2, selector: { matchLabels: selector }, template },
    },
  ];
}

const KINDS = application('', '', '');
const idOf = ({ kind, metadata, name = metadata.name }: Json) => `${kind}/${name}`;

/** `live` without the fields that `wanted` does not mention. */
function narrowed(live: Json, wanted: Json): Json {
  if (typeof live !== 'object' || typeof wanted !== 'object') return live;
  if (Array.isArray(live)) return live.map((item, index) => narrowed(item, wanted[index]));
  return Object.fromEntries(Object.keys(wanted).map((key) => [key, narrowed(live[key], wanted[key])]));
}

/** A ManagedResource, its Secret and its objects, in a namespace of their own. Each action gives its time. */
export class Bundle {
  private manifests: Json[] = [];
  /** The ManagedResource as it was when it first said that all was applied. */
  private applied: Json;

  private constructor(
    private readonly at: Reachable,
    readonly namespace: string,
    private readonly size: number,
    private readonly observer: Observer,
  ) {}

  static async open(at: Reachable, namespace: string, size: number) {
    await at.api.create('/api/v1/namespaces', { metadata: { name: namespace } });
    const path = `/apis/${GARDENER}/v1alpha1/namespaces/${namespace}/managedresources?`;
    return new Bundle(at, namespace, size, await eventually(() => Observer.start(at, path, PATIENCE_MS)));
  }

  private get resources() {
    return `/apis/${GARDENER}/v1alpha1/namespaces/${this.namespace}/managedresources`;
  }

  async create(spec: Json = {}) {
    const { api } = this.at;
    await api.create(this.collectionOf('v1', 'Secret'), { metadata: { name: NAME }, data: this.pack('v1') });
    const type = { apiVersion: `${GARDENER}/v1alpha1`, kind: 'ManagedResource' };
    const resource = { ...type, metadata: { name: NAME }, spec: { secretRefs: [{ name: NAME }], ...spec } };
    return this.timeApply(() => api.create(this.resources, resource));
  }

  update() {
    const data = this.pack('v2');
    return this.timeApply(() => this.at.api.patch(`${this.collectionOf('v1', 'Secret')}/${NAME}`, { data }));
  }

  /** Gardener deletes Deployments in the foreground, and no garbage collector runs here, so this does its part. */
  async delete() {
    const { api } = this.at;
    const deployments = this.collectionOf('apps/v1', 'Deployment');
    const history = await api.watch(deployments);
    let [isGone, read] = [false, 0];
    const collect = async () => {
      const news = history.events.slice(read, (read = history.events.length));
      for (const { metadata } of news.filter(({ type }) => type === 'MODIFIED').map(({ object }) => object)) {
        if (metadata.finalizers) await api.patch(`${deployments}/${metadata.name}`, { metadata: { finalizers: null } });
      }
      return isGone;
    };
    const gone = this.observer.next('"type":"DELETED"').finally(() => (isGone = true));
    const startedAt = performance.now();
    const [{ at }] = await Promise.all([gone, api.delete(`${this.resources}/${NAME}`), until(collect, PATIENCE_MS)]);
    history.stop();
    this.observer.stop();
    return at - startedAt;
  }

  /** Every object is as its manifest says, is in the inventory, and was so before success was reported. */
  async checkApplied() {
    const live = await this.objects();
    const ids = this.manifests.map(idOf).sort();
    assert.deepEqual([...live.keys()].sort(), ids);
    assert.deepEqual(this.applied.status.resources.map(idOf).sort(), ids);
    for (const manifest of this.manifests) {
      const object = live.get(idOf(manifest));
      assert.deepEqual(narrowed(object, manifest), manifest);
      assert.deepEqual(object.data, manifest.data);
      assert.equal(object.metadata.annotations[`${GARDENER}/origin`], `${this.namespace}/${NAME}`);
      const isEarlier = BigInt(object.metadata.resourceVersion) < BigInt(this.applied.metadata.resourceVersion);
      assert.ok(isEarlier, `${idOf(manifest)} was written after ResourcesApplied became True.`);
    }
  }

  async checkGone() {
    assert.deepEqual([...(await this.objects()).keys()], []);
  }

  /** By kind and name. */
  async objects(): Promise<Map<string, Json>> {
    const found = new Map<string, Json>();
    for (const { apiVersion, kind } of KINDS) {
      for (const item of await this.at.api.list(this.collectionOf(apiVersion, kind))) {
        if (item.metadata.name !== NAME) found.set(idOf({ kind, ...item }), { apiVersion, kind, ...item });
      }
    }
    return found;
  }

  async status(): Promise<Json> {
    return (await this.at.api.get(`${this.resources}/${NAME}`)).status;
  }

  private collectionOf(apiVersion: string, kind: string) {
    return `/${apiVersion === 'v1' ? 'api' : 'apis'}/${apiVersion}/namespaces/${this.namespace}/${kind.toLowerCase()}s`;
  }

  /** As Gardener's components do: YAML, compressed, under one key. */
  private pack(version: string) {
    const names = Array.from({ length: this.size / KINDS.length }, (_, index) => `app-${index}`);
    this.manifests = names.flatMap((name) => application(this.namespace, name, version));
    const text = this.manifests.map((each) => stringify(each, { aliasDuplicateObjects: false })).join('---\n');
    const packed = brotliCompressSync(text, { params: { [constants.BROTLI_PARAM_QUALITY]: 5 } });
    return { 'data.yaml.br': packed.toString('base64') };
  }

  private async timeApply(act: () => Promise<unknown>) {
    const succeeded = this.observer.next('"ApplyProgressing"').then(() => this.observer.next('"ApplySucceeded"'));
    const startedAt = performance.now();
    const [{ object, at }] = await Promise.all([succeeded, act()]);
    this.applied = object;
    return at - startedAt;
  }
}
