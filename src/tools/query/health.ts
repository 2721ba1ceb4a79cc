// Health as the commands see it. Unlike the policy's condition, it is about the objects as the hub has them now.
import { describe, type ObjectRef } from '../../api/identity.js';
import { needsWorkStatuses, objectHealth, worstFirst, type HealthCaches } from '../../cache/health.js';
import { progressing, type Health, type HealthState } from '../../model/health/verdict.js';
import type { Work } from '../../model/work/work.js';
import { compare } from '../../util/collections.js';
import type { QuerySource } from './feature.js';
import { undeliveredIn, type Backlog } from './lags.js';

export interface ObjectHealth extends Health {
  readonly object: string;
}

export interface ClusterHealth {
  readonly name: string;
  /** `Healthy` only if the cluster is up to date too. */
  readonly state: HealthState;
  /** How many objects are not healthy, and the worst of them. */
  readonly unhealthy: number;
  readonly objects: readonly ObjectHealth[];
}

export interface PolicyHealth {
  /** `Healthy` only if the policy is ready too. */
  readonly state: HealthState;
  readonly clusters: readonly ClusterHealth[];
}

interface Delivery extends Pick<Backlog, 'cluster' | 'wanted' | 'lags'> {
  readonly policy: string;
  /** The best that the cluster can be, whatever the health of its objects. */
  readonly atBest: HealthState;
}

const MOST_OBJECTS = 10;
const UNDELIVERED = progressing('NotDelivered', 'its present version has not been delivered');

/** A direct member's health is in its works. A pull member's is worked out from what its status add-on reports. */
export async function loadHealthInputs(source: QuerySource, works: readonly Work[]): Promise<void> {
  const { caches } = source;
  const types = new Set(works.flatMap(({ entries }) => entries.flatMap(({ ref }) => caches.catalog.find(ref) ?? [])));
  await source.loadProfiles?.([...types]);
  if (works.some((work) => needsWorkStatuses(caches, work))) await source.loadOptional?.(caches.workStatuses);
}

/** An object whose edit has yet to be delivered is Progressing, however well or badly its earlier version runs. */
export function healthOn(caches: HealthCaches, { policy, cluster, wanted, lags, atBest }: Delivery): ClusterHealth {
  const found = new Map(undeliveredIn(lags).map((ref) => [ref.key, named(ref, UNDELIVERED)]));
  for (const work of caches.works.inMailbox(policy, cluster)) {
    for (const entry of work.entries) {
      const { ref } = entry;
      if (!wanted.has(ref.key) || found.has(ref.key)) continue;
      const health = objectHealth(caches, { work, entry });
      if (health.state !== 'Healthy') found.set(ref.key, named(ref, health));
    }
  }
  const objects = [...found.values()].sort((a, b) => worstFirst(a, b) || compare(a.object, b.object));
  const state = worstState(atBest, objects);
  return { name: cluster, state, unhealthy: objects.length, objects: objects.slice(0, MOST_OBJECTS) };
}

export function worstState(atBest: HealthState, items: readonly { readonly state: HealthState }[]): HealthState {
  return items.reduce((worst, next) => (worstFirst(next, worst) < 0 ? next : worst), { state: atBest }).state;
}

function named(ref: ObjectRef, { state, reason, message }: Health): ObjectHealth {
  return { object: describe(ref), state, reason, message };
}
