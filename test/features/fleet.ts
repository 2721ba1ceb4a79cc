import { announceChanges } from '../../actors/wake-ups.js';
import { refTo } from '../../src/api/identity.js';
import { BINDING_LABEL, WDS_LABEL } from '../../src/api/marks.js';
import { Caches } from '../../src/cache/caches.js';
import { Catalog } from '../../src/model/catalog.js';
import type { Hold } from '../../src/model/gates.js';
import { settingsFrom } from '../../src/model/settings.js';
import type { Json } from '../support/api.js';

const served = (group: string, resource: string, kind: string, namespaced = true) => {
  const verbs = ['get', 'list', 'watch'];
  return { group, version: 'v1', resource, kind, namespaced, shortNames: [], singular: '', hasStatus: true, verbs };
};

const TYPES = {
  Namespace: served('', 'namespaces', 'Namespace', false),
  ConfigMap: served('', 'configmaps', 'ConfigMap'),
  Postgres: served('kubedb.com', 'postgreses', 'Postgres'),
  RestoreSession: served('stash.appscode.com', 'restoresessions', 'RestoreSession'),
};
type Kind = keyof typeof TYPES;

export const refOf = (kind: Kind, name: string) => refTo(TYPES[kind], 'ns', name);

/** The real caches of a hub with one cluster, `c`, filled by hand for decisions that make no request. */
export class Fleet {
  readonly identity = 'hub';
  readonly wds: Json = {};
  readonly its: Json = {};
  readonly settings;
  readonly caches: Caches;
  readonly announced = new Set<string>();
  private revision = 0;

  constructor(options: Json = {}) {
    this.settings = settingsFrom(options);
    const catalog = new Catalog({ types: Object.values(TYPES), failedGroups: new Map() }, undefined);
    const caches = (this.caches = new Caches(this, catalog));
    caches.keepsSpecTypes = true;
    for (const type of Object.values(TYPES)) if (!caches.cacheOf(type)) caches.addType(type);
    const { policies, bindings, works, clusters, workStatuses, objects } = caches;
    for (const cache of [policies, bindings, works, clusters, workStatuses, ...objects.values()]) cache.synced = true;
    announceChanges(caches, { wake: this.wake, wakePaced: this.wake });
    this.put(clusters, { name: 'c', labels: { env: 'c' } });
  }

  readonly wake = (key: string) => void this.announced.add(key);

  /** Whether the change announces one of the keys that the hold waits on. */
  async wakes(hold: Hold | undefined, change: () => unknown) {
    await Promise.resolve();
    this.announced.clear();
    await change();
    return hold?.wakeOn.some((key) => this.announced.has(key));
  }

  /** Sends one watch event. */
  put(cache: Json, given: Json, rest: Json = {}, deleted = false) {
    const resourceVersion = String(++this.revision);
    const metadata = { uid: `uid-${given.name}`, generation: this.revision, ...given, resourceVersion };
    Array.from(cache.apply([{ deleted, object: { metadata, ...rest } }], resourceVersion));
  }

  /** Sends a list of objects with this metadata, as after a broken watch. */
  list(cache: Json, ...all: Json[]) {
    const resourceVersion = String(++this.revision);
    const items = all.map((each) =>
      cache.source.slim({ metadata: { uid: `uid-${each.name}`, ...each, resourceVersion } }),
    );
    Array.from(cache.replace(items, { resourceVersion, startedAt: performance.now() }));
  }

  cacheOf(kind: Kind): Json {
    return this.caches.cacheOf(TYPES[kind]);
  }

  object(kind: Kind, name: string, annotations: Json = {}) {
    this.put(this.cacheOf(kind), { name, namespace: 'ns', annotations });
    return this.cacheOf(kind).items.get(refOf(kind, name).key);
  }

  /** It sends every object of the kind to the clusters with this `env`. */
  policy(name: string, { kind = 'ConfigMap' as Kind, env = 'c', annotations = {} as Json } = {}) {
    const downsync = [{ apiGroup: TYPES[kind].group, resources: [TYPES[kind].resource] }];
    const spec = { clusterSelectors: [{ matchLabels: { env } }], downsync };
    this.put(this.caches.policies, { name, annotations }, { spec });
    return { policy: this.caches.policy(name), cluster: 'c' };
  }

  /** Returns the entry of a work that carries one object to `c`. */
  work(binding: string, kind: Kind, name: string) {
    const apiVersion = TYPES[kind].group ? `${TYPES[kind].group}/v1` : 'v1';
    const manifests = [{ apiVersion, kind, metadata: { name, namespace: 'ns' } }];
    const labels = { [BINDING_LABEL]: binding, [WDS_LABEL]: this.settings.wdsName };
    this.put(this.caches.works, { name: binding, namespace: 'c', labels }, { spec: { workload: { manifests } } });
    return this.caches.works.inMailbox(binding, 'c')[0]!.entries[0]!;
  }

  report(kind: Kind, name: string, status: Json) {
    const sourceRef = { ...TYPES[kind], namespace: 'ns', name };
    this.put(this.caches.workStatuses, { name, namespace: 'c' }, { spec: { sourceRef }, status });
  }
}
