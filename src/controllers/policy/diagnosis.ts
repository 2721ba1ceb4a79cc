import type { Condition } from '../../api/conditions.js';
import { describe, typeKey } from '../../api/identity.js';
import { SUSPEND } from '../../api/marks.js';
import { troubleWith } from '../../cache/cache.js';
import { cachesOf } from '../../cache/policy-caches.js';
import { clusterState, describeRollup, rollupOf, type ClusterState } from '../../cache/rollup.js';
import { stillRemoving, type MailboxCaches } from '../../cache/terminating-works.js';
import type { CompiledPolicy, Facts } from '../../model/policy/compiled-policy.js';
import type { TransportReport } from '../../model/resolution.js';
import type { Wait } from '../../model/wait.js';
import type { Selection } from '../../stages/select/selection.js';
import { obtain } from '../../util/collections.js';
import { someOf, storable } from '../../util/text.js';
import type { PolicyDependencies } from './dependencies.js';

const FAILURES_PER_CLUSTER = 3;

export function cacheProblems({ caches, wds }: PolicyDependencies, policy: CompiledPolicy): string[] {
  return [...new Set(cachesOf(caches, policy))].flatMap((cache) => {
    const trouble = cache && troubleWith(cache, wds);
    if (!cache || trouble === undefined) return [];
    return [`Cannot follow ${typeKey(cache.source.type)}; what was delivered stays. ${trouble}`];
  });
}

/** What a hand-written Binding lists that the hub does not have. */
export function missingObjectProblems(caches: Facts, { policy, entries }: Selection): string[] {
  const missing = (policy.listed?.objects ?? []).filter(
    (ref) => !entries.has(ref.key) && policy.matchType(ref) === 'yes' && caches.object(ref) === 'absent',
  );
  if (missing.length === 0) return [];
  return [`spec.workload lists ${someOf(missing.map(describe))}, which the hub does not have; create or remove them.`];
}

export function describeWait({ cluster, message }: Wait): string {
  return `Cluster ${cluster}: ${message}`;
}

export interface SyncState {
  readonly errors: readonly string[];
  /** This generation has been resolved and written at least once. */
  readonly settled: boolean;
  /** The clusters whose mailboxes cannot be brought up to date. */
  readonly undelivered: readonly string[];
  readonly waits: readonly Wait[];
  /** Where another policy's rendering is delivered in place of its own. */
  readonly conflicts: readonly string[];
  /** Why its removals are held, if they are. */
  readonly held: string | undefined;
  readonly suspended: boolean;
  /** What its deletion waits for, if it is being deleted. */
  readonly deleting?: string;
}

export const SUSPENDED = 'Suspended';
export const CONFLICT = 'Conflict';
const SUSPENDED_MESSAGE = `Nothing is delivered or removed while it is annotated ${SUSPEND}. Remove that to go on.`;

export function deletingMessage(report: TransportReport | undefined): string | undefined {
  const { handingOver = [], orphaning = [], waits = [] } = report ?? {};
  if (handingOver.length > 0) {
    return `Another policy selects some of its objects for ${someOf(handingOver)}. It waits until that policy's ManifestWorks there are applied, which they never are while it is suspended or frozen.`;
  }
  if (orphaning.length === 0) return waits[0] && describeWait(waits[0]);
  return `Its objects are to stay. It waits until the ManifestWorks that say so are applied on ${someOf(orphaning)}.`;
}

export function syncedCondition({ errors, settled, held, suspended, deleting }: SyncState): Condition {
  const type = 'Synced';
  const [first] = errors;
  if (first !== undefined) {
    const message = errors.length > 1 ? `${first} (and ${errors.length - 1} more in status.errors)` : first;
    return { type, status: 'False', reason: 'ReconcileError', message };
  }
  if (suspended) return { type, status: 'False', reason: 'ReconcilePaused', message: deleting ?? SUSPENDED_MESSAGE };
  if (held !== undefined) return { type, status: 'False', reason: 'ReconcilePaused', message: held };
  if (deleting !== undefined) return { type, status: 'False', reason: 'Deleting', message: deleting };
  if (!settled) return { type, status: 'False', reason: 'Reconciling', message: 'This generation is being resolved.' };
  return { type, status: 'True', reason: 'ReconcileSuccess', message: 'Everything that is selected is written.' };
}

export function suspendedCondition({ deleting }: SyncState): Condition {
  const reason = deleting ? 'Deleting' : 'Annotated';
  return { type: SUSPENDED, status: 'True', reason, message: deleting ?? SUSPENDED_MESSAGE };
}

export function conflictConditions({ conflicts: [first, ...others] }: SyncState): Condition[] {
  if (first === undefined) return [];
  const message = others.length > 0 ? `${first} Other objects or clusters have conflicts too.` : first;
  return [{ type: CONFLICT, status: 'True', reason: 'Overruled', message }];
}

/** What the members have refused. A few for each, so that one dead cluster cannot crowd out the rest. */
function memberFailures(caches: MailboxCaches, name: string): string[] {
  const removing = stillRemoving(caches, name);
  const clusters = new Set([...caches.works.clustersOf(name), ...removing.map(({ cluster }) => cluster)]);
  return [...clusters].sort().flatMap((cluster) => {
    const failures = [...caches.works.inMailbox(name, cluster), ...removing.filter((work) => work.cluster === cluster)]
      .flatMap((work) => work.failures)
      .sort();
    const more = failures.length - FAILURES_PER_CLUSTER;
    const shown = failures.slice(0, FAILURES_PER_CLUSTER);
    if (more > 0) shown.push(`${more} more; see its ManifestWorks`);
    return shown.map((failure) => `Cluster ${cluster}: ${failure}`);
  });
}

/** Tells of the first replica count that a member has kept in place of the hub's, if there is one. */
function memberRemark(caches: MailboxCaches, name: string): string {
  const remarks = [...caches.works.clustersOf(name)].flatMap((cluster) =>
    caches.works.inMailbox(name, cluster).flatMap((work) => work.remarks.map((text) => `Cluster ${cluster}: ${text}`)),
  );
  const [first] = remarks.sort();
  return first === undefined ? '' : `${storable(first, 700)}${remarks.length > 1 ? ' (and others)' : ''}. `;
}

/** How far the members have got with a policy's works. */
interface Rollout {
  readonly states: ReadonlyMap<string, ClusterState>;
  readonly failures: readonly string[];
  readonly waits: readonly Wait[];
  readonly remark: string;
}

/** The works alone cannot show a change that has not reached them, so a cluster's state also depends on `sync`. */
export function rolloutOf(deps: PolicyDependencies, selection: Selection, sync: SyncState): Rollout {
  const { caches, conditionSources, name } = deps;
  const clusters = [...selection.destinations.keys()].sort();
  const waits = [...sync.waits];
  for (const source of conditionSources) {
    for (const cluster of clusters) waits.push(...(source.waits?.(selection.policy, cluster) ?? []));
  }
  const byCluster = new Map<string, Wait[]>();
  for (const wait of waits) obtain(byCluster, wait.cluster, () => []).push(wait);
  const stateOf = (cluster: string): ClusterState => {
    const { state } = clusterState(caches, name, cluster, selection.entries.size > 0);
    if (state === 'unreachable' || state === 'failing') return state;
    const own = byCluster.get(cluster) ?? [];
    if (sync.undelivered.includes(cluster) || own.some(({ failed }) => failed)) return 'failing';
    return sync.settled && own.length === 0 ? state : 'pending';
  };
  const states = new Map(clusters.map((cluster) => [cluster, stateOf(cluster)]));
  return { states, waits, failures: memberFailures(caches, name), remark: memberRemark(caches, name) };
}

/** There is no `rollout` if another controller delivers the Binding. */
export function readyCondition(synced: Condition, rollout: Rollout | undefined): Condition {
  const type = 'Ready';
  // KubeStellar's CRD has no place for the counts but here.
  const counts = rollout && `Clusters: ${describeRollup(rollupOf(rollout.states.values()))}.`;
  const unready = (reason: string, why: string): Condition => {
    return { type, status: 'False', reason, message: counts ? `${why} ${counts}` : why };
  };
  if (synced.status !== 'True') return unready('NotSynced', 'See the Synced condition.');
  if (rollout === undefined) {
    return { type, status: 'Unknown', reason: 'TransportOff', message: 'Another controller delivers this Binding.' };
  }
  const { states, failures, waits, remark } = rollout;
  const clustersThatAre = (wanted: ClusterState): string =>
    someOf([...states].flatMap(([cluster, state]) => (state === wanted ? [cluster] : [])));
  const [failure] = failures;
  if (failure !== undefined) return unready('ApplyFailed', `${storable(failure, 800).replace(/\.$/, '')}.`);
  const failedWait = waits.find(({ failed }) => failed);
  if (failedWait) return unready('WaitFailed', storable(describeWait(failedWait), 900));
  if (states.size === 0) {
    return { type, status: 'False', reason: 'NoClusters', message: 'No ManagedCluster matches clusterSelectors.' };
  }
  const [unreachable, pending] = [clustersThatAre('unreachable'), clustersThatAre('pending')];
  if (unreachable) return unready('Unreachable', `Cannot reach ${unreachable}; see kubectl describe managedcluster.`);
  if (waits[0]) return unready('Waiting', storable(describeWait(waits[0]), 900));
  if (pending) return unready('NotApplied', `The ManifestWorks for ${pending} are not reported as applied yet.`);
  return { type, status: 'True', reason: 'Applied', message: `Every cluster has applied it. ${remark}${counts}` };
}
