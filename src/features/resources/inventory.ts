import { isPossibleName } from '../../api/identity.js';
import type { DecodedManifest } from '../../kube/yaml/decode.js';
import { groupKind, idOf, type Named } from '../../model/object-id.js';
import { PREFIX, type Entry, type ManagedResource, type ResourceSpec } from './api.js';

// The whole inventory must fit in one object.
const MAX_ANNOTATION_LENGTH = 1024;

const BUILT_IN_EQUIVALENCES = [
  ...['Deployment', 'DaemonSet', 'ReplicaSet', 'StatefulSet'].map((kind) => [`extensions/${kind}`, `apps/${kind}`]),
  ...['Ingress', 'NetworkPolicy'].map((kind) => [`extensions/${kind}`, `networking.k8s.io/${kind}`]),
];

const inventories = new WeakMap<ManagedResource, ReadonlyMap<string, Entry>>();

export function namedBy({ apiVersion, kind, namespace = '', name }: Entry): Named {
  return { apiVersion, kind, namespace, name };
}

/** `status.resources` by id, without entries that can name no object. */
export function inventoryOf(resource: ManagedResource): ReadonlyMap<string, Entry> {
  let inventory = inventories.get(resource);
  if (inventory === undefined) {
    const entries = (resource.status.resources ?? []).filter(
      ({ apiVersion, kind, name }: Partial<Entry>) => apiVersion && kind && isPossibleName(name ?? ''),
    );
    inventories.set(resource, (inventory = new Map(entries.map((entry) => [idOf(namedBy(entry)), entry]))));
  }
  return inventory;
}

/** Tools copy a whole Secret into its annotations, so of those only Gardener's own are recorded. */
export function entryFor(object: Named, { metadata }: DecodedManifest): Entry {
  const annotations = Object.entries(metadata.annotations ?? {}).filter(
    ([key, value]) =>
      value.length <= MAX_ANNOTATION_LENGTH && (groupKind(object) !== '/Secret' || key.startsWith(PREFIX)),
  );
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
