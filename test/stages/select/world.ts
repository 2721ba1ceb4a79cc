import { Batch } from '../../../actors/batch.js';
import { Caches } from '../../../src/cache/caches.js';
import { mergePolicyMessages } from '../../../src/controllers/policy/messages.js';
import { Catalog } from '../../../src/model/catalog.js';
import { settingsFrom } from '../../../src/model/settings.js';
import { Selection, type SelectionMessage } from '../../../src/stages/select/selection.js';
import { routeSelections } from '../../../src/stages/select/selection-router.js';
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

/** The real caches, router, index and selections, fed by hand. A policy reads its inbox only when given a turn. */
export class World {
  readonly hub: Caches;
  readonly inboxes = new Map<string, Batch<SelectionMessage>>();
  readonly selections = new Map<string, Selection>();
  private revision = 0;

  constructor({ apiGroups, failedGroups = [] }: { apiGroups?: string[]; failedGroups?: string[] } = {}) {
    const noClient: Json = {};
    const failed = new Map(failedGroups.map((group) => [group, 'no answer']));
    const hub = (this.hub = new Caches(
      { wds: noClient, its: noClient, settings: settingsFrom({ controllers: ['binding'] }), identity: 'hub' },
      new Catalog({ types: TYPES, failedGroups: failed }, apiGroups),
    ));
    for (const type of TYPES) if (!hub.cacheOf(type)) hub.addType(type);
    for (const cache of [hub.policies, hub.bindings, hub.clusters, ...hub.objects.values()]) cache.synced = true;
    routeSelections(hub, (name, message) => {
      if (!this.inboxes.has(name)) this.inboxes.set(name, new Batch({ merge: mergePolicyMessages as Json }));
      this.inboxes.get(name)!.add(message);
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

  /** Lets every policy read its inbox and match at most this many objects. */
  turn(judgements = Infinity) {
    for (const [name, { messages }] of this.inboxes) {
      const selection = this.selections.get(name) ?? new Selection(this.hub.policy(name), this.hub);
      this.selections.set(name, selection);
      for (const message of messages.values()) selection.receive(message);
    }
    this.inboxes.clear();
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
