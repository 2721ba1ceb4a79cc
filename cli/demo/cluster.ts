import type { KubeObject, ResourceType } from '../../src/api/object.js';
import { Cache, type Cached } from '../../src/cache/cache.js';
import { follow } from '../../src/cache/follow.js';
import { KubeClient } from '../../src/kube/client.js';
import type { ApiServer } from '../../src/tools/sandbox/api-server.js';

/** One of the demo's API servers, with an administrator's client and watches. */
export class Cluster {
  private readonly caches = new Map<ResourceType, Cache<KubeObject & Cached>>();

  private constructor(
    readonly server: ApiServer,
    readonly client: KubeClient,
  ) {}

  static async watch(server: ApiServer, types: readonly ResourceType[], onChange: () => void): Promise<Cluster> {
    const cluster = new Cluster(server, await KubeClient.connect({ path: server.kubeconfig }));
    const { client, caches } = cluster;
    for (const type of types) caches.set(type, new Cache({ client, type, slim: byUid }).on('change', onChange));
    await Promise.all([...caches.values()].map((cache) => follow(cache).settle()));
    return cluster;
  }

  get name(): string {
    return this.server.name;
  }

  /** As the watch last showed them. */
  all(type: ResourceType): KubeObject[] {
    return [...(this.caches.get(type)?.items.values() ?? [])];
  }

  find(type: ResourceType, name: string): KubeObject | undefined {
    return this.all(type).find(({ metadata }) => metadata.name === name);
  }
}

function byUid(object: KubeObject): KubeObject & Cached {
  return { ...object, key: object.metadata.uid, resourceVersion: object.metadata.resourceVersion };
}
