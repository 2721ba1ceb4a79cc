import assert from 'node:assert/strict';
import { eventually, until, type Json } from '../support/api.js';
import {
  createDeployment,
  DEPLOYMENT,
  deploymentsIn,
  reportsIn,
  rolledOut,
  SELECTS_DEPLOYMENTS,
} from './deployment.js';
import { CLUSTER, POLICIES, times, type Hub } from './hub.js';
import { Observer } from './observer.js';
import { cpuMs as cpuMsOf } from './usage.js';
import { QUIET_MS } from './workload.js';

const NAME = 'bench';
const KUBESTELLAR = 'control.kubestellar.io/v1alpha1';
const COMBINED = `/apis/${KUBESTELLAR}/namespaces/${NAME}/combinedstatuses`;
const HEALTHY = rolledOut(1, 'All is well.');
/** One row, however many clusters there are. */
const COLLECTOR = {
  filter: 'has(returned.status.replicas) && returned.status.replicas == obj.spec.replicas',
  combinedFields: [
    { name: 'clusters', type: 'COUNT' },
    { name: 'unavailable', type: 'SUM', subject: 'returned.status.unavailableReplicas' },
  ],
};

export interface Cost {
  latencyMs: number;
  cpuMs: number;
}

/** Clusters that all run one Deployment. The benchmark is their work agent and their status add-on. */
export class PullClusters {
  private observers!: { deployment: Observer; combined: Observer };
  /** Each cluster's `unavailableReplicas`. A report raises one above all others, so that both results change. */
  private readonly unavailable: number[];
  private reports = 0;

  private constructor(
    private readonly hub: Hub,
    private readonly count: number,
  ) {
    this.unavailable = Array<number>(count).fill(1);
  }

  static async start(hub: Hub, count: number) {
    const clusters = new PullClusters(hub, count);
    await times(count - 1, (index) => hub.addCluster(nameOf(index + 1)));
    await createDeployment(hub.api, NAME);
    const collector = { apiVersion: KUBESTELLAR, kind: 'StatusCollector', metadata: { name: NAME }, spec: COLLECTOR };
    await hub.api.create(`/apis/${KUBESTELLAR}/statuscollectors`, collector);
    const wishes = { wantMultiWECReportedState: true, statusCollectors: [NAME] };
    await hub.createPolicy(NAME, NAME, { ...SELECTS_DEPLOYMENTS, ...wishes });
    await times(count, (index) => clusters.pull(index));
    await eventually(() => clusters.verify());
    clusters.observers = {
      deployment: await Observer.start(hub, `${deploymentsIn(NAME)}?fieldSelector=metadata.name%3D${DEPLOYMENT}`),
      combined: await Observer.start(hub, `${COMBINED}?labelSelector=status.kubestellar.io/name%3D${DEPLOYMENT}`),
    };
    return clusters;
  }

  /** From one cluster's report until both results show it. The CPU is counted until things are at rest. */
  async report(): Promise<Cost> {
    const { deployment, combined } = this.observers;
    const { processes } = this.hub.bindery;
    const index = (++this.reports * 37) % this.count;
    this.unavailable[index] = this.reports + 1;
    const seen = Promise.all([
      deployment.next(`"unavailableReplicas":${this.reports + 1},`),
      combined.next(`"float":"${this.total}"`),
    ]);
    await deployment.quietFor(QUIET_MS);

    const cpuBefore = cpuMsOf(processes);
    const startedAt = performance.now();
    const [[aggregated, collected]] = await Promise.all([seen, this.send(index)]);
    await Promise.all([deployment.quietFor(QUIET_MS), combined.quietFor(QUIET_MS)]);
    const cpuMs = cpuMsOf(processes) - cpuBefore;

    this.assertResults(aggregated.object, collected.object);
    return { latencyMs: Math.max(aggregated.at, collected.at) - startedAt, cpuMs };
  }

  async verify() {
    const { api } = this.hub;
    const combined = await api.list(COMBINED);
    assert.equal(combined.length, 1);
    this.assertResults(await api.get(`${deploymentsIn(NAME)}/${DEPLOYMENT}`), combined[0]);
    const { status } = await api.get(`${POLICIES}/${NAME}`);
    assert.deepEqual(status.rollup, { upToDate: this.count, pending: 0, failing: 0, unreachable: 0 });
  }

  private get total() {
    return this.unavailable.reduce((sum, each) => sum + each);
  }

  private assertResults({ metadata, status }: Json, { results }: Json) {
    const unavailableReplicas = Math.max(...this.unavailable);
    assert.deepEqual(status, { ...HEALTHY, observedGeneration: metadata.generation, unavailableReplicas });
    const columns = [this.count, this.total].map((value) => ({ type: 'Number', float: String(value) }));
    assert.deepEqual(results, [{ name: NAME, columnNames: ['clusters', 'unavailable'], rows: [{ columns }] }]);
  }

  /** Says that the cluster's work is applied, and sends its first report. */
  private async pull(index: number) {
    const { api } = this.hub;
    const works = `/apis/work.open-cluster-management.io/v1/namespaces/${nameOf(index)}/manifestworks`;
    const { apiVersion, kind, metadata } = await until(async () => (await api.list(works))[0]);
    const { name, uid, labels, generation: observedGeneration } = metadata;
    const applied = { type: 'Applied', status: 'True', reason: 'Applied', message: '', observedGeneration };
    const conditions = [{ ...applied, lastTransitionTime: '2025-01-01T00:00:00Z' }];
    await api.patch(`${works}/${name}/status`, { status: { conditions } });
    const type = { group: 'apps', version: 'v1', resource: 'deployments', kind: 'Deployment' };
    await api.create(reportsIn(nameOf(index)), {
      apiVersion: KUBESTELLAR,
      kind: 'WorkStatus',
      metadata: { name: DEPLOYMENT, labels, ownerReferences: [{ apiVersion, kind, name, uid }] },
      spec: { sourceRef: { ...type, namespace: NAME, name: DEPLOYMENT } },
    });
    await this.send(index);
  }

  private send(index: number) {
    const status = { ...HEALTHY, unavailableReplicas: this.unavailable[index] };
    return this.hub.api.patch(`${reportsIn(nameOf(index))}/${DEPLOYMENT}/status`, { status });
  }
}

/** The first is the one that every hub has. */
function nameOf(index: number) {
  return index === 0 ? CLUSTER : `pull-${index}`;
}
