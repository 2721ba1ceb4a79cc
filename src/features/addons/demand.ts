import { isFromEnvelope } from '../../model/envelope/source.js';
import type { ObjectInfo } from '../../model/object-info.js';
import type { CompiledPolicy } from '../../model/policy/compiled-policy.js';
import type { Verdict } from '../../model/policy/verdict.js';
import type { ManifestEntry, Work } from '../../model/work/work.js';
import { SetMap } from '../../util/collections.js';
import type { AddonView, CoreCaches } from './addons.js';
import type { Departure, Seed } from './api.js';
import { isRequired, neededResources, type Needs } from './needs.js';
import type { Resource } from './registration.js';
import { needsOnCluster } from './staged-needs.js';

/** What the policies that go to one member need there. */
export interface SeedNeeds {
  readonly needs: ReadonlyMap<string, Needs>;
  /** Some policy is undecided or not listed yet, so no add-on may be removed. */
  readonly incomplete: boolean;
  /** The policies whose needs cannot be told. What an installation records of them is kept. */
  readonly undecided: ReadonlySet<string>;
}

/** Whether one member should have one add-on. */
export interface Demand {
  readonly required: Verdict;
  /** By policy, the resources through which it needs the add-on. */
  readonly users: ReadonlyMap<string, readonly Resource[]>;
  readonly undecided: ReadonlySet<string>;
}

export function seedOf({ name, labels, options }: ObjectInfo): Seed {
  return { name, labels, annotations: options };
}

export function needsOn(view: AddonView, cluster: string): SeedNeeds {
  const { caches, settings } = view;
  const needs = new Map<string, Needs>();
  const undecided = new Set<string>();
  const works = caches.partition.worksIn(cluster);
  const byPolicy = new SetMap<string, Work>();
  for (const work of works === 'unknown' ? [] : works) if (caches.works.isOurs(work)) byPolicy.add(work.binding, work);
  // An object whose Envelope is faulty, unreadable or lost with its CRD stays on the member.
  const isUnseen = ({ ref, uid }: ManifestEntry): boolean =>
    !caches.sees(ref) ||
    (isFromEnvelope(uid) ? typeof caches.object(ref) === 'string' : caches.envelopes.wrappingOf(ref) === 'frozen');
  for (const name of caches.policyIndex.names()) {
    const policy = caches.policy(name);
    const verdict = policy.matchCluster(cluster, caches);
    // What a suspended or faulty policy has delivered stays, and so does what that needs.
    const frozen =
      (policy.guards.suspended || policy.problems.length > 0 || verdict === 'broken') &&
      (works === 'unknown' || byPolicy.get(name).size > 0);
    const found = verdict === 'yes' ? needsOnCluster(view, policy, cluster) : undefined;
    if (typeof found === 'object') needs.set(name, found);
    const unseen =
      (settings.restrictToNamespace !== undefined || caches.envelopes.expected) &&
      verdict === 'yes' &&
      [...byPolicy.get(name)].some(({ entries }) => entries.some(isUnseen));
    if (frozen || unseen || found === 'unknown' || verdict === 'unknown') undecided.add(name);
  }
  const listed = caches.policies.synced && caches.bindings.synced && works !== 'unknown';
  return { needs, undecided, incomplete: !listed || undecided.size > 0 };
}

export function demandFor({ caches, addons }: AddonView, name: string, cluster: string, seedNeeds: SeedNeeds): Demand {
  const registration = addons.registrations.get(name);
  const record = caches.cluster(cluster);
  const users = new Map<string, Resource[]>();
  const { undecided } = seedNeeds;
  if (record === 'unknown' || !addons.synced) return { required: 'unknown', users, undecided };
  if (record === 'absent' || registration === undefined) return { required: 'no', users, undecided };
  const seed = seedOf(record);
  for (const [policy, needs] of seedNeeds.needs) {
    const resources = neededResources(registration, seed, needs);
    if (resources.length > 0) users.set(policy, resources);
  }
  const required = isRequired(registration, seed, [...seedNeeds.needs.values()]);
  return { required: required === 'no' && seedNeeds.incomplete ? 'unknown' : required, users, undecided };
}

/** One policy's works on the member. There are none while the mailbox is being listed. */
export function worksOfPolicy(caches: CoreCaches, policy: string, cluster: string): Work[] {
  const works = caches.partition.worksIn(cluster);
  return works === 'unknown' ? [] : works.filter((work) => work.binding === policy && caches.works.isOurs(work));
}

/** Whether a policy is taking its whole workload off the cluster, and how. */
export function departureOf(caches: CoreCaches, policy: CompiledPolicy, cluster: string): Departure | undefined {
  if (policy.matchCluster(cluster, caches) !== 'no') return undefined;
  return caches.destinationsOf(policy).length > 0 ? 'migrate' : 'delete';
}
