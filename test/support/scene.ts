import { pino } from 'pino';
import { afterEach, beforeAll, beforeEach, expect } from 'vitest';
import { Controller, type ControllerOptions } from '../../cluster/controller.js';
import { eventually, type Api, type Json } from './api.js';
import { FaultProxy } from './proxy.js';
import type { TestCluster } from './servers.js';

export const POLICIES = '/apis/control.kubestellar.io/v1alpha1/bindingpolicies';
export const BINDINGS = '/apis/control.kubestellar.io/v1alpha1/bindings';
export const CLUSTERS = '/apis/cluster.open-cluster-management.io/v1/managedclusters';
export const WORKS = '/apis/work.open-cluster-management.io/v1/manifestworks';
export const NAMESPACES = '/api/v1/namespaces';
const KUBESTELLAR = 'control.kubestellar.io/v1alpha1';

export const workPath = ({ metadata }: Json) =>
  `/apis/work.open-cluster-management.io/v1/namespaces/${metadata.namespace}/manifestworks/${metadata.name}`;
export const manifestsOf = (work: Json): Json[] => work.spec.workload?.manifests ?? [];
export const entriesOf = (binding: Json): Json[] => [
  ...(binding.spec?.workload?.clusterScope ?? []),
  ...(binding.spec?.workload?.namespaceScope ?? []),
];

let scenes = 0;

/** A hub for each test of a file: a fresh namespace, no policies, no clusters and no works. */
export function useScene(wds: TestCluster, its: TestCluster = wds): Scene {
  const scene = new Scene(wds, its);
  beforeAll(async () => {
    const installer = await Controller.create({ wds: wds.kubeconfig, its: its.kubeconfig });
    await installer.ensureCrds();
    await installer.stop();
  });
  beforeEach(() => scene.open());
  afterEach(() => scene.close());
  return scene;
}

export class Scene {
  namespace = '';
  /** What this test's controllers have logged. */
  logs: Json[] = [];
  private controllers: Controller[] = [];
  private proxies: FaultProxy[] = [];

  constructor(
    readonly wds: TestCluster,
    readonly its: TestCluster,
  ) {}

  get api(): Api {
    return this.wds.api;
  }

  async open() {
    this.logs = [];
    this.namespace = `scene-${++scenes}`;
    await this.api.create(NAMESPACES, { metadata: { name: this.namespace } });
  }

  async close() {
    await Promise.all(this.controllers.splice(0).map((controller) => controller.stop()));
    await Promise.all(this.proxies.splice(0).map((proxy) => proxy.close()));
    await purge(this.api, POLICIES, ({ metadata }) => `${POLICIES}/${metadata.name}`);
    await purge(this.api, BINDINGS, ({ metadata }) => `${BINDINGS}/${metadata.name}`);
    await purge(this.its.api, WORKS, workPath);
    await purge(this.its.api, CLUSTERS, ({ metadata }) => `${CLUSTERS}/${metadata.name}`);
    expect(this.logs.filter(({ level }) => level >= 50)).toEqual([]);
  }

  /** A controller that has not been started. It is stopped when the test ends. */
  async create(options: ControllerOptions = {}): Promise<Controller> {
    const logger = pino({ level: 'debug' }, { write: (line) => void this.logs.push(JSON.parse(line)) });
    const its = this.its === this.wds ? undefined : this.its.kubeconfig;
    const controller = await Controller.create({ wds: this.wds.kubeconfig, its, logger, ...options });
    this.controllers.push(controller);
    return controller;
  }

  async start(options: ControllerOptions = {}): Promise<Controller> {
    const controller = await this.create(options);
    await controller.start();
    return controller;
  }

  /** Pass its kubeconfig to `start`. It is closed when the test ends. */
  async proxy(cluster = this.wds): Promise<FaultProxy> {
    const proxy = await FaultProxy.start(cluster.server);
    this.proxies.push(proxy);
    return proxy;
  }

  cluster(name: string, labels: Record<string, string> = {}) {
    const type = { apiVersion: 'cluster.open-cluster-management.io/v1', kind: 'ManagedCluster' };
    return this.its.api.create(CLUSTERS, { ...type, metadata: { name, labels }, spec: { hubAcceptsClient: true } });
  }

  /** The path of a core collection in this test's namespace, or of one of its objects. */
  path(resource: string, name?: string) {
    return `${NAMESPACES}/${this.namespace}/${resource}${name === undefined ? '' : `/${encodeURIComponent(name)}`}`;
  }

  configMap(name: string, labels: Record<string, string> = {}, data: Record<string, string> = { value: '1' }) {
    return this.api.create(this.path('configmaps'), { metadata: { name, labels }, data });
  }

  /** A clause for this test's ConfigMaps that have these labels. */
  clause(matchLabels: Record<string, string> = {}, more: Json = {}) {
    return { resources: ['configmaps'], namespaces: [this.namespace], objectSelectors: [{ matchLabels }], ...more };
  }

  /** It selects every cluster, unless `spec` says otherwise. */
  policy(name: string, downsync: Json[], spec: Json = {}, metadata: Json = {}) {
    return this.api.create(POLICIES, {
      apiVersion: KUBESTELLAR,
      kind: 'BindingPolicy',
      metadata: { name, ...metadata },
      spec: { clusterSelectors: [{}], downsync, ...spec },
    });
  }

  binding(name: string, spec: Json, metadata: Json = {}) {
    return this.api.create(BINDINGS, {
      apiVersion: KUBESTELLAR,
      kind: 'Binding',
      metadata: { name, ...metadata },
      spec,
    });
  }

  async works(cluster?: string): Promise<Json[]> {
    return (await this.its.api.list(WORKS)).filter(
      ({ metadata }) => (cluster ?? metadata.namespace) === metadata.namespace,
    );
  }

  async manifests(cluster: string): Promise<Json[]> {
    return (await this.works(cluster)).flatMap(manifestsOf);
  }

  /** Waits until the cluster's mailbox holds exactly these names, with no removal under way. */
  expectMailbox(cluster: string, names: string[]) {
    return eventually(async () => {
      const works = await this.works(cluster);
      expect(
        works
          .flatMap(manifestsOf)
          .map(({ metadata }) => metadata.name)
          .sort(),
      ).toEqual(names.toSorted());
      expect(works.filter(({ metadata }) => metadata.annotations?.['bindery.dev/removing'])).toEqual([]);
      return works;
    });
  }

  /** Waits until the Binding lists exactly these names, and these clusters if they are given. */
  expectBinding(name: string, names: string[], clusters?: string[]) {
    return eventually(async () => {
      const binding = await this.api.get(`${BINDINGS}/${name}`);
      expect(
        entriesOf(binding)
          .map((entry) => entry.name)
          .sort(),
      ).toEqual(names.toSorted());
      if (clusters) expect((binding.spec.destinations ?? []).map(({ clusterId }: Json) => clusterId)).toEqual(clusters);
      return binding;
    });
  }

  /** Waits until the policy's status is for its present generation and has a condition like this one. */
  expectCondition(name: string, condition: Json) {
    return eventually(async () => {
      const policy = await this.api.get(`${POLICIES}/${name}`);
      expect(policy.status?.observedGeneration).toBe(policy.metadata.generation);
      expect(policy.status.conditions).toContainEqual(expect.objectContaining(condition));
      return policy;
    });
  }

  expectSynced(name: string) {
    return this.expectCondition(name, { type: 'Synced', status: 'True' });
  }

  expectError(name: string, pattern: RegExp) {
    return eventually(async () => {
      const policy = await this.expectCondition(name, { type: 'Synced', status: 'False' });
      expect(policy.status.errors).toContainEqual(expect.stringMatching(pattern));
      return policy;
    });
  }
}

async function purge(api: Api, collection: string, pathOf: (object: Json) => string) {
  for (const object of await api.list(collection)) {
    const unfinalize = JSON.stringify({ metadata: { finalizers: null } });
    if (object.metadata.finalizers) await api.raw('PATCH', pathOf(object), unfinalize, 'application/merge-patch+json');
    await api.raw('DELETE', pathOf(object));
  }
}
