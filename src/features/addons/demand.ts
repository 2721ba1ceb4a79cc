import type { ObjectInfo } from '../../model/object-info.js';
import type { CompiledPolicy } from '../../model/policy/compiled-policy.js';
import type { Verdict } from '../../model/policy/verdict.js';
import type { CoreCaches } from './addons.js';
import type { Seed } from './api.js';
import type { AddonView } from './dependencies.js';
import { isRequired, neededResources, type Needs } from './needs.js';
import type { Resource } from './registration.js';

/** The Bindings that go to one member. */
export interface Tenants {
  readonly needs: ReadonlyMap<string, Needs>;
  /** Some Binding cannot be judged, so nothing may be removed. */
  readonly unsure: boolean;
  /** Those that cannot. What is stored of them stands. */
  readonly unjudged: ReadonlySet<string>;
}

/** Whether one member should have one add-on. */
export interface Demand {
  readonly required: Verdict;
  /** By policy, the resources through which it needs the add-on. */
  readonly users: ReadonlyMap<string, readonly Resource[]>;
  readonly unjudged: ReadonlySet<string>;
}

export function seedOf({ name, labels, options }: ObjectInfo): Seed {
  return { name, labels, annotations: options };
}

export function tenantsOn({ caches, addons, settings }: AddonView, cluster: string): Tenants {
  const needs = new Map<string, Needs>();
  const unjudged = new Set<string>();
  for (const name of caches.policyIndex.names()) {
    const policy = caches.policy(name);
    const verdict = policy.matchCluster(cluster, caches);
    // What a suspended or faulty policy has delivered stays, and so does what that needs.
    const frozen =
      (policy.guards.suspended || policy.problems.length > 0 || verdict === 'broken') &&
      caches.works.hasMailbox(name, cluster);
    const found = verdict === 'yes' ? addons.needsOf(policy) : undefined;
    if (typeof found === 'object') needs.set(name, found);
    const unseen =
      settings.restrictToNamespace !== undefined &&
      verdict === 'yes' &&
      caches.works.inMailbox(name, cluster).some(({ entries }) => entries.some(({ ref }) => !caches.sees(ref)));
    if (frozen || unseen || found === 'unknown' || verdict === 'unknown') unjudged.add(name);
  }
  const listed = caches.policies.synced && caches.bindings.synced && caches.works.synced;
  return { needs, unjudged, unsure: !listed || unjudged.size > 0 };
}

export function demandFor({ caches, addons }: AddonView, name: string, cluster: string, tenants: Tenants): Demand {
  const registration = addons.registrations.get(name);
  const record = caches.cluster(cluster);
  const users = new Map<string, Resource[]>();
  const { unjudged } = tenants;
  if (record === 'unknown' || !addons.synced) return { required: 'unknown', users, unjudged };
  if (record === 'absent' || registration === undefined) return { required: 'no', users, unjudged };
  const seed = seedOf(record);
  for (const [policy, needs] of tenants.needs) {
    const resources = neededResources(registration, seed, needs);
    if (resources.length > 0) users.set(policy, resources);
  }
  const required = isRequired(registration, seed, [...tenants.needs.values()]);
  return { required: required === 'no' && tenants.unsure ? 'unknown' : required, users, unjudged };
}

/** Whether a policy is taking its whole workload off the cluster, and how. */
export function departureOf(
  caches: CoreCaches,
  policy: CompiledPolicy,
  cluster: string,
): 'delete' | 'migrate' | undefined {
  if (policy.matchCluster(cluster, caches) !== 'no') return undefined;
  return caches.destinationsOf(policy).length > 0 ? 'migrate' : 'delete';
}
