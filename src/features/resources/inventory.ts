import { isPossibleName } from '../../api/identity.js';
import { APPLIED } from '../../api/marks.js';
import type { DecodedManifest } from '../../kube/yaml/decode.js';
import { groupKind, idOf, type Named } from '../../model/object-id.js';
import { obtain } from '../../util/collections.js';
import { PREFIX, type Entry, type ManagedResource, type ResourceSpec } from './api.js';

// The whole inventory must fit in one object.
const MAX_ANNOTATION_LENGTH = 1024;

const BUILT_IN_EQUIVALENCES = [
  ...['Deployment', 'DaemonSet', 'ReplicaSet', 'StatefulSet'].map((kind) => [`extensions/${kind}`, `apps/${kind}`]),
  ...['Ingress', 'NetworkPolicy'].map((kind) => [`extensions/${kind}`, `networking.k8s.io/${kind}`]),
];

export interface PlannedObject {
  readonly object: Named;
  readonly manifest: DecodedManifest;
  readonly hash: string;
  readonly entry: Entry;
}

const inventories = new WeakMap<ManagedResource, ReadonlyMap<string, Entry>>();

export function namedBy({ apiVersion, kind, namespace = '', name }: Entry): Named {
  return { apiVersion, kind, namespace, name };
}

/** `status.resources` by id, without entries that can name no object. */
export function inventoryOf(resource: ManagedResource): ReadonlyMap<string, Entry> {
  return obtain(inventories, resource, () => {
    const isSound = ({ apiVersion, kind, name }: Partial<Entry>): unknown =>
      apiVersion && kind && isPossibleName(name ?? '');
    const entries = (resource.status.resources ?? []).filter(isSound);
    return new Map(entries.map((entry) => [idOf(namedBy(entry)), entry]));
  });
}

/** Tools copy a whole Secret into its annotations, so of those only Gardener's own are recorded. */
export function entryFor(object: Named, { metadata }: DecodedManifest): Entry {
  const annotations = Object.entries(metadata.annotations ?? {})
    .filter(([, value]) => value.length <= MAX_ANNOTATION_LENGTH)
    .filter(([key]) => groupKind(object) !== '/Secret' || key.startsWith(PREFIX));
  return {
    ...object,
    namespace: object.namespace || undefined,
    labels: metadata.labels ?? undefined,
    annotations: Object.fromEntries(annotations),
  };
}

/** Returns a function that gives one text for all the equivalent kinds under which an object can be named. */
export function identifier({ equivalences = [] }: ResourceSpec): (object: Named) => string {
  const parents = new Map<string, string>();
  const rootOf = (kind: string): string => {
    let root = kind;
    for (let parent = parents.get(root); parent !== undefined; parent = parents.get(root)) root = parent;
    if (root !== kind) parents.set(kind, root);
    return root;
  };
  const given = equivalences.map((set) => set.map(({ group, kind }) => `${group}/${kind}`));
  for (const [first = '', ...others] of [...BUILT_IN_EQUIVALENCES, ...given]) {
    for (const other of others) if (rootOf(other) !== rootOf(first)) parents.set(rootOf(other), rootOf(first));
  }
  return (object) => `${rootOf(groupKind(object))}/${object.namespace || 'default'}/${object.name}`;
}

/** Which version of each Job's manifest the cluster has run. The inventory keeps that across restarts. */
export class JobRuns {
  /** Hashes by id, which the stored inventory may not have yet. */
  private readonly recent = new Map<string, string>();
  private inventory: ReadonlyMap<string, Entry> = new Map();

  setInventory(inventory: ReadonlyMap<string, Entry>): void {
    this.inventory = inventory;
    for (const id of this.recent.keys()) if (!inventory.has(id)) this.recent.delete(id);
  }

  noteApplied(id: string, { object, hash }: PlannedObject): void {
    if (groupKind(object) === 'batch/Job') this.recent.set(id, hash);
  }

  hasRun(id: string, wanted: PlannedObject): boolean {
    return this.lastRun(id, wanted) === wanted.hash;
  }

  entryFor(id: string, wanted: PlannedObject): Entry {
    const [hash, { entry }] = [this.lastRun(id, wanted), wanted];
    return hash === undefined ? entry : { ...entry, annotations: { ...entry.annotations, [APPLIED]: hash } };
  }

  private lastRun(id: string, { object }: PlannedObject): string | undefined {
    if (groupKind(object) !== 'batch/Job') return undefined;
    return this.recent.get(id) ?? this.inventory.get(id)?.annotations?.[APPLIED];
  }
}
