// The health of what ManifestWorks have delivered, from the caches alone. The policy's condition, the commands and the
// console all read it here. Whether a work holds the hub's present content is for the caller to check.
import type { ObjectRef } from '../api/identity.js';
import type { HealthRollup } from '../api/policy.js';
import { isDirect } from '../model/cluster-record.js';
import { dependsOnStatus, healthOf, reportedObject, type HealthType } from '../model/health/health.js';
import { progressing, unknown, type Health, type HealthState } from '../model/health/verdict.js';
import { nameOf } from '../model/object-id.js';
import { isUnanswered, type ProfileLookup } from '../model/profile/profile.js';
import { memberGeneration, type Carried } from '../model/status/currency.js';
import type { WorkStatus } from '../model/status/work-status.js';
import { isApplied, type ManifestEntry, type Work } from '../model/work/work.js';
import { compare } from '../util/collections.js';
import { parseJson } from '../util/json.js';
import { TRANSIENT_MS } from './cache.js';
import type { CacheReader } from './caches.js';

export type HealthCaches = CacheReader<'catalog' | 'cluster' | 'works' | 'workStatuses' | 'profiles'>;

export interface DeliveredHealth extends Health {
  /** When it came to be in this state with this content. Only a direct member records that. */
  readonly since?: string;
}

/** The worst of several objects. There is no `ref` if the cause is the cluster's, or if nothing is delivered. */
export interface WorstHealth {
  readonly health: DeliveredHealth;
  readonly ref?: ObjectRef;
}

/** Healthy, with nothing to go by but that the cluster has accepted it. */
export const APPLIED: Health = { state: 'Healthy', reason: 'Applied', message: '' };

// Unknown is worse than Progressing, since it seldom ends by itself.
const WORST_FIRST: readonly HealthState[] = ['Failed', 'Unknown', 'Progressing', 'Healthy'];
const NOT_APPLIED = progressing('NotApplied', 'it is not applied yet');
const CHECKING = unknown('Checking', "the hub's reports are being listed");
const UNREACHABLE = unknown('Unreachable', 'it cannot be reached; see kubectl describe managedcluster');
const NOT_REPORTED = unknown(
  'NotReported',
  'its health is not reported; if that lasts, upgrade the Bindery replica that serves the cluster',
);
const NOT_FOLLOWED = unknown('WorkStatusesUnreadable', 'WorkStatuses are not read; add status to --controllers');
const NO_WORK_STATUS = unknown(
  'NoWorkStatus',
  "no WorkStatus reports on it; a pull member needs KubeStellar's status add-on",
);

/** The health of one object on the work's cluster, with the content that the work holds. */
export function objectHealth(caches: HealthCaches, carried: Carried): DeliveredHealth {
  const { work, entry } = carried;
  const cluster = caches.cluster(work.cluster);
  if (cluster === 'unknown') return CHECKING;
  if (cluster === 'absent' || cluster.unreachable !== undefined) return UNREACHABLE;
  if (!isApplied(work, entry.ref.key)) return NOT_APPLIED;
  if (!isDirect(cluster))
    return pullHealth(caches, carried, caches.workStatuses.reportFor(entry.ref.key, work.cluster));
  const report = work.health?.get(entry.manifest.hash);
  if (report) return (report.uid ?? entry.uid) === entry.uid ? report : NOT_APPLIED;
  const type = typeOf(caches, entry);
  if (isHealthyOnceApplied(type, caches.profiles)) return APPLIED;
  const profile = caches.profiles.profileFor(type);
  return isUnanswered(profile) ? unknown(profile.reason, profile.message) : NOT_REPORTED;
}

/** What one WorkStatus of a pull member, or the lack of one, says of an object that its agent has applied. */
export function pullHealth(caches: HealthCaches, carried: Carried, report: WorkStatus | undefined): Health {
  const { profiles, workStatuses } = caches;
  const { work, entry } = carried;
  const type = typeOf(caches, entry);
  if (isHealthyOnceApplied(type, profiles)) return APPLIED;
  const profile = profiles.profileFor(type);
  if (isUnanswered(profile)) return unknown(profile.reason, profile.message);
  const manifest = parseJson(entry.manifest.text) as object;
  if (!dependsOnStatus(type, profiles, manifest)) {
    const health = healthOf(reportedObject(manifest, undefined, 1), type, profiles);
    return health.state === 'Healthy' ? APPLIED : health;
  }
  const { failure, synced, followed } = workStatuses;
  if (failure && failure.status !== 404 && (!synced || failure.lastedMs >= TRANSIENT_MS)) {
    const fix =
      failure.status === 403 ? '; grant "get", "list" and "watch" on workstatuses.control.kubestellar.io' : '';
    return unknown('WorkStatusesUnreadable', `WorkStatuses cannot be listed${fix}`);
  }
  if (!failure && !workStatuses.knows(work.binding)) return followed ? CHECKING : NOT_FOLLOWED;
  // One that Bindery wrote is left over from when the member was direct, and nobody keeps it true.
  if (report === undefined || report.observation) return NO_WORK_STATUS;
  return healthOf(reportedObject(manifest, report.status, memberGeneration(report, carried)), type, profiles);
}

/** Whether `objectHealth` may read WorkStatuses for this work, so that a command must load them first. */
export function needsWorkStatuses(caches: HealthCaches, work: Work): boolean {
  const cluster = caches.cluster(work.cluster);
  if (typeof cluster === 'string' || isDirect(cluster)) return false;
  return work.entries.some((entry) => dependsOnStatus(typeOf(caches, entry), caches.profiles));
}

export function workHealth(caches: HealthCaches, work: Work): WorstHealth {
  return worstOf(work.entries.map((entry) => ({ ref: entry.ref, health: objectHealth(caches, { work, entry }) })));
}

/** The worst of the objects in one policy's works for the cluster. `ofWork` lets the caller remember answers. */
export function clusterHealth(
  caches: HealthCaches,
  policy: string,
  cluster: string,
  ofWork = (work: Work): WorstHealth => workHealth(caches, work),
): WorstHealth {
  const record = caches.cluster(cluster);
  if (record === 'unknown' || !caches.works.knows(policy)) return { health: CHECKING };
  if (record === 'absent' || record.unreachable !== undefined) return { health: UNREACHABLE };
  return worstOf(caches.works.inMailbox(policy, cluster).map(ofWork));
}

/** Every replica picks the same one, in whatever order they come. */
export function worstOf(items: readonly WorstHealth[]): WorstHealth {
  const order = (a: WorstHealth, b: WorstHealth): number =>
    worstFirst(a.health, b.health) || compare(a.ref?.key ?? '', b.ref?.key ?? '');
  return items.length === 0
    ? { health: APPLIED }
    : items.reduce((worst, next) => (order(next, worst) < 0 ? next : worst));
}

export function worstFirst(a: Pick<Health, 'state'>, b: Pick<Health, 'state'>): number {
  return WORST_FIRST.indexOf(a.state) - WORST_FIRST.indexOf(b.state);
}

export function healthRollupOf(states: Iterable<HealthState>): HealthRollup {
  const rollup = { healthy: 0, progressing: 0, failed: 0, unknown: 0 };
  for (const state of states) rollup[state.toLowerCase() as Lowercase<HealthState>] += 1;
  return rollup;
}

export function describeHealthRollup(rollup: HealthRollup): string {
  return `${rollup.healthy} healthy, ${rollup.progressing} progressing, ${rollup.failed} failed, ${rollup.unknown} unknown`;
}

/** True if no object of the type needs to be looked at. */
export function isHealthyOnceApplied(type: HealthType, profiles: ProfileLookup): boolean {
  return profiles.profileFor(type) === undefined && !dependsOnStatus(type, profiles);
}

function typeOf({ catalog }: HealthCaches, { ref, manifest }: ManifestEntry): HealthType {
  const known = catalog.find(ref) ?? catalog.findWrapped(ref);
  if (known) return known;
  const { kind } = nameOf(parseJson(manifest.text) as Record<string, unknown>);
  return { group: ref.group, resource: ref.resource, version: '', kind, hasStatus: false };
}
