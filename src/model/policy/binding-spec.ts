import { apiVersionOf, refTo, type ObjectRef } from '../../api/identity.js';
import type { Metadata, OwnerReference } from '../../api/object.js';
import type { Binding, BindingEntry, BindingSpec, Modulation } from '../../api/policy.js';
import { POLICIES } from '../../api/well-known.js';
import { compare, obtain } from '../../util/collections.js';
import { sameModulation } from './modulation.js';

/** Part of the error of a policy whose Binding cannot be stored. */
export const TOO_LARGE_TO_STORE = 'is too large for the API server to store';

/** A Binding's spec with no order. */
export interface Contents {
  readonly entries: ReadonlyMap<string, BindingEntry>;
  readonly destinations: ReadonlySet<string>;
}

export function refOfEntry(entry: BindingEntry): ObjectRef {
  return refTo(entry, entry.namespace, entry.name);
}

export function entryFor(object: Omit<BindingEntry, keyof Modulation>, modulation: Modulation): BindingEntry {
  const { group, version, resource, namespace, name, resourceVersion } = object;
  return { group, version, resource, ...(namespace ? { namespace } : {}), name, resourceVersion, ...modulation };
}

export function sameEntry(a: BindingEntry, b: BindingEntry): boolean {
  return a.resourceVersion === b.resourceVersion && a.version === b.version && sameModulation(a, b);
}

export function contentsOf(spec: BindingSpec | undefined): Contents {
  const entries = [...(spec?.workload?.clusterScope ?? []), ...(spec?.workload?.namespaceScope ?? [])];
  return {
    entries: new Map(entries.map((entry) => [refOfEntry(entry).key, entry])),
    destinations: new Set(spec?.destinations?.map(({ clusterId }) => clusterId).filter(Boolean)),
  };
}

const contentsCache = new WeakMap<Binding, Contents>();

/** `contentsOf`, for a caller that would otherwise index the same Binding again for each object or cluster. */
export function contentsOfCached(binding: Binding | undefined): Contents {
  return binding ? obtain(contentsCache, binding, () => contentsOf(binding.spec)) : contentsOf(undefined);
}

export function sameContents(a: Contents, b: Contents): boolean {
  if (a.entries.size !== b.entries.size || a.destinations.size !== b.destinations.size) return false;
  for (const [key, entry] of a.entries) {
    const other = b.entries.get(key);
    if (other === undefined || !sameEntry(entry, other)) return false;
  }
  return [...a.destinations].every((cluster) => b.destinations.has(cluster));
}

/** The fields that were sent in some entry and did not come back in it. */
export function droppedFields(sent: Contents, kept: Contents): string[] {
  const fields = [...sent.entries].flatMap(([key, entry]) =>
    Object.keys(entry).filter((field) => !(field in (kept.entries.get(key) ?? entry))),
  );
  return [...new Set(fields)];
}

/** In KubeStellar's order, with empty lists left out as it does. */
export function specOf({ entries, destinations }: Contents): BindingSpec {
  const sorted = [...entries.values()]
    .map((entry) => ({
      entry,
      type: `${entry.group}/${entry.version}, Resource=${entry.resource}`,
      name: asBytes(`${entry.namespace ?? ''}/${entry.name}`),
    }))
    .sort((a, b) => compare(a.type, b.type) || compare(a.name, b.name))
    .map(({ entry }) => entry);
  const clusterScope = sorted.filter((entry) => !entry.namespace);
  const namespaceScope = sorted.filter((entry) => entry.namespace);
  return {
    workload: {
      ...(clusterScope.length > 0 && { clusterScope }),
      ...(namespaceScope.length > 0 && { namespaceScope }),
    },
    ...(destinations.size > 0 && { destinations: [...destinations].sort().map((clusterId) => ({ clusterId })) }),
  };
}

export function ownerReferenceTo({ name, uid }: { name: string; uid: string }): OwnerReference {
  const apiVersion = apiVersionOf(POLICIES);
  return { apiVersion, kind: POLICIES.kind, name, uid, controller: true, blockOwnerDeletion: true };
}

export function isPolicyReference(owner: OwnerReference): boolean {
  return owner.kind === POLICIES.kind && owner.apiVersion.startsWith(`${POLICIES.group}/`);
}

/** The policy that a Binding was made from. One with none was written by hand. */
export function owningPolicy(binding: Metadata): OwnerReference | undefined {
  return binding.ownerReferences?.find((owner) => isPolicyReference(owner) && owner.name === binding.name);
}

// Go compares UTF-8 bytes and JavaScript UTF-16 units; they disagree past U+FFFF, which RBAC names may hold.
function asBytes(text: string): string {
  return /[\u0080-\uffff]/.test(text) ? Buffer.from(text).toString('latin1') : text;
}
