import { pino } from 'pino';
import { Router } from '../../../actors/router.js';
import { typeKey } from '../../../src/api/identity.js';
import { Hub } from '../../../src/cache/caches.js';
import { ObjectCache } from '../../../src/cache/object-cache.js';
import { noPolicyNews, type PolicyNews } from '../../../src/controllers/policy/messages.js';
import { Catalog } from '../../../src/model/catalog.js';
import { settingsFrom } from '../../../src/model/settings.js';
import { Selection } from '../../../src/stages/select/selection.js';
import type { Json } from '../../support/api.js';

function served(group: string, resource: string, kind: string, namespaced = true, shortNames: string[] = []) {
  const verbs = ['get', 'list', 'watch'];
  return { group, version: 'v1', resource, kind, namespaced, shortNames, singular: kind.toLowerCase(), verbs };
}

export const TYPES = [
  served('', 'namespaces', 'Namespace', false),
  served('', 'configmaps', 'ConfigMap', true, ['cm']),
  served('', 'secrets', 'Secret'),
  served('', 'services', 'Service'),
  served('', 'serviceaccounts', 'ServiceAccount'),
  served('', 'pods', 'Pod'),
  served('', 'events', 'Event'),
  served('apps', 'deployments', 'Deployment', true, ['deploy']),
  served('apps', 'replicasets', 'ReplicaSet'),
  served('rbac.authorization.k8s.io', 'clusterroles', 'ClusterRole', false),
  served('coordination.k8s.io', 'leases', 'Lease'),
  { ...served('authentication.k8s.io', 'tokenreviews', 'TokenReview', false), verbs: ['create'] },
];

export const typeOf = (resource: string) => TYPES.find((type) => type.resource === resource)!;

export function controlledBy(resource: string, { name, uid }: Json) {
  const { group, kind } = typeOf(resource);
  return { ownerReferences: [{ apiVersion: group ? `${group}/v1` : 'v1', kind, name, uid, controller: true }] };
}

/** The real caches, router, index and selections, fed by hand. A policy reads its news only when given a turn. */
export class World {
  readonly hub: Hub;
  readonly news = new Map<string, PolicyNews>();
  readonly selections = new Map<string, Selection>();
  private revision = 0;

  constructor({ apiGroups, failedGroups = [] }: { apiGroups?: string[]; failedGroups?: string[] } = {}) {
    const noClient: Json = {};
    const failed = new Map(failedGroups.map((group) => [group, 'no answer']));
    const hub = (this.hub = new Hub({
      itsIdentity: 'its',
      wds: noClient,
      its: noClient,
      settings: settingsFrom({ controllers: ['binding'] }),
      identity: 'hub',
      catalog: new Catalog({ types: TYPES, failedGroups: failed }, apiGroups),
      log: pino({ level: 'silent' }),
    }));
    for (const type of TYPES) {
      if (!hub.cacheOf(type)) hub.objects.set(typeKey(type), new ObjectCache(noClient, type));
    }
    for (const cache of hub.caches()) cache.synced = true;
    const ignore = () => undefined;
    new Router(hub, {
      clusterChanged: () => undefined,
      policy: (name) => (write) => {
        if (!this.news.has(name)) this.news.set(name, noPolicyNews());
        write(this.news.get(name)!);
      },
      transport: ignore,
      nameChanged: ignore,
      typesChanged: ignore,
      apiChanged: ignore,
      listed: ignore,
      identityChanged: ignore,
    });
  }

  /** Sends one watch event, and returns the metadata that it carried. */
  put(resource: string, given: Json, { spec, deleted = false }: { spec?: Json; deleted?: boolean } = {}): Json {
    const resourceVersion = String(++this.revision);
    const { type, ...fields } = given;
    const metadata = { uid: `uid-${resourceVersion}`, generation: this.revision, ...fields, resourceVersion };
    const fixed: Json = { policies: this.hub.policies, bindings: this.hub.bindings, clusters: this.hub.clusters };
    const cache = fixed[resource] ?? this.hub.cacheOf(typeOf(resource));
    Array.from(
      cache.apply([{ deleted, object: { apiVersion: 'v1', kind: 'Any', metadata, type, spec } }], resourceVersion),
    );
    return metadata;
  }

  /** Lets every policy read its news and judge at most this many objects. */
  turn(judgements = Infinity) {
    for (const [name, news] of this.news) {
      const selection = this.selections.get(name) ?? new Selection(this.hub.policy(name), this.hub);
      this.selections.set(name, selection);
      if (news.policy) selection.reset(this.hub.policy(name));
      for (const touch of news.touches.values()) selection.touch(touch);
      for (const namespace of news.namespaces) selection.touchNamespace(namespace);
      selection.touchClusters(news.clusters);
    }
    this.news.clear();
    for (const selection of this.selections.values()) {
      let left = judgements;
      selection.step(() => --left <= 0);
    }
  }

  selected(policy: string): string[] {
    this.turn();
    return [...this.selections.get(policy)!.entries.values()].map(({ object }) => object.name).sort();
  }
}
