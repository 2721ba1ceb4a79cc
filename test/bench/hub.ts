import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import pLimit from 'p-limit';
import { packagePath } from '../../src/package-root.js';
import type { ApiServer } from '../../src/sandbox/api-server.js';
import { Child } from '../../src/sandbox/child.js';
import type { Sandbox } from '../../src/sandbox/sandbox.js';
import { Api } from '../support/api.js';

export const CLUSTER = 'member';
export const POLICIES = '/apis/control.kubestellar.io/v1alpha1/bindingpolicies';
export const BINDINGS = '/apis/control.kubestellar.io/v1alpha1/bindings';
export const WORKS = `/apis/work.open-cluster-management.io/v1/namespaces/${CLUSTER}/manifestworks`;
const CLUSTERS = '/apis/cluster.open-cluster-management.io/v1/managedclusters';
export const configMapsIn = (namespace: string) => `/api/v1/namespaces/${namespace}/configmaps`;

export interface Reachable {
  server: ApiServer;
  api: Api;
}

/** Runs `task` for each index from 0, a few at a time. */
export async function times(count: number, task: (index: number) => Promise<unknown>) {
  await pLimit(8).map(Array(count).keys(), async (index) => void (await task(index)));
}

/** An API server with one cluster in its inventory, and a `bindery run` process from dist. */
export class Hub {
  readonly api: Api;
  controller!: Child;
  /** Set once the cluster is a direct member. */
  member: Reachable | undefined;
  private starts = 0;

  private constructor(
    readonly dir: string,
    readonly server: ApiServer,
  ) {
    this.api = new Api(server);
  }

  /** Runs `use`, and then stops the controller, which the sandbox knows nothing of. */
  static async run<T>(sandbox: Sandbox, name: string, use: (hub: Hub) => Promise<T>, flags: string[] = []) {
    const hub = new Hub(sandbox.dir, await sandbox.startApiServer(name, flags));
    try {
      await hub.restartController();
      await hub.addCluster(CLUSTER);
      return await use(hub);
    } finally {
      await hub.controller.stop();
    }
  }

  async restartController() {
    await this.controller?.stop();
    const flags = [`--wds-kubeconfig=${this.server.kubeconfig}`, '--health-probe-bind-address=0'];
    const args = [
      packagePath('dist/cli/main.js'),
      'run',
      ...flags,
      '--metrics-bind-address=0',
      '--inspect-bind-address=0',
    ];
    const log = join(this.dir, `${this.server.name}-bindery-${++this.starts}.log`);
    // No BINDERY_ variable or NODE_OPTIONS of the caller's may change what is measured.
    this.controller = new Child(process.execPath, args, log, { PATH: process.env.PATH });
    await this.controller.waitUntil(() => this.controller.log().includes('"msg":"Ready"'));
  }

  addCluster(name: string) {
    return this.api.create(CLUSTERS, {
      apiVersion: 'cluster.open-cluster-management.io/v1',
      kind: 'ManagedCluster',
      metadata: { name },
      spec: { hubAcceptsClient: true },
    });
  }

  /** Gives the cluster an API server, and makes it a direct member. */
  async addMember(sandbox: Sandbox): Promise<Reachable> {
    const server = await sandbox.startApiServer(CLUSTER);
    await this.api.create('/api/v1/namespaces', { metadata: { name: 'bindery-system' } });
    await this.api.create('/api/v1/namespaces/bindery-system/secrets', {
      metadata: { name: `${CLUSTER}-kubeconfig` },
      stringData: { kubeconfig: readFileSync(server.kubeconfig, 'utf8') },
    });
    await this.api.patch(`${CLUSTERS}/${CLUSTER}`, { metadata: { annotations: { 'bindery.dev/delivery': 'direct' } } });
    return (this.member = { server, api: new Api(server) });
  }

  /** A policy for the ConfigMaps of one namespace that have the label `app: <name>`. `more` amends its clause. */
  createPolicy(name: string, namespace: string, more: object = {}) {
    const clause = { apiGroup: '', resources: ['configmaps'], namespaces: [namespace], ...more };
    return this.api.create(POLICIES, {
      apiVersion: 'control.kubestellar.io/v1alpha1',
      kind: 'BindingPolicy',
      metadata: { name },
      spec: { clusterSelectors: [{}], downsync: [{ ...clause, objectSelectors: [{ matchLabels: { app: name } }] }] },
    });
  }
}
