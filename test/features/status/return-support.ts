import { beforeEach, expect, onTestFinished } from 'vitest';
import { eventually, until, type Json } from '../../support/api.js';
import { expectOn } from '../../support/members.js';
import type { ProxiedRequest } from '../../support/proxy.js';
import { manifestsOf, type Scene } from '../../support/scene.js';
import type { TestCluster } from '../../support/servers.js';
import { reportApplied } from '../../support/works.js';

export const CONTROL = '/apis/control.kubestellar.io/v1alpha1';
export const CRDS = '/apis/apiextensions.k8s.io/v1/customresourcedefinitions';
export const COUNT = 'kubestellar.io/executing-count';
export const COPIED = 'managed-by.kubestellar.io/singletonstatus';
export const AGGREGATED = 'managed-by.kubestellar.io/multiwecstatus';
export const SINGLETON = { wantSingletonReportedState: true };
export const MULTI = { wantMultiWECReportedState: true };
export const TIME = '2025-01-01T00:00:00Z';
const apiVersion = 'control.kubestellar.io/v1alpha1';

export const podTemplate = (image: string, spec: Json = {}) => ({
  metadata: { labels: { a: 'b' } },
  spec: { containers: [{ name: 'c', image }], ...spec },
});
export const condition = (type: string, status = 'True', more: Json = {}) => ({
  type,
  status,
  reason: 'Because',
  lastTransitionTime: TIME,
  ...more,
});
/** A Deployment that has finished its rollout. */
export const rolledOut = (observedGeneration: number, replicas = 1) => ({
  observedGeneration,
  replicas,
  updatedReplicas: replicas,
  readyReplicas: replicas,
  availableReplicas: replicas,
  conditions: [condition('Available')],
});
export const isStatusWrite = ({ isWrite, path }: ProxiedRequest) =>
  isWrite && /\/(deployments|workstatuses|combinedstatuses|statuscollectors)\b/.test(path);

/** What the tests of status return share. Each test starts with no status object and no transform. */
export function useStatus(scene: Scene) {
  beforeEach(async () => {
    for (const resource of ['workstatuses', 'combinedstatuses', 'statuscollectors', 'customtransforms']) {
      for (const object of await scene.api.list(`${CONTROL}/${resource}`)) {
        await scene.api.raw('DELETE', pathOf(resource, object));
      }
    }
  });
  return new StatusScene(scene);
}

export function pathOf(resource: string, { metadata: { namespace, name } }: Json) {
  return `${CONTROL}${namespace ? `/namespaces/${namespace}` : ''}/${resource}/${name}`;
}

class StatusScene {
  private sentinels = 0;

  constructor(private readonly scene: Scene) {}

  path(name = '') {
    return `/apis/apps/v1/namespaces/${this.scene.namespace}/deployments${name && `/${name}`}`;
  }

  /** Returns its path. */
  async deployment(name: string, metadata: Json = {}, image = 'one', { api } = this.scene.wds) {
    const spec = { selector: { matchLabels: { a: 'b' } }, template: podTemplate(image) };
    await api.create(this.path(), { metadata: { name, ...metadata }, spec });
    return this.path(name);
  }

  clause(more: Json, matchLabels: Json = {}) {
    return this.scene.clause(matchLabels, { resources: ['deployments'], ...more });
  }

  collector(name: string, spec: Json) {
    const collector = { apiVersion, kind: 'StatusCollector', metadata: { name }, spec: { limit: 20, ...spec } };
    return this.scene.api.create(`${CONTROL}/statuscollectors`, collector);
  }

  transform(remove: string[]) {
    const spec = { apiGroup: 'apps', resource: 'deployments', remove };
    const transform = { apiVersion, kind: 'CustomTransform', metadata: { name: 'deployments' }, spec };
    return this.scene.api.create(`${CONTROL}/customtransforms`, transform);
  }

  /** Does what a member's own controller does, once the object is there. */
  async report(member: TestCluster, path: string, status: Json) {
    await expectOn(member, path);
    return member.api.patch(`${path}/status`, { status });
  }

  /** Does what KubeStellar's status add-on does for a pull member's Deployment. */
  async addOn(cluster: string, name: string, status: Json, labels: Json = {}, ref: Json = {}) {
    const { api, namespace } = this.scene;
    const collection = `${CONTROL}/namespaces/${cluster}/workstatuses`;
    const metadata = { name: `add-on-${ref.kind?.toLowerCase() ?? 'deployment'}-${name}`, labels };
    const type = { group: 'apps', version: 'v1', resource: 'deployments', kind: 'Deployment' };
    const spec = { sourceRef: { ...type, namespace, name, ...ref } };
    const path = `${collection}/${metadata.name}`;
    await until(() => api.find(`/api/v1/namespaces/${cluster}`));
    const stored =
      (await api.find(path)) ?? (await api.create(collection, { apiVersion, kind: 'WorkStatus', metadata, spec }));
    return api.replace(`${path}/status`, { ...stored, status });
  }

  /** Does what OCM's agent does, once the cluster's work holds this text. */
  async agentApplies(cluster: string, text: string) {
    const holdsText = (work: Json) => JSON.stringify(manifestsOf(work)).includes(text);
    await reportApplied(this.scene, await until(async () => (await this.scene.works(cluster)).find(holdsText)));
  }

  workStatuses() {
    return this.scene.api.list(`${CONTROL}/workstatuses`);
  }

  combined() {
    return this.scene.api.list(`${CONTROL}/combinedstatuses`);
  }

  /** Waits until the object's status is empty, and these are all its labels. */
  expectCleared(path: string, labels: Json = {}) {
    return eventually(async () => {
      const { metadata, status } = await this.scene.api.get(path);
      expect([metadata.labels ?? {}, status ?? {}]).toEqual([labels, {}]);
    });
  }

  async history(collection = this.path(), { api } = this.scene.wds) {
    const history = await api.watch(collection);
    onTestFinished(() => history.stop());
    return history;
  }

  /** Sends a new policy through every actor that writes status. What it writes is named "sentinel". */
  async sentinel() {
    const { scene } = this;
    const name = `sentinel-${++this.sentinels}`;
    await scene.configMap(name, { name });
    await scene.policy(name, [scene.clause({ name }, SINGLETON)], { clusterSelectors: [] });
    await expectOn(scene.wds, scene.path('configmaps', name), { metadata: { labels: { [COUNT]: '0' } } });
    await scene.expectCondition(name, { reason: 'SingletonCount' });
  }
}
