import type { KubeObject } from '../../api/object.js';
import { appliedOf } from '../../apply/stamps.js';
import { groupKind, idOf, nameOf } from '../../model/object-id.js';
import { quote } from '../../util/text.js';
import { isLostSince, type CrdState } from '../../verify/own-crds.js';
import { COLLECTABLE, isOn, option, type Entry, type ManagedResource } from './api.js';
import { namedBy } from './inventory.js';
import type { Plan } from './plan.js';
import type { Role } from './role.js';

export interface PruneFacts {
  readonly resource: ManagedResource;
  readonly role: Role;
  /** There is none unless the role is `serving` and every Secret could be read and decoded. */
  readonly plan: Plan | undefined;
  /** No gate holds deletions. */
  readonly mayRemove: boolean;
}

/** `keep` is not to be pruned at all. `hold` is to be pruned later, and stays in the inventory until then. */
export type PruneDecision = 'keep' | 'hold' | 'orphan' | 'discard';

/** What to do with one entry of a ManagedResource's inventory. */
export function decidePrune(entry: Entry, { resource, role, plan, mayRemove }: PruneFacts): PruneDecision {
  const isUnwanted = plan ? !plan.mentions(namedBy(entry)) : role === 'clearing' && !resource.spec.keepObjects;
  if (!isUnwanted) return 'keep';
  // A manifest of an unknown kind may be this very object, misspelt.
  if (plan?.unknown.length) return 'hold';
  if (isOn(entry, 'keep-object')) return 'orphan';
  return mayRemove ? 'discard' : 'hold';
}

export interface OwnershipFacts {
  /** How the applier's marks and Gardener's `origin` annotation name this ManagedResource. */
  readonly owner: string;
  readonly origin: string;
  readonly isDeletedWithCrd: boolean;
  /** Another ManagedResource that lists the object. */
  readonly newOwner: string | undefined;
  readonly garbageCollector: boolean;
}

/** Why an object that is discarded must stay on the target, going by its live version. Undefined deletes it. */
export function reasonToLeave(live: KubeObject, facts: OwnershipFacts): string | undefined {
  const origin = option(live.metadata, 'origin');
  if (origin === undefined && appliedOf(live)?.owner !== facts.owner) return 'this ManagedResource never wrote it';
  if (origin !== undefined && origin !== facts.origin) return `its origin is now ${quote(origin)}`;
  if (facts.isDeletedWithCrd) return 'the ManagedResource was deleted along with its CRD';
  if (facts.newOwner !== undefined) return `ManagedResource ${facts.newOwner} lists it`;
  if (isOn(live.metadata, 'keep-object')) return 'it is to be kept';
  const collectable =
    ['/ConfigMap', '/Secret'].includes(groupKind(live)) && live.metadata.labels?.[COLLECTABLE[0]] === COLLECTABLE[1];
  return collectable && facts.garbageCollector ? 'it is for the garbage collector' : undefined;
}

/** Whether an object with the collectable label is worth a search for references. A new one may be about to get some. */
export function isGarbageCandidate({ metadata }: KubeObject, createdBefore: number): boolean {
  if (metadata.deletionTimestamp || isOn(metadata, 'keep-object')) return false;
  return Date.parse(metadata.creationTimestamp ?? '') < createdBefore;
}

export interface GarbageFacts {
  /** The ids of the objects that something on the target refers to. */
  readonly referenced: ReadonlySet<string>;
  /** The ManagedResources that have the object in their inventory. */
  readonly listing: (id: string) => readonly string[];
  /** The ManagedResource CRD, and the UID that it had in the collector's first round. */
  readonly crd: Exclude<CrdState, 'lost'>;
  readonly firstCrdUid: string;
}

export function decideGarbage(
  candidate: KubeObject,
  { referenced, listing, crd, firstCrdUid }: GarbageFacts,
): 'delete' | 'olderThanCrd' | 'referenced' | 'listed' {
  const id = idOf(nameOf(candidate));
  // The ManagedResources that used it may have been deleted with an earlier CRD, and not on purpose.
  if (crd.uid !== firstCrdUid && isLostSince(crd, candidate.metadata.creationTimestamp)) return 'olderThanCrd';
  if (referenced.has(id)) return 'referenced';
  // A ManagedResource that lists it would only create it again.
  return listing(id).length > 0 ? 'listed' : 'delete';
}
