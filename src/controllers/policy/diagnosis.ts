import type { Condition } from '../../api/conditions.js';
import { describe, typeKey } from '../../api/identity.js';
import { SUSPEND } from '../../api/marks.js';
import { TRANSIENT_MS } from '../../cache/cache.js';
import { cachesOf, type PolicyCaches } from '../../cache/policy-caches.js';
import { clusterState, describeRollup, rollupOf, type ClusterState } from '../../cache/rollup.js';
import { stillRemoving, type MailboxCaches } from '../../cache/terminating-works.js';
import type { KubeClient } from '../../kube/client.js';
import type { CompiledPolicy, Facts } from '../../model/policy/compiled-policy.js';
import type { TransportReport } from '../../model/resolution.js';
import type { Wait } from '../../model/wait.js';
import type { Selection } from '../../stages/select/selection.js';
import { someOf, storable } from '../../util/text.js';

const FAILURES_PER_CLUSTER = 3;

export function cacheProblems(
  { caches, wds }: { caches: PolicyCaches; wds: KubeClient },
  policy: CompiledPolicy,
): string[] {
  return [...new Set(cachesOf(caches, policy))].flatMap((cache) => {
    if (cache?.failure === undefined) return [];
    const { error, status, lastedMs } = cache.failure;
    // An outage of the WDS could be reported there only once it is over, so it is not reported.
    const outage = status === 0 && cache.source.client === wds;
    if (cache.synced && (outage || lastedMs < TRANSIENT_MS)) return [];
    const fix = status === 403 ? ' Grant Bindery get, list and watch on them.' : '';
    return [`Cannot follow ${typeKey(cache.source.type)}; what was delivered stays. ${error.message}${fix}`];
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
  /** Why its removals are held, if they are. */
  readonly held: string | undefined;
  readonly suspended: boolean;
  /** What its deletion waits for, if it is being deleted. */
  readonly deleting?: string;
}

export const SUSPENDED = 'Suspended';
const SUSPENDED_MESSAGE = `Nothing is delivered or removed while it is annotated ${SUSPEND}. Remove that to go on.`;

export function deletingMessage({
  handingOver = [],
  orphaning = [],
  waits: [wait] = [],
}: Partial<TransportReport> = {}): string | undefined {
  if (handingOver.length > 0) {
    return `Another policy selects some of its objects for ${someOf(handingOver)}. It waits until that policy's ManifestWorks there are applied, which they never are while it is suspended.`;
  }
  if (orphaning.length === 0) return wait && describeWait(wait);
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

/** What the members have refused. A few for each, so that one dead cluster cannot crowd out the rest. */
export function memberFailures(caches: MailboxCaches, name: string): string[] {
  const removing = stillRemoving(caches, name);
  const clusters = new Set([...caches.works.clustersOf(name), ...removing.map(({ cluster }) => cluster)]);
  return [...clusters].sort().flatMap((cluster) => {
    const failures = [...caches.works.inMailbox(name, cluster), ...removing.filter((work) => work.cluster === cluster)]
      .flatMap((work) => work.failures)
      .sort();
    const more = failures.length - FAILURES_PER_CLUSTER;
    const shown = [
      ...failures.slice(0, FAILURES_PER_CLUSTER),
      ...(more > 0 ? [`${more} more; see its ManifestWorks`] : []),
    ];
    return shown.map((failure) => `Cluster ${cluster}: ${failure}`);
  });
}

/** Tells of the first replica count that a member has kept in place of the hub's, if there is one. */
export function memberRemark(caches: MailboxCaches, name: string): string {
  const remarks = [...caches.works.clustersOf(name)].flatMap((cluster) =>
    caches.works.inMailbox(name, cluster).flatMap((work) => work.remarks.map((text) => `Cluster ${cluster}: ${text}`)),
  );
  const [first] = remarks.sort();
  return first === undefined ? '' : `${storable(first, 700)}${remarks.length > 1 ? ' (and others)' : ''}. `;
}

/** The state of each destination. The works alone cannot show a change that has not reached them. */
export function clusterStates(
  caches: MailboxCaches,
  selection: Selection,
  syncState: SyncState,
): Map<string, ClusterState> {
  const { policy, entries, destinations } = selection;
  const stateOf = (cluster: string): ClusterState => {
    const { state } = clusterState(caches, policy.name, cluster, entries.size > 0);
    if (state === 'unreachable' || state === 'failing') return state;
    if (syncState.undelivered.includes(cluster)) return 'failing';
    const waits = syncState.waits.filter((wait) => wait.cluster === cluster);
    if (waits.some(({ failed }) => failed)) return 'failing';
    return syncState.settled && waits.length === 0 ? state : 'pending';
  };
  return new Map([...destinations.keys()].sort().map((cluster) => [cluster, stateOf(cluster)]));
}

/** How far the members have got with a policy's works. */
export interface Rollout {
  readonly states: ReadonlyMap<string, ClusterState>;
  readonly failures: readonly string[];
  readonly waits: readonly Wait[];
  readonly remark: string;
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
