import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import { eventually, type Json } from '../support/api.js';
import { BINDINGS, CLUSTER, configMapsIn, POLICIES, times, WORKS, type Hub } from './hub.js';
import { Observer } from './observer.js';

export const QUIET_MS = 40;
const SETTLE_TIMEOUT_MS = 180_000;
const newValue = () => randomBytes(128).toString('hex');

export interface Sample {
  bindingMs: number;
  workMs: number;
  /** Only with a direct member. */
  memberMs?: number;
}

export const toWork = (samples: Sample[]) => samples.map(({ workMs }) => workMs);
export const toMember = (samples: Sample[]) => samples.map(({ memberMs }) => memberMs!);
export const toBinding = (samples: Sample[]) => samples.map(({ bindingMs }) => bindingMs);

function assertApplied({ metadata, status }: Json) {
  const applied = status?.conditions?.find(({ type }: Json) => type === 'Applied');
  assert.deepEqual([applied?.status, applied?.observedGeneration], ['True', metadata.generation]);
}

/** ConfigMaps of 256 bytes, with their Binding and works. The namespace, the label and the policy share a name. */
export class Workload {
  private observers!: { binding: Observer; works: Observer; member: Observer | undefined };
  private edits = 0;

  constructor(
    private readonly hub: Hub,
    readonly name: string,
    private readonly size: number,
    /** Whether its writer also keeps the Binding's status. */
    private readonly records = { bindings: BINDINGS, works: WORKS, hasStatus: true },
  ) {}

  /** One that Bindery has delivered. */
  static async deliver(hub: Hub, name: string, size: number) {
    const workload = new Workload(hub, name, size);
    await workload.createObjects();
    await hub.createPolicy(name, name);
    await workload.observe();
    return workload;
  }

  private get worksPath() {
    return `${this.records.works}?labelSelector=transport.kubestellar.io/originOwnerReferenceBindingKey%3D${this.name}`;
  }

  get objectsPath() {
    return `${configMapsIn(this.name)}?labelSelector=app%3D${this.name}`;
  }

  async createObjects() {
    const { api } = this.hub;
    await api.create('/api/v1/namespaces', { metadata: { name: this.name } });
    await times(this.size, (index) => {
      const metadata = { name: `object-${index}`, labels: { app: this.name } };
      return api.create(configMapsIn(this.name), { metadata, data: { value: newValue() } });
    });
  }

  async observe() {
    await eventually(() => this.verify(), SETTLE_TIMEOUT_MS);
    this.observers = {
      binding: await Observer.start(this.hub, `${this.records.bindings}?fieldSelector=metadata.name%3D${this.name}`),
      works: await Observer.start(this.hub, this.worksPath),
      member: this.hub.member && (await Observer.start(this.hub.member, this.objectsPath)),
    };
  }

  async stored(): Promise<{ binding: Json; works: Json[] }> {
    const { api } = this.hub;
    return { binding: await api.get(`${this.records.bindings}/${this.name}`), works: await api.list(this.worksPath) };
  }

  /** Edits one object, times the results from the sending of that request, and waits for things to come to rest. */
  async edit(): Promise<Sample> {
    const { binding, works, member } = this.observers;
    // A prime stride reaches every part of a large policy.
    const name = `object-${(this.edits++ * 37) % this.size}`;
    const value = newValue();
    const path = `${configMapsIn(this.name)}/${name}`;
    const generation = await this.bindingGeneration();
    const seen = Promise.all([binding.next(`"generation":${generation + 1},`), works.next(value), member?.next(value)]);
    const status = this.records.hasStatus && binding.next(`"observedGeneration":${generation + 1}`);
    await binding.quietFor(QUIET_MS);

    const startedAt = performance.now();
    const [edited, [bound, wrapped, applied]] = await Promise.all([
      this.hub.api.patch(path, { data: { value } }),
      seen,
      status,
    ]);

    const entry = bound.object.spec.workload.namespaceScope.find((each: Json) => each.name === name);
    assert.equal(entry.resourceVersion, edited.metadata.resourceVersion);
    if (member) await eventually(async () => (await this.stored()).works.forEach(assertApplied));
    await Promise.all([binding.quietFor(QUIET_MS), works.quietFor(QUIET_MS)]);
    return {
      bindingMs: bound.at - startedAt,
      workMs: wrapped.at - startedAt,
      memberMs: applied && applied.at - startedAt,
    };
  }

  /** Takes one object's label away, times its removal, and gives the label back. */
  async deselect(): Promise<Sample> {
    const { binding, works } = this.observers;
    const name = `object-${this.edits++ % this.size}`;
    const relabel = async (app: string | null) => {
      const isDone = ({ spec }: Json) => JSON.stringify(spec).includes(`"name":"${name}"`) === (app !== null);
      const seen = Promise.all([binding.next('', isDone), works.next('', isDone)]);
      const startedAt = performance.now();
      await this.hub.api.patch(`${configMapsIn(this.name)}/${name}`, { metadata: { labels: { app } } });
      const [bound, wrapped] = await seen;
      await Promise.all([binding.quietFor(QUIET_MS), works.quietFor(QUIET_MS)]);
      return { bindingMs: bound.at - startedAt, workMs: wrapped.at - startedAt };
    };
    const sample = await relabel(null);
    await relabel(this.name);
    return sample;
  }

  /** Deletes the policy, and waits until Bindery has cleared up. */
  async withdraw() {
    const { api } = this.hub;
    await api.delete(`${POLICIES}/${this.name}`);
    await eventually(async () => assert.equal(await api.find(`${POLICIES}/${this.name}`), undefined));
  }

  /** The Binding, the works and any direct member hold exactly the selected objects, as they are now. */
  async verify() {
    const { binding, works } = await this.stored();
    const objects = await this.hub.api.list(this.objectsPath);
    const versions = (items: Json[]) => items.map(({ name, resourceVersion }) => `${name} ${resourceVersion}`).sort();
    const values = (items: Json[]) => items.map(({ metadata, data }) => `${metadata.name} ${data.value}`).sort();
    assert.equal(objects.length, this.size);
    assert.deepEqual(binding.spec.destinations, [{ clusterId: CLUSTER }]);
    assert.deepEqual(versions(binding.spec.workload.namespaceScope), versions(objects.map(({ metadata }) => metadata)));
    assert.deepEqual(values(works.flatMap(({ spec }) => spec.workload.manifests)), values(objects));
    if (this.records.hasStatus) assert.equal(binding.status.observedGeneration, binding.metadata.generation);
    if (!this.hub.member) return;
    assert.deepEqual(values(await this.hub.member.api.list(configMapsIn(this.name))), values(objects));
    works.forEach(assertApplied);
  }

  private async bindingGeneration(): Promise<number> {
    return (await this.hub.api.get(`${this.records.bindings}/${this.name}`)).metadata.generation;
  }
}
