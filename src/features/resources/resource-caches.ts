import type { KubeObject } from '../../api/object.js';
import { CONFIG_MAPS, IDENTITY_NAMESPACE, SECRETS } from '../../api/well-known.js';
import type { Target } from '../../apply/target.js';
import { Cache, type Cached } from '../../cache/cache.js';
import type { Services } from '../../controllers/services.js';
import type { KubeClient } from '../../kube/client.js';
import type { ActorContext } from '../../runtime/behaviour.js';
import { SetMap } from '../../util/collections.js';
import { keyOf, MANAGED_RESOURCES, resourceFrom, secretNamesOf, type ManagedResource } from './api.js';
import { inventoryOf } from './inventory.js';
import { roleOf } from './role.js';
import { ALL, type ResourceSettings } from './settings.js';
import type { Workers } from './workers.js';

const CLUSTER_IDENTITY = 'cluster-identity';

/** `name` is the ManagedResource's `namespace/name`. */
export interface ResourceDependencies
  extends ActorContext, Pick<Services, 'gates' | 'settings' | 'telemetry' | 'verifier'> {
  readonly caches: ResourceCaches;
  readonly workers: Workers;
}

interface Scope {
  readonly resources: Cache<ManagedResource>;
  /** Versions only: an actor reads the data that it needs. */
  readonly secrets: Cache<Cached>;
}

/** What the ManagedResources of one replica share: their caches, and the target with its watches. */
export class ResourceCaches {
  /** By namespace, or one under `*`. */
  readonly scopes = new Map<string, Scope>();
  /** The keys of the ManagedResources that refer to each Secret, and of those whose inventory has each object. */
  readonly secretUsers = new SetMap<string, string>();
  private readonly listers = new SetMap<string, string>();

  constructor(
    readonly wds: KubeClient,
    readonly target: Target,
    readonly settings: ResourceSettings,
    private readonly clusterId: string,
  ) {
    for (const scope of settings.namespaces) {
      const source = { client: wds, namespace: scope === ALL ? undefined : scope };
      const resources = new Cache({ ...source, type: MANAGED_RESOURCES, slim: resourceFrom });
      const secrets = new Cache({ ...source, type: SECRETS, listMetadataOnly: true, slim: versionOf });
      resources.on('change', ({ before, after }) => {
        if (before) this.index('delete', before);
        if (after) this.index('add', after);
      });
      this.scopes.set(scope, { resources, secrets });
    }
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
  problems(): string[] {
    const caches = [...this.scopes.values()].flatMap(({ resources, secrets }) => [resources, secrets]);
    return caches.flatMap(({ failure }) => failure?.error.message ?? []);
  }

  private index(change: 'add' | 'delete', resource: ManagedResource): void {
    const { key, metadata } = resource;
    for (const name of secretNamesOf(resource)) this.secretUsers[change](keyOf({ ...metadata, name }), key);
    for (const id of inventoryOf(resource).keys()) this.listers[change](id, key);
  }
}

function versionOf({ metadata }: KubeObject): Cached {
  return { key: keyOf(metadata), resourceVersion: metadata.resourceVersion };
}

export async function readClusterId(wds: KubeClient, given: string): Promise<string> {
  if (given !== '<cluster>' && given !== '<default>') return given;
  const address = { namespace: IDENTITY_NAMESPACE, name: CLUSTER_IDENTITY };
  const id = (await wds.get<{ data?: Record<string, string> }>(CONFIG_MAPS, address))?.data?.[CLUSTER_IDENTITY] ?? '';
  if (id !== '' || given === '<default>') return id;
  const needed = `the key ${CLUSTER_IDENTITY} in ConfigMap ${keyOf(address)}`;
  throw new Error(`--cluster-id=<cluster> needs ${needed}; create it.`);
}
