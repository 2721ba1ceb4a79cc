import type { KubeObject, ResourceType } from '../../src/api/object.js';
import { KubeClient } from '../../src/kube/client.js';
import type { ApiServer } from '../../src/tools/sandbox/api-server.js';
import { Mirror } from './mirror.js';

/** One of the demo's API servers, with an administrator's client and watches. */
export class Cluster {
  private readonly mirrors = new Map<ResourceType, Mirror<KubeObject>>();

  private constructor(
    readonly server: ApiServer,
    readonly client: KubeClient,
  ) {}

  static async watch(server: ApiServer, types: readonly ResourceType[], onChange: () => void): Promise<Cluster> {
    const cluster = new Cluster(server, await KubeClient.connect({ path: server.kubeconfig }));
    for (const type of types) cluster.mirrors.set(type, new Mirror(cluster.client, type, onChange));
    await Promise.all([...cluster.mirrors.values()].map((mirror) => mirror.start()));
    return cluster;
  }

  get name(): string {
    return this.server.name;
  }

  /** As the watch last showed them. */
  all(type: ResourceType): KubeObject[] {
    return this.mirrors.get(type)?.items ?? [];
  }

  find(type: ResourceType, name: string): KubeObject | undefined {
    return this.all(type).find(({ metadata }) => metadata.name === name);
  }
}
