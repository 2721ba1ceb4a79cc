import { refTo, type ObjectRef } from '../api/identity.js';
import { NAMESPACES } from '../api/well-known.js';
import { policyShard } from './shard.js';

/** Names something that can change. An actor that waits for it is woken when it does, and by nothing else. */
export type WakeKey = string;

/** The keys that the caches announce. A feature may announce keys of its own. */
export const wakeKey = {
  /** The object on the hub, one of its owners, a ManifestWork that carries it, or a WorkStatus about it. */
  object: (ref: Pick<ObjectRef, 'key'>): WakeKey => ref.key,
  cluster: (name: string): WakeKey => `cluster ${name}`,
  /** Any ManifestWork or WorkStatus in the cluster's mailbox. */
  mailbox: (cluster: string): WakeKey => `mailbox ${cluster}`,
  /** The stored BindingPolicy or Binding of this name. */
  policy: (name: string): WakeKey => `policy ${name}`,
  /** Whether the works and WorkStatuses of this shard are known. */
  shard: (shard: number): WakeKey => `shard ${shard}`,
  /** What `caches.profiles` says of any type. */
  profiles: 'any profile',
  /** What the objects in this namespace refer to, for the policies that follow references. */
  references: (namespace: string): WakeKey => `references in ${namespace}`,
  /** The rules of any Override that a policy names, or the merge keys. */
  overrides: 'any Override',
  /** The policy's PolicyState, strategy, approvals or revisions. */
  rollout: (policy: string): WakeKey => `rollout of ${policy}`,
  /** What some policy selects. */
  selectors: 'any selector',
  /** Some cache has been filled, has failed or has recovered, or the hub serves other types. */
  lists: 'any list',
  /** The same, but only of the caches that every policy reads. */
  sharedLists: 'shared lists',
} as const;

/** The lists that a policy's two actors wait for, whatever it selects. */
export function sharedKeys(policy: string): WakeKey[] {
  return [wakeKey.sharedLists, wakeKey.shard(policyShard(policy))];
}

/** What decides which policies select an object. */
export function selectionKeys(ref: ObjectRef): WakeKey[] {
  const ofNamespace = [wakeKey.object(refTo(NAMESPACES, '', ref.namespace)), wakeKey.references(ref.namespace)];
  return [wakeKey.object(ref), ...ofNamespace, wakeKey.selectors, wakeKey.lists];
}

/** What decides whether an object is wanted on a cluster, and which ManifestWorks carry it there. */
export function deliveryKeys(ref: ObjectRef, cluster: string): WakeKey[] {
  return [...selectionKeys(ref), wakeKey.cluster(cluster)];
}
