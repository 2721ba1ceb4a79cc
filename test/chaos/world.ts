import { readFileSync } from 'node:fs';
import { setTimeout as delay } from 'node:timers/promises';
import { ApiError, type Api, type Json } from '../support/api.js';
import { keyOf, RESOURCES } from './model.js';
import { Random } from './random.js';

const CHANGE_EVERY_MS = 200;
const POLICIES = '/apis/control.kubestellar.io/v1alpha1/bindingpolicies';
const CLUSTERS = '/apis/cluster.open-cluster-management.io/v1/managedclusters';
const NAMESPACES = '/api/v1/namespaces';

const names = (prefix: string, count: number) => Array.from({ length: count }, (_, index) => `${prefix}-${index}`);

/** These policies never change, and always select this cluster and this namespace. */
export const STEADY = names('steady', 8);
export const HOME = 'home';
const FICKLE_POLICIES = names('fickle', 3);
const FICKLE_CLUSTERS = names('edge', 2);
/** These may be direct members: one that is always selected, and one whose labels change. */
export const MEMBERS = [HOME, FICKLE_CLUSTERS[0]!];
const FICKLE_NAMESPACES = names('team', 2);

export interface Thing {
  kind: string;
  metadata: { namespace: string; name: string };
}

/** One version of an object. */
export interface Written {
  key: string;
  version: number;
  value: string;
}

function thing(name: string, index = 0, namespace = HOME): Thing {
  return { kind: index % 3 === 2 ? 'Secret' : 'ConfigMap', metadata: { namespace, name } };
}

/** Anchors stay with one policy, and movers only ever move between steady ones. Drifters come and go. */
const ANCHORS = names('anchor', STEADY.length).map((name, index) => thing(name, index));
const MOVERS = names('mover', 6).map((name, index) => thing(name, index));
const DRIFTERS = names('drifter', 12).map((name, index) => thing(name, index, FICKLE_NAMESPACES[index % 2]));
/** Only faults change these. */
export const probeOf = (policy: string) => thing(`probe-${policy}`);
export const COURIER = thing('courier');
export const PAWN = thing('pawn', 0, 'stage');

const collectionOf = ({ kind, metadata }: Thing) => `${NAMESPACES}/${metadata.namespace}/${RESOURCES[kind]}`;
export const pathOf = (target: Thing) => `${collectionOf(target)}/${target.metadata.name}`;

/** The users of a hub, who keep changing objects, policies, namespaces and clusters. */
export class World {
  changes = 0;
  private serial = 0;
  private readonly random: Random;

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
    for (const name of [HOME, PAWN.metadata.namespace, ...FICKLE_NAMESPACES]) await this.setNamespace(name, true);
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
      await this.setPolicy(name, [name], { fleet: 'yes' });
    }
    for (const each of [...MOVERS, ...DRIFTERS, COURIER]) await this.write(each, random.pick(STEADY));
    for (const name of FICKLE_POLICIES) await this.setPolicy(name, [random.pick(STEADY)], { zone: 'east' });
  }

  /** Makes one change after another until stopped. */
  async churn(signal: AbortSignal) {
    const changes = this.possibleChanges();
    while (!signal.aborted) {
      const paced = delay(CHANGE_EVERY_MS);
      try {
        await this.random.weighted(changes).make();
        this.changes++;
      } catch (error) {
        // The server may be away or the thing gone. The history says what really happened.
        if (error instanceof ApiError && [400, 422].includes(error.status)) throw error;
      }
      await paced;
    }
  }

  /** Gives an object new data and, with `app`, hands it to the policies that select that label. */
  async write(target: Thing, app?: string): Promise<Written> {
    const value = btoa(String(++this.serial));
    const metadata = { ...target.metadata, labels: app === undefined ? undefined : { app } };
    const stored = await this.upsert(collectionOf(target), { metadata, data: { value } });
    return { key: keyOf(target), version: Number(stored.metadata.resourceVersion), value };
  }

  setNamespace(name: string, open: boolean) {
    return this.upsert(NAMESPACES, { metadata: { name, labels: { open: open ? 'yes' : 'no' } } });
  }

  setCluster(name: string, inFleet: boolean, zone: string) {
    const annotations = this.members.has(name) ? { 'bindery.dev/delivery': 'direct' } : undefined;
    return this.upsert(CLUSTERS, {
      apiVersion: 'cluster.open-cluster-management.io/v1',
      kind: 'ManagedCluster',
      metadata: { name, labels: { fleet: inFleet ? 'yes' : 'no', zone }, annotations },
      spec: { hubAcceptsClient: true },
    });
  }

  deleteCluster(name: string) {
    return this.api.delete(`${CLUSTERS}/${name}`);
  }

  private setPolicy(name: string, apps: string[], clusterLabels: Record<string, string>) {
    const clause = {
      apiGroup: '',
      resources: Object.values(RESOURCES),
      namespaceSelectors: [{ matchLabels: { open: 'yes' } }],
      objectSelectors: apps.map((app) => ({ matchLabels: { app } })),
    };
    return this.upsert(POLICIES, {
      apiVersion: 'control.kubestellar.io/v1alpha1',
      kind: 'BindingPolicy',
      metadata: { name },
      spec: { clusterSelectors: [{ matchLabels: clusterLabels }], downsync: [clause] },
    });
  }

  private possibleChanges(): { weight: number; make(): Promise<unknown> }[] {
    const { random, api } = this;
    const app = () => random.pick([...STEADY, 'loose', 'loose', 'loose']);
    const zone = () => random.pick(['east', 'west']);
    const mostly = () => random.below(3) > 0;
    // A direct member that is deleted keeps its objects, which would excuse anything that is left there.
    const deletable = FICKLE_CLUSTERS.filter((name) => !this.members.has(name));
    return [
      { weight: 30, make: () => this.write(random.pick([...ANCHORS, ...MOVERS])) },
      { weight: 15, make: () => this.write(random.pick(MOVERS), random.pick(STEADY)) },
      { weight: 20, make: () => this.write(random.pick(DRIFTERS), app()) },
      { weight: 5, make: () => api.delete(pathOf(random.pick(DRIFTERS))) },
      { weight: 6, make: () => this.setPolicy(random.pick(FICKLE_POLICIES), [app(), app()], { zone: zone() }) },
      { weight: 2, make: () => api.delete(`${POLICIES}/${random.pick(FICKLE_POLICIES)}`) },
      { weight: 3, make: () => this.setNamespace(random.pick(FICKLE_NAMESPACES), mostly()) },
      { weight: 3, make: () => this.setCluster(random.pick(FICKLE_CLUSTERS), mostly(), zone()) },
      { weight: 1, make: () => this.deleteCluster(random.pick(deletable)) },
    ];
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
