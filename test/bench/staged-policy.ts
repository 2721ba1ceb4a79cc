import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import { until, type Json } from '../support/api.js';
import { ALL_WORKS, configMapsIn, POLICIES, times, worksIn, type Hub } from './hub.js';
import { Observer } from './observer.js';

export const OWN_KINDS = '/apis/bindery.dev/v1alpha1';
const PATIENCE_MS = 180_000;

export const newValue = () => randomBytes(128).toString('hex');

export function appliedStatus({ metadata }: Json, reason = 'Applied', message = '') {
  const applied = { type: 'Applied', status: 'True', reason, message, observedGeneration: metadata.generation };
  return { status: { conditions: [{ ...applied, lastTransitionTime: '2025-01-01T00:00:00Z' }] } };
}

const isApplied = ({ metadata, status }: Json) => status?.conditions?.[0]?.observedGeneration === metadata.generation;

/** ConfigMaps that go to a canary and then to the other clusters. The benchmark is the clusters' work agent. */
export class StagedPolicy {
  private works!: Observer;
  private state!: Observer;
  private revisions = 1;
  private lastValue = '';

  private constructor(
    private readonly hub: Hub,
    readonly name: string,
    private readonly clusters: number,
  ) {}

  /** One whose first revision is everywhere. `rest` amends the second stage. */
  static async deliver(hub: Hub, name: string, shape: { clusters: number; objects: number }, rest: object = {}) {
    const policy = new StagedPolicy(hub, name, shape.clusters);
    const { api } = hub;
    await api.create('/api/v1/namespaces', { metadata: { name } });
    await times(shape.objects, (index) => {
      const metadata = { name: `object-${index}`, labels: { app: name } };
      return api.create(configMapsIn(name), { metadata, data: { value: newValue() } });
    });
    await times(shape.clusters, (index) => hub.addCluster(`${name}-${index}`, { fleet: name, index: String(index) }));
    const stages = [
      { name: 'canary', clusterSelectors: [{ matchLabels: { index: '0' } }] },
      { name: 'rest', clusterSelectors: [{}], ...rest },
    ];
    const strategy = { apiVersion: 'bindery.dev/v1alpha1', kind: 'RolloutStrategy', metadata: { name } };
    await api.create(`${OWN_KINDS}/rolloutstrategies`, { ...strategy, spec: { settle: '10ms', stages } });
    policy.works = await Observer.start(hub, policy.worksPath, PATIENCE_MS);
    policy.state = await Observer.start(
      hub,
      `${OWN_KINDS}/policystates?fieldSelector=metadata.name%3D${name}`,
      PATIENCE_MS,
    );
    await policy.completing(() =>
      api.create(POLICIES, {
        apiVersion: 'control.kubestellar.io/v1alpha1',
        kind: 'BindingPolicy',
        metadata: { name, annotations: { 'bindery.dev/rollout': name } },
        spec: {
          clusterSelectors: [{ matchLabels: { fleet: name } }],
          downsync: [
            {
              apiGroup: '',
              resources: ['configmaps'],
              namespaces: [name],
              objectSelectors: [{ matchLabels: { app: name } }],
            },
          ],
        },
      }),
    );
    return policy;
  }

  get worksPath() {
    return `${ALL_WORKS}?labelSelector=transport.kubestellar.io/originOwnerReferenceBindingKey%3D${this.name}`;
  }

  /** The time from an edit until its rollout is complete. */
  async rollOut(): Promise<number> {
    const value = newValue();
    const startedAt = performance.now();
    const at = await this.completing(() => this.edit(value));
    return at - startedAt;
  }

  /** With two clusters: the time from the sending of the canary's report until the other's work has the edit. */
  async openSecondStage(quietMs: number): Promise<number> {
    const value = newValue();
    const inMailbox = (index: number) =>
      this.works.next(value, ({ metadata }) => metadata.namespace === `${this.name}-${index}`);
    const [canary, second] = [inMailbox(0), inMailbox(1)];
    await this.edit(value);
    const { object } = await canary;
    await Promise.all([this.works.quietFor(quietMs), this.state.quietFor(quietMs)]);
    const startedAt = performance.now();
    const [opened] = await Promise.all([second, this.apply(object)]);
    assert.ok(opened.at > startedAt, 'The second stage opened before the canary had reported.');
    await this.completing(() => this.apply(opened.object));
    await this.state.quietFor(quietMs);
    return opened.at - startedAt;
  }

  /** Each cluster has the last edit, and the policy says so. */
  async verify() {
    const { api } = this.hub;
    const works = await api.list(this.worksPath);
    assert.equal(works.filter((work) => JSON.stringify(work.spec).includes(this.lastValue)).length, this.clusters);
    await until(async () => {
      const { conditions } = (await api.get(`${POLICIES}/${this.name}`)).status;
      return conditions.some(({ type, status }: Json) => type === 'RolledOut' && status === 'True');
    });
  }

  private edit(value: string) {
    this.revisions += 1;
    this.lastValue = value;
    return this.hub.api.patch(`${configMapsIn(this.name)}/object-0`, { data: { value } });
  }

  private apply(work: Json) {
    const { namespace, name } = work.metadata;
    return this.hub.api.patch(`${worksIn(namespace)}/${name}/status`, appliedStatus(work));
  }

  /** Applies every work that is written from `begin` on, and gives the moment at which the latest revision became stable. */
  private async completing(begin: () => Promise<unknown>): Promise<number> {
    const replies: Promise<unknown>[] = [];
    const stop = this.works.each((work) => isApplied(work) || replies.push(this.apply(work)));
    const complete = this.state.next('"Complete"', ({ spec }) =>
      spec.rollout.stable?.startsWith(`${this.name}-${this.revisions}-`),
    );
    const [{ at }] = await Promise.all([complete, begin()]);
    stop();
    await Promise.all(replies);
    return at;
  }
}
