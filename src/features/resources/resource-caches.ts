import type { KubeObject } from '../../api/object.js';
import { CONFIG_MAPS, IDENTITY_NAMESPACE, SECRETS } from '../../api/well-known.js';
import { Target } from '../../apply/target.js';
import { Cache, type Cached } from '../../cache/cache.js';
import type { KubeClient } from '../../kube/client.js';
import { SetMap } from '../../util/collections.js';
import { keyOf, MANAGED_BY, MANAGED_RESOURCES, resourceFrom, secretNamesOf, type ManagedResource } from './api.js';
import { inventoryOf } from './inventory.js';
import { roleOf } from './role.js';
import { ALL, type ResourceSettings } from './settings.js';
import { Workers } from './workers.js';

const CLUSTER_IDENTITY = 'cluster-identity';

export interface ResourceSetup {
  readonly settings: ResourceSettings;
  readonly target: KubeClient;
}

export interface Scope {
  readonly resources: Cache<ManagedResource>;
  /** Versions only: an actor reads the data that it needs. */
  readonly secrets: Cache<Cached>;
}

/** What the ManagedResources of one replica share: their caches, the target with its watches, and the workers. */
export class ResourceCaches {
  readonly settings: ResourceSettings;
  readonly target: Target;
  readonly workers: Workers;
  /** By namespace, or one under `*`. */
  readonly scopes = new Map<string, Scope>();
  onResource: (key: string) => void = () => undefined;
  /** A Secret of this ManagedResource may have changed. */
  onSecret: (key: string) => void = () => undefined;
  private readonly readers = new SetMap<string, string>();
  private readonly listers = new SetMap<string, string>();

  static async open(wds: KubeClient, setup: ResourceSetup): Promise<ResourceCaches> {
    return new ResourceCaches(wds, setup, await readClusterId(wds, setup.settings.clusterId));
  }

  private constructor(
    readonly wds: KubeClient,
    { settings, target }: ResourceSetup,
    private readonly clusterId: string,
  ) {
    this.settings = settings;
    this.target = new Target(target, MANAGED_BY);
    this.workers = new Workers(settings.workers);
    for (const name of settings.namespaces) this.scopes.set(name, this.scopeFor(name === ALL ? undefined : name));
  }

  keys(): string[] {
    return [...this.scopes.values()].flatMap(({ resources }) => [...resources.items.keys()]);
  }

  cacheOf(key: string): Cache<ManagedResource> | undefined {
    return (this.scopes.get(ALL) ?? this.scopes.get(key.slice(0, key.indexOf('/'))))?.resources;
  }

  get(key: string): ManagedResource | undefined {
    return this.cacheOf(key)?.items.get(key);
  }

  originOf(key: string): string {
    return this.clusterId ? `${this.clusterId}:${key}` : key;
  }

  /** The ManagedResources that are served here and have the object in their inventory. */
  listing(id: string): string[] {
    return [...this.listers.get(id)].filter((key) => roleOf(this.settings.class, this.get(key)) === 'serving');
  }

  /** Why ManagedResources or their Secrets cannot be watched. */
  troubles(): string[] {
    const caches = [...this.scopes.values()].flatMap(({ resources, secrets }) => [resources, secrets]);
    return caches.flatMap(({ failure }) => failure?.error.message ?? []);
  }

  private scopeFor(namespace: string | undefined): Scope {
    const client = this.wds;
    const resources = new Cache({ client, type: MANAGED_RESOURCES, namespace, slim: resourceFrom });
    const secrets = new Cache({ client, type: SECRETS, namespace, listMetadataOnly: true, slim: versionOf });
    resources.on('change', ({ before, after }) => {
      if (before) this.index('delete', before);
      if (after) this.index('add', after);
      this.onResource((after ?? before)?.key ?? '');
    });
    secrets.on('change', ({ before, after }) => {
      for (const key of this.readers.get((after ?? before)?.key ?? '')) this.onSecret(key);
    });
    // One that was read, and deleted before the first list, makes no event.
    secrets.on('health', (firstList) => {
      if (firstList) for (const key of resources.items.keys()) this.onSecret(key);
    });
    return { resources, secrets };
  }

  private index(change: 'add' | 'delete', resource: ManagedResource): void {
    const { key, metadata } = resource;
    for (const name of secretNamesOf(resource)) this.readers[change](keyOf({ ...metadata, name }), key);
    for (const id of inventoryOf(resource).keys()) this.listers[change](id, key);
  }
}

function versionOf({ metadata }: KubeObject): Cached {
  return { key: keyOf(metadata), resourceVersion: metadata.resourceVersion };
}

async function readClusterId(wds: KubeClient, given: string): Promise<string> {
  if (given !== '<cluster>' && given !== '<default>') return given;
  const at = { namespace: IDENTITY_NAMESPACE, name: CLUSTER_IDENTITY };
  const id = (await wds.get<{ data?: Record<string, string> }>(CONFIG_MAPS, at))?.data?.[CLUSTER_IDENTITY] ?? '';
  if (id !== '' || given === '<default>') return id;
  throw new Error(`--cluster-id=<cluster> needs the key ${CLUSTER_IDENTITY} in ConfigMap ${keyOf(at)}; create it.`);
}
