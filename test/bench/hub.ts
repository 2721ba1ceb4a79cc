import { readFileSync } from 'node:fs';
import pLimit from 'p-limit';
import type { ApiServer } from '../../src/tools/sandbox/api-server.js';
import type { Sandbox } from '../../src/tools/sandbox/sandbox.js';
import { Api } from '../support/api.js';
import { Bindery } from './contender.js';

export const CLUSTER = 'member';
export const POLICIES = '/apis/control.kubestellar.io/v1alpha1/bindingpolicies';
export const BINDINGS = '/apis/control.kubestellar.io/v1alpha1/bindings';
export const ALL_WORKS = '/apis/work.open-cluster-management.io/v1/manifestworks';
export const worksIn = (cluster: string) => ALL_WORKS.replace('/v1/', `/v1/namespaces/${cluster}/`);
export const WORKS = worksIn(CLUSTER);
export const CLUSTERS = '/apis/cluster.open-cluster-management.io/v1/managedclusters';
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
  readonly bindery: Bindery;
  /** Set once the cluster is a direct member. */
  member: Reachable | undefined;
  private secretsNamespace: Promise<unknown> | undefined;

  private constructor(
    readonly dir: string,
    readonly server: ApiServer,
    checkout: string | undefined,
  ) {
    this.api = new Api(server);
    this.bindery = new Bindery(dir, server, [], checkout);
  }

  /** Runs `use`, and then stops the controller, which the sandbox knows nothing of. */
  static async run<T>(
    sandbox: Sandbox,
    name: string,
    use: (hub: Hub) => Promise<T>,
    flags: string[] = [],
    checkout?: string,
  ) {
    const hub = new Hub(sandbox.dir, await sandbox.startApiServer(name, flags), checkout);
    return hub.bindery.running(async () => {
      await hub.addCluster(CLUSTER);
      return use(hub);
    });
  }

  async restartController() {
    await this.bindery.stop();
    await this.bindery.start();
  }

  addCluster(name: string, labels: object = {}) {
    return this.api.create(CLUSTERS, {
      apiVersion: 'cluster.open-cluster-management.io/v1',
      kind: 'ManagedCluster',
      metadata: { name, labels },
      spec: { hubAcceptsClient: true },
    });
  }

  /** Gives the cluster an API server, and makes it a direct member. */
  async addMember(sandbox: Sandbox, name = CLUSTER, serverName = name): Promise<Reachable> {
    const server = await sandbox.startApiServer(serverName);
    await (this.secretsNamespace ??= this.api.create('/api/v1/namespaces', { metadata: { name: 'bindery-system' } }));
    await this.api.create('/api/v1/namespaces/bindery-system/secrets', {
      metadata: { name: `${name}-kubeconfig` },
      stringData: { kubeconfig: readFileSync(server.kubeconfig, 'utf8') },
    });
    await this.api.patch(`${CLUSTERS}/${name}`, { metadata: { annotations: { 'bindery.dev/delivery': 'direct' } } });
    return (this.member = { server, api: new Api(server) });
  }

  /** A policy for the ConfigMaps of one namespace that have the label `app: <name>`. `more` amends its clause. */
  createPolicy(name: string, namespace: string, more: object = {}, clusterSelector: object = {}) {
    const clause = { apiGroup: '', resources: ['configmaps'], namespaces: [namespace], ...more };
    return this.api.create(POLICIES, {
      apiVersion: 'control.kubestellar.io/v1alpha1',
      kind: 'BindingPolicy',
      metadata: { name },
      spec: {
        clusterSelectors: [clusterSelector],
        downsync: [{ ...clause, objectSelectors: [{ matchLabels: { app: name } }] }],
      },
    });
  }
}
