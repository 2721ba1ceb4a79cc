import type { GroupResource, ObjectRef } from '../api/identity.js';
import type { WrappedObjects } from './envelope/wrapped-objects.js';
import type { ObjectInfo } from './object-info.js';
import type { CompiledPolicy, Facts } from './policy/compiled-policy.js';
import type { Verdict } from './policy/verdict.js';

/** An object that others refer to. It need not exist. */
export interface Usage {
  readonly ref: ObjectRef;
  /** Those that refer to it: selected objects, and the ServiceAccounts that follow them. */
  readonly users: ObjectInfo[];
  /** Some user cannot do without it. */
  required: boolean;
  /** Some user stays on the member when it is no longer delivered, so this object must too. */
  kept: boolean;
}

/** Why there may be more references than were found. Nothing that they might name is removed meanwhile. */
export interface Gap {
  readonly verdict: Extract<Verdict, 'unknown' | 'broken'>;
  readonly message: string;
}

/** What one policy's objects in one namespace refer to, as they are rendered for one cluster. */
export interface References {
  /** By the key of the object referred to. Only the types that the policy lists are here. */
  readonly used: ReadonlyMap<string, Usage>;
  readonly gap: Gap | undefined;
}

/** Whether the policy sends the object to the cluster because another object refers to it, given that it goes there. */
export type Follows = (policy: CompiledPolicy, ref: ObjectRef, cluster: string) => Verdict;

/** One confirmation's live reads, for a caller that has facts of its own to read along with them. */
export interface LiveSource {
  readonly facts: Facts;
  /** As with any fact, the answer is `guess` until it has been read, and `unknown` if it cannot be. */
  read<T>(key: string, guess: () => T | 'unknown', read: () => Promise<T>): T | 'unknown';
  wrapped(): Promise<WrappedObjects | 'forbidden'>;
}

/** Works references out for the caches and for live reads, which cannot render an object themselves. */
export interface ReferenceSource {
  referencesIn(policy: CompiledPolicy, namespace: string, cluster: string): References;
  readonly follows: Follows;
  /** The result remembers its answers, so it serves one question put to those facts. */
  followsLive?(source: LiveSource): Follows;
}

/** Whether the policy's `bindery.dev/dependencies` lists the type. */
export function followsType({ dependencies }: CompiledPolicy, { group, resource }: GroupResource): boolean {
  return dependencies?.some((type) => type.resource === resource && type.group === group) ?? false;
}
