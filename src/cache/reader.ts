import { setTimeout as sleep } from 'node:timers/promises';
import pLimit from 'p-limit';
import { ENVELOPES, type Envelope } from '../api/envelope.js';
import { isPossibleName, refTo, typeKey, type GroupResource, type ObjectRef } from '../api/identity.js';
import type { KubeObject, Metadata, ObjectName, ResourceType } from '../api/object.js';
import { API_SERVICES, BINDINGS, CRDS, POLICIES } from '../api/well-known.js';
import type { KubeClient } from '../kube/client.js';
import { discover } from '../kube/discovery.js';
import type { Catalog } from '../model/catalog.js';
import { openEnvelope } from '../model/envelope/envelope-info.js';
import { obtain } from '../util/collections.js';
import { BulkReader } from './bulk-reader.js';
import type { ObjectCache } from './object-cache.js';

// Leaves most of the client's sockets to writes.
const READS_IN_FLIGHT = 12;
const MANY_POLICIES = 100;
// About what each policy adds to the time of a list.
const GATHER_PER_POLICY_MS = 0.4;
const MOST_GATHER_MS = 1_000;
const GATHER_STEP_MS = 15;

type Workload = ObjectRef & { readonly envelope?: string };

type Queue = <T>(read: () => Promise<T>) => Promise<T>;

/** Consistent reads. Callers who ask for the same thing share a request, as long as it has not been sent yet. */
export class Reader {
  private readonly queued = new Map<string, Promise<unknown>>();
  private readonly single = pLimit(READS_IN_FLIGHT);
  private readonly bulk = pLimit(READS_IN_FLIGHT / 2);
  private readonly lists = pLimit(1);
  private readonly bulkReaders = new WeakMap<ObjectCache, BulkReader>();

  /** The caches tell what a list would cost. Without them each object is read alone. */
  constructor(
    readonly client: KubeClient,
    private readonly cacheOf?: (type: GroupResource) => ObjectCache | undefined,
  ) {}

  /** Undefined only if the server says that this very object does not exist. */
  get<T = KubeObject>(type: ResourceType, at: ObjectName, options: ReadOptions = {}): Promise<T | undefined> {
    const { metadataOnly = false, bulk = false } = options;
    const key = `${refTo(type, at.namespace, at.name).key} ${metadataOnly} ${bulk}`;
    return this.share(key, bulk ? this.bulk : this.single, () => this.client.get<T>(type, at, { metadataOnly }));
  }

  /** As `get`, for a type that may have gone. If `ref` names an Envelope, it reads the manifest from that. */
  async getWorkload(ref: Workload, catalog: Catalog, options: ReadOptions): Promise<KubeObject | undefined> {
    if (ref.envelope !== undefined) {
      return openEnvelope(await this.get<Envelope>(ENVELOPES, { name: ref.envelope }, { bulk: options.bulk }), ref);
    }
    const type = catalog.find(ref);
    if (type === undefined) return this.share(typeKey(ref), this.lists, () => this.requireGone(ref));
    const possible = isPossibleName(ref.name) && (type.namespaced ? isPossibleName(ref.namespace) : !ref.namespace);
    if (!possible) return undefined;
    const cache = options.bulk ? this.cacheOf?.(type) : undefined;
    if (cache === undefined || !isSameType(cache.source.type, type)) return this.get(type, ref, options);
    const reader = obtain(this.bulkReaders, cache, () => new BulkReader(this.client, type, cache, this.bulk));
    return reader.get(ref, options);
  }

  /** Every object of the type in one namespace, whole. */
  inNamespace(type: ResourceType, namespace: string): Promise<KubeObject[]> {
    return this.share(`all ${typeKey(type)} in ${namespace}`, this.bulk, async () => {
      const found: KubeObject[] = [];
      for await (const object of this.client.listItems(type, { namespace })) found.push(object);
      return found;
    });
  }

  policies(expected: number): Promise<Metadata[]> {
    return this.gathered(POLICIES, expected);
  }

  bindings(expected: number): Promise<Metadata[]> {
    return this.gathered(BINDINGS, expected);
  }

  envelopes(): Promise<Metadata[]> {
    return this.listed(ENVELOPES, this.single);
  }

  /** One change can cause removals in many policies, so a long list waits for their other reads and serves them all. */
  private gathered(type: ResourceType, expected: number): Promise<Metadata[]> {
    const gathering: Queue = async (list) => {
      const endsAt = performance.now() + Math.min(expected * GATHER_PER_POLICY_MS, MOST_GATHER_MS);
      while (expected >= MANY_POLICIES && performance.now() < endsAt) {
        await sleep(GATHER_STEP_MS);
        if (this.single.activeCount + this.bulk.activeCount === 0) break;
      }
      return this.lists(list);
    };
    return this.listed(type, gathering);
  }

  private listed(type: ResourceType, queue: Queue): Promise<Metadata[]> {
    return this.share(`all ${typeKey(type)}`, queue, async () => {
      const found: Metadata[] = [];
      for await (const { metadata } of this.client.listItems(type, { metadataOnly: true })) found.push(metadata);
      return found;
    });
  }

  // Discovery alone is not enough: a server that has just started lists its CRDs and aggregated APIs late.
  private async requireGone(ref: ObjectRef): Promise<undefined> {
    const name = typeKey(ref);
    const { types, failedGroups } = await discover(this.client);
    const cause = failedGroups.get(ref.group);
    if (cause !== undefined) throw new Error(`Cannot tell whether ${name} still exist: ${cause}`);
    const hasCrd = isPossibleName(name) && (await this.client.get(CRDS, { name }, { metadataOnly: true }));
    if (hasCrd || types.some((type) => typeKey(type) === name)) {
      throw new Error(`Cannot read ${name}: the type exists, but the server did not list it. Check its CRD.`);
    }
    if (!types.some(({ group }) => group === ref.group) && (await this.isAggregated(ref.group))) {
      throw new Error(`Cannot tell whether ${name} still exist: ${ref.group} lists no types. Check its APIService.`);
    }
    return undefined;
  }

  private async isAggregated(group: string): Promise<boolean> {
    for await (const { spec } of this.client.listItems<{ spec?: { group?: string; service?: object } }>(API_SERVICES)) {
      if (spec?.group === group && spec.service) return true;
    }
    return false;
  }

  private share<T>(key: string, limit: Queue, read: () => Promise<T>): Promise<T> {
    let reading = this.queued.get(key) as Promise<T> | undefined;
    if (reading === undefined) {
      reading = limit(() => {
        this.queued.delete(key);
        return read();
      });
      this.queued.set(key, reading);
    }
    return reading;
  }
}

/** A cache outlives its version for a moment, when discovery has found another. */
function isSameType(a: ResourceType, b: ResourceType): boolean {
  return typeKey(a) === typeKey(b) && a.version === b.version && a.kind === b.kind;
}

export interface ReadOptions {
  metadataOnly?: boolean;
  /** One of many: it waits in a queue of its own, so that single changes pass it, and a list may answer it. */
  bulk?: boolean;
  /** A bulk read that is in no hurry. It waits a moment for others, even if it is alone so far. */
  routine?: boolean;
}
