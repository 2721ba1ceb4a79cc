import { readFileSync } from 'node:fs';
import { setTimeout as delay } from 'node:timers/promises';
import { ApiError, type Api, type Json } from '../support/api.js';
import { crdOf } from '../support/crds.js';
import { keyOf, NOTES, RESOURCES, type Note } from './model.js';
import { Random } from './random.js';
import { COLLECTORS } from './status-model.js';

const CHANGE_EVERY_MS = 200;
const POLICIES = '/apis/control.kubestellar.io/v1alpha1/bindingpolicies';
const CLUSTERS = '/apis/cluster.open-cluster-management.io/v1/managedclusters';
const STATUS_COLLECTORS = '/apis/control.kubestellar.io/v1alpha1/statuscollectors';
const NAMESPACES = '/api/v1/namespaces';

/** The groups of the kinds that are not in the core group, and their versions. */
const API_VERSIONS: Record<string, string> = {
  Deployment: 'apps/v1',
  RestoreSession: 'stash.appscode.com/v1beta1',
  Database: 'db.example.com/v1',
};
const groupOf = (kind: string) => API_VERSIONS[kind]?.split('/')[0] ?? '';
export const CUSTOM_TYPES = ['RestoreSession', 'Database'].map((kind) =>
  crdOf(groupOf(kind), kind, RESOURCES[kind], API_VERSIONS[kind]!.split('/')[1]),
);

export const names = (prefix: string, count: number) =>
  Array.from({ length: count }, (_, index) => `${prefix}-${index}`);

/** These policies never change, and always select this cluster and this namespace. */
export const STEADY = names('steady', 8);
export const HOME = 'home';
const FICKLE_POLICIES = names('fickle', 3);
const FICKLE_CLUSTERS = names('edge', 2);
/** These may be direct members: one that is always selected, and one whose labels change. */
export const MEMBERS = [HOME, FICKLE_CLUSTERS[0]!];
const FICKLE_NAMESPACES = names('team', 2);
/** A fault may deselect this namespace, and selects it again before it ends. */
export const CLOSABLE = 'closable';

const SINGLETON = { wantSingletonReportedState: true };
const MULTI = { wantMultiWECReportedState: true };
const COLLECTED = { statusCollectors: Object.keys(COLLECTORS) };
/** These select Deployments and never change, so every run ends with each way of returning status in use. */
const ASKERS: { name: string; clusters: Record<string, string>; wishes: object }[] = [
  { name: 'ask-home', clusters: { name: HOME }, wishes: SINGLETON },
  { name: 'ask-direct', clusters: { direct: 'yes' }, wishes: { ...MULTI, ...COLLECTED } },
  { name: 'ask-fleet', clusters: { fleet: 'yes' }, wishes: { ...SINGLETON, ...MULTI, ...COLLECTED } },
];
const FICKLE_ASKERS = names('ask-fickle', 2);
const WISHES = [{}, SINGLETON, SINGLETON, MULTI, COLLECTED, { ...SINGLETON, statusCollectors: ['totals'] }];

export interface Thing {
  kind: string;
  metadata: { namespace: string; name: string; labels?: Record<string, string>; annotations?: Record<string, string> };
  /** Of a custom kind. */
  spec?: object;
}

interface PolicyOptions {
  /** ConfigMaps and Secrets, unless it names others. */
  kinds?: string[];
  /** More fields for each clause. */
  wishes?: object;
  annotations?: Record<string, string>;
}

type Allowed = 'all' | 'edits' | 'none';

export interface WorldChange {
  weight: number;
  /** It leaves what is selected as it is. */
  isEdit?: boolean;
  make(): Promise<unknown>;
}

/** One version of an object. */
export interface Written {
  key: string;
  version: number;
  value: string;
}

export function thing(name: string, index = 0, namespace = HOME): Thing {
  return { kind: index % 3 === 2 ? 'Secret' : 'ConfigMap', metadata: { namespace, name } };
}

/** Anchors stay with one policy, and movers only ever move between steady ones. Drifters come and go. */
const ANCHORS = names('anchor', STEADY.length).map((name, index) => thing(name, index));
const MOVERS = names('mover', 6).map((name, index) => thing(name, index));
const DRIFTERS = names('drifter', 12).map((name, index) => thing(name, index, FICKLE_NAMESPACES[index % 2]));
const deployment = (name: string, namespace = HOME): Thing => ({ kind: 'Deployment', metadata: { namespace, name } });
/** Each resident stays with the asker of its name. Roamers go from one to another, and come and go. */
const RESIDENTS = ASKERS.map(({ name }) => deployment(name));
const ROAMERS = names('roamer', 4).map((name, index) => deployment(name, [HOME, ...FICKLE_NAMESPACES][index % 3]));
/** Only faults change these. */
export const probeOf = (policy: string) => thing(`probe-${policy}`);
/** An `app` label that this steady policy selects, and no other. */
export const onlyFor = (policy: string) => `only-${policy}`;
export const COURIER = thing('courier');
export const PAWN = thing('pawn', 0, 'stage');

export const collectionOf = ({ kind, metadata }: Thing) =>
  `${kind in API_VERSIONS ? `/apis/${API_VERSIONS[kind]}/namespaces` : NAMESPACES}/${metadata.namespace}/${RESOURCES[kind]}`;
export const pathOf = (target: Thing) => `${collectionOf(target)}/${target.metadata.name}`;

function contentOf({ kind, spec }: Thing, value: string) {
  if (!(kind in API_VERSIONS)) return { data: { value } };
  if (kind !== 'Deployment') return { apiVersion: API_VERSIONS[kind], kind, spec: { ...spec, value } };
  const labels = { runs: 'nothing' };
  const template = { metadata: { labels, annotations: { value } }, spec: { containers: [{ name: 'c', image: 'c' }] } };
  return { spec: { selector: { matchLabels: labels }, template } };
}

/** The users of a hub, who keep changing objects, policies, namespaces and clusters. */
export class World {
  changes = 0;
  /** How many objects and policies have given way to one with a new name. */
  renamed = 0;
  private serial = 0;
  private allowed: Allowed = 'all';
  private making: Promise<unknown> = Promise.resolve();
  private readonly random: Random;
  private readonly drifters = [...DRIFTERS];
  private readonly roamers = [...ROAMERS];
  private readonly ficklePolicies = [...FICKLE_POLICIES];
  private readonly fickleAskers = [...FICKLE_ASKERS];

  constructor(
    private readonly api: Api,
    seed: number,
    /** The path of each direct member's kubeconfig. */
    private readonly members: ReadonlyMap<string, string>,
  ) {
    this.random = new Random(seed, 'world');
  }

  async populate() {
    const { random } = this;
    for (const name of [HOME, CLOSABLE, PAWN.metadata.namespace, ...FICKLE_NAMESPACES])
      await this.setNamespace(name, true);
    await this.setNamespace('bindery-system', false);
    for (const [name, path] of this.members) {
      const secret = {
        metadata: { name: `${name}-kubeconfig` },
        stringData: { kubeconfig: readFileSync(path, 'utf8') },
      };
      await this.api.create(`${NAMESPACES}/bindery-system/secrets`, secret);
    }
    for (const name of [HOME, ...FICKLE_CLUSTERS]) await this.setCluster(name, true, 'east');
    for (const [index, name] of STEADY.entries()) {
      await this.write(ANCHORS[index]!, name);
      await this.write(probeOf(name), name);
      await this.setPolicy(name, [name, onlyFor(name)], [{ fleet: 'yes' }]);
    }
    for (const each of [...MOVERS, ...DRIFTERS, COURIER]) await this.write(each, random.pick(STEADY));
    for (const name of FICKLE_POLICIES) await this.setPolicy(name, [random.pick(STEADY)], [{ zone: 'east' }]);
    for (const [name, { spec }] of Object.entries(COLLECTORS)) {
      const type = { apiVersion: 'control.kubestellar.io/v1alpha1', kind: 'StatusCollector' };
      await this.api.create(STATUS_COLLECTORS, { ...type, metadata: { name }, spec });
    }
    for (const { name, clusters, wishes } of ASKERS) await this.setAsker(name, [name], clusters, wishes);
    for (const name of FICKLE_ASKERS) await this.setAsker(name, ['loose'], { zone: 'east' }, SINGLETON);
    for (const each of RESIDENTS) await this.write(each, each.metadata.name);
    for (const each of ROAMERS) await this.write(each, 'loose');
  }

  /** Makes one change after another until stopped, each once `mayGoOn` has resolved. */
  async churn(signal: AbortSignal, mayGoOn: () => Promise<void>, renames: boolean, more: WorldChange[]) {
    const all = [...this.possibleChanges(renames), ...more];
    const changes = { all, edits: all.filter(({ isEdit }) => isEdit) };
    while (!signal.aborted) {
      const paced = delay(CHANGE_EVERY_MS);
      try {
        if (this.allowed !== 'none') {
          await (this.making = this.random.weighted(changes[this.allowed]).make());
          this.changes++;
        }
      } catch (error) {
        // The server may be away or the thing gone. The history says what really happened.
        if (error instanceof ApiError && [400, 422].includes(error.status)) throw error;
      }
      await paced;
      await mayGoOn();
    }
  }

  /** With `edits`, what is selected stays as it is. Resolves once a change that is under way has been made. */
  async allow(changes: Allowed) {
    this.allowed = changes;
    await Promise.allSettled([this.making]);
  }

  /** Gives an object new data and, with `app`, hands it to the policies that select that label. */
  async write(target: Thing, app?: string): Promise<Written> {
    const value = btoa(String(++this.serial));
    const metadata = { ...target.metadata, labels: app === undefined ? undefined : { ...target.metadata.labels, app } };
    const stored = await this.upsert(collectionOf(target), { metadata, ...contentOf(target, value) });
    return { key: keyOf(target), version: Number(stored.metadata.resourceVersion), value };
  }

  setNamespace(name: string, open: boolean) {
    return this.upsert(NAMESPACES, { metadata: { name, labels: { open: open ? 'yes' : 'no' } } });
  }

  note(note: Note, holds: boolean) {
    return this.upsert(NAMESPACES, { metadata: { name: NOTES, annotations: { [note]: String(holds) } } });
  }

  setCluster(name: string, inFleet: boolean, zone: string) {
    const isDirect = this.members.has(name);
    const annotations = isDirect ? { 'bindery.dev/delivery': 'direct' } : undefined;
    const labels = { name, direct: isDirect ? 'yes' : 'no', fleet: inFleet ? 'yes' : 'no', zone };
    return this.upsert(CLUSTERS, {
      apiVersion: 'cluster.open-cluster-management.io/v1',
      kind: 'ManagedCluster',
      metadata: { name, labels, annotations },
      spec: { hubAcceptsClient: true },
    });
  }

  deleteCluster(name: string) {
    return this.api.delete(`${CLUSTERS}/${name}`);
  }

  /** It selects the objects that have one of the `apps`, for the clusters that have one of the sets of labels. */
  setPolicy(name: string, apps: string[], clusterLabels: Record<string, string>[], options: PolicyOptions = {}) {
    const { kinds = ['ConfigMap', 'Secret'], wishes, annotations } = options;
    const downsync = [...new Set(kinds.map(groupOf))].map((apiGroup) => ({
      apiGroup,
      resources: kinds.filter((kind) => groupOf(kind) === apiGroup).map((kind) => RESOURCES[kind]),
      namespaceSelectors: [{ matchLabels: { open: 'yes' } }],
      objectSelectors: apps.map((app) => ({ matchLabels: { app } })),
      ...wishes,
    }));
    return this.upsert(POLICIES, {
      apiVersion: 'control.kubestellar.io/v1alpha1',
      kind: 'BindingPolicy',
      metadata: { name, annotations },
      spec: { clusterSelectors: clusterLabels.map((matchLabels) => ({ matchLabels })), downsync },
    });
  }

  annotatePolicy(name: string, annotations: Record<string, string | null>) {
    return this.api.patch(`${POLICIES}/${name}`, { metadata: { annotations } });
  }

  deletePolicy(name: string) {
    return this.api.delete(`${POLICIES}/${name}`);
  }

  private setAsker(name: string, apps: string[], clusterLabels: Record<string, string>, wishes: object) {
    return this.setPolicy(name, apps, [clusterLabels], { kinds: ['Deployment'], wishes });
  }

  private possibleChanges(renames: boolean): WorldChange[] {
    const { random, api, drifters, roamers, ficklePolicies, fickleAskers } = this;
    const app = () => random.pick([...STEADY, 'loose', 'loose', 'loose']);
    const zone = () => random.pick(['east', 'west']);
    const asked = () => random.pick([...ASKERS.map(({ name }) => name), 'loose', 'loose']);
    const reach = () => random.pick([...ASKERS.map(({ clusters }) => clusters), { zone: zone() }]);
    const mostly = () => random.below(3) > 0;
    // A direct member that is deleted keeps its objects, which would excuse anything that is left there.
    const deletable = FICKLE_CLUSTERS.filter((name) => !this.members.has(name));
    // A policy also selects by its own name, and an object has its name in a label, so that label indexes churn too.
    const policy = (name: string) => this.setPolicy(name, [app(), app(), name], [{ zone: zone() }]);
    const asker = (name: string) => this.setAsker(name, [asked(), asked(), name], reach(), random.pick(WISHES));
    const renamings = [
      { weight: 60, make: async () => this.write(await this.replaceObject(drifters), app()) },
      { weight: 20, make: async () => this.write(await this.replaceObject(roamers), asked()) },
      { weight: 12, make: async () => policy(await this.replacePolicy(ficklePolicies)) },
      { weight: 12, make: async () => asker(await this.replacePolicy(fickleAskers)) },
    ];
    return [
      ...(renames ? renamings : []),
      { weight: 30, isEdit: true, make: () => this.write(random.pick([...ANCHORS, ...MOVERS])) },
      { weight: 15, make: () => this.write(random.pick(MOVERS), random.pick(STEADY)) },
      { weight: 20, make: () => this.write(random.pick(drifters), app()) },
      { weight: 5, make: () => api.delete(pathOf(random.pick(drifters))) },
      { weight: 6, make: () => policy(random.pick(ficklePolicies)) },
      { weight: 2, make: () => this.deletePolicy(random.pick(ficklePolicies)) },
      { weight: 3, make: () => this.setNamespace(random.pick(FICKLE_NAMESPACES), mostly()) },
      { weight: 3, make: () => this.setCluster(random.pick(FICKLE_CLUSTERS), mostly(), zone()) },
      { weight: 1, make: () => this.deleteCluster(random.pick(deletable)) },
      { weight: 7, isEdit: true, make: () => this.write(random.pick(RESIDENTS)) },
      { weight: 7, make: () => this.write(random.pick(roamers), asked()) },
      { weight: 2, make: () => api.delete(pathOf(random.pick(roamers))) },
      { weight: 5, make: () => asker(random.pick(fickleAskers)) },
      { weight: 1, make: () => this.deletePolicy(random.pick(fickleAskers)) },
    ];
  }

  private replaceObject(things: Thing[]): Promise<Thing> {
    return this.replace(things, pathOf, ({ kind, metadata }) => {
      const name = this.newName(metadata.name);
      return { kind, metadata: { ...metadata, name, labels: { name } } };
    });
  }

  private replacePolicy(policies: string[]): Promise<string> {
    return this.replace(
      policies,
      (name) => `${POLICIES}/${name}`,
      (name) => this.newName(name),
    );
  }

  /** Deletes one of the items for good, and gives the one that takes its place. So their number never grows. */
  private async replace<T>(items: T[], pathTo: (item: T) => string, heirOf: (item: T) => T): Promise<T> {
    const index = this.random.below(items.length);
    await this.api.delete(pathTo(items[index]!)).catch((error: unknown) => {
      if (!(error instanceof ApiError && error.status === 404)) throw error;
    });
    return (items[index] = heirOf(items[index]!));
  }

  /** vitals.ts knows such a name by its ending. */
  private newName(old: string): string {
    return `${old.replace(/-n\d+$/, '')}-n${++this.renamed}`;
  }

  private async upsert(collection: string, object: Json): Promise<Json> {
    try {
      return await this.api.patch(`${collection}/${object.metadata.name}`, object);
    } catch (error) {
      if (!(error instanceof ApiError && error.status === 404)) throw error;
      return this.api.create(collection, object);
    }
  }
}
