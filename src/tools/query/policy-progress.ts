import type { ObjectRef } from '../../api/identity.js';
import type { AnyCache } from '../../cache/cache.js';
import type { Caches } from '../../cache/caches.js';
import { envelopeProblems } from '../../cache/envelope-problems.js';
import { clusterState, type ClusterState } from '../../cache/rollup.js';
import { suspendedDeletionMessage } from '../../controllers/policy/suspension.js';
import { isFromEnvelope } from '../../model/envelope/source.js';
import type { HealthState } from '../../model/health/verdict.js';
import { hasTemplates } from '../../model/object-info.js';
import type { ManifestEntry, Work } from '../../model/work/work.js';
import { REVISION_LOST } from '../../stages/rollout/requests.js';
import type { Selection } from '../../stages/select/selection.js';
import { SetMap } from '../../util/collections.js';
import { quote } from '../../util/text.js';
import { describeMissing, type Needs } from './dependencies.js';
import { whyNotCluster } from './explain/reasons.js';
import { healthOn, worstState, type PolicyHealth } from './health.js';
import {
  backlogOn,
  describeLags,
  isReturned,
  undeliveredIn,
  type Backlog,
  type LagSources,
  type Wanted,
} from './lags.js';
import { lastingFailuresOn, lastingProblems } from './lasting-failures.js';
import { overrideCachesFor } from './render-inputs.js';
import { failedWait, reportedProblems } from './reported.js';
import { presentDigest } from './rollout/digest.js';
import { rolloutProgress, type RolloutProgress } from './rollout/progress.js';
import { clustersIn, describeCluster } from './rollout/report.js';
import { cachesFor, gapsIn } from './views.js';

export interface ClusterProgress {
  readonly name: string;
  readonly state: ClusterState | 'unknown';
  /** Empty when it is up to date. */
  readonly outstanding: readonly string[];
  /** The counts that it keeps in place of the hub's, and the unused dependencies that it keeps, if there are any. */
  readonly remarks?: readonly string[];
}

/** How far a policy has got, worked out from the hub's present objects and not from the policy's status. */
export interface Progress {
  readonly name: string;
  readonly ready: boolean;
  /** Those that it selects, and their dependencies. */
  readonly objects: number;
  /** How many clusters it selects. `clusters` has those in the scope, and those that it has yet to leave. */
  readonly destinations: number;
  readonly clusters: readonly ClusterProgress[];
  /** What is wrong with its selection, or with what it waits for. */
  readonly errors: readonly string[];
  /** What could not be read. */
  readonly unknown: readonly string[];
  /** What the controller last reported as wrong. */
  readonly reported: readonly string[];
  /** The failures that will not end until somebody acts, if there are any. */
  readonly lasting?: readonly string[];
  /** If it follows any types: how many of its objects are dependencies, and a line for each that the hub lacks. */
  readonly dependencies?: { readonly followed: number; readonly missing: readonly string[] };
  /** If the scope asks for it. No other field depends on it. */
  readonly health?: PolicyHealth;
  /** If it is staged. */
  readonly rollout?: RolloutProgress;
}

/** What is asked about. Without `policies` or `clusters`, that is all of them. */
export interface Scope {
  readonly policies?: readonly string[] | undefined;
  /** A policy that is named must go to each of these. Any other is left out unless it has to do with one of them. */
  readonly clusters?: readonly string[] | undefined;
  readonly health?: boolean | undefined;
}

interface Sources extends LagSources {
  readonly scope: Scope;
  /** Why some bodies could not be read. */
  readonly unread: string | undefined;
}

const MOST_LASTING = 10;
const NO_CLUSTER = 'No ManagedCluster matches spec.clusterSelectors; compare them with the labels of the clusters.';
const HEALTH_AT_BEST: Record<ClusterProgress['state'], HealthState> = {
  upToDate: 'Healthy',
  pending: 'Progressing',
  failing: 'Progressing',
  unreachable: 'Unknown',
  unknown: 'Unknown',
};

export function progressOfAll(sources: Sources, selections: readonly Selection[]): Progress[] {
  const { caches, scope } = sources;
  // The mailboxes leave out works that are being deleted, whose objects are still on the member.
  const deleted = new SetMap<string, Work>();
  for (const work of caches.works.items.values()) {
    if (work.terminating && caches.cluster(work.cluster) !== 'absent') deleted.add(work.binding, work);
  }
  return selections.flatMap((selection) => {
    const { policy } = selection;
    const progress = progressOf(sources, selection, [...deleted.get(policy.name)]);
    const maySelect = scope.clusters?.some((cluster) => policy.matchCluster(cluster, caches) !== 'no') ?? true;
    return scope.policies !== undefined || maySelect || progress.clusters.length > 0 ? [progress] : [];
  });
}

function progressOf(sources: Sources, selection: Selection, deleted: readonly Work[]): Progress {
  const { caches, scope, unread } = sources;
  const { works } = caches;
  const { policy, entries, destinations } = selection;
  const { name } = policy;
  const all = new Set([...destinations.keys(), ...works.clustersOf(name), ...deleted.map((work) => work.cluster)]);
  const backlogs = (scope.clusters?.filter((cluster) => all.has(cluster)) ?? [...all])
    .sort()
    .map((cluster) => backlogOn(sources, selection, cluster, [...works.inMailbox(name, cluster), ...deleted]))
    .filter(({ cluster, lags }) => destinations.has(cluster) || lags.size > 0);
  const followed = new Map(backlogs.flatMap((each) => each.followed.map((one) => [one.object.key, one] as const)));
  const unknown = gapsIn(caches, neededCaches(caches, selection, [...entries.values(), ...followed.values()]));
  if (unread && backlogs.some(({ lags, needs }) => lags.has('unread') || needs.gaps.length > 0)) unknown.push(unread);
  const clusters = backlogs.map((backlog) => clusterProgress(caches, name, backlog, unknown.length === 0));

  const required = (scope.policies && scope.clusters) ?? [];
  const unselected = required.flatMap((cluster) => whyNoDestination(caches, selection, cluster));
  const delivered = (): ObjectRef[] => carriedBy(caches, name).map(({ ref }) => ref);
  const ofEnvelopes = envelopeProblems(caches, policy, delivered);
  const errors = [...unselected, ...errorsOf(caches, selection), ...ofEnvelopes];
  const failures = new Set([...unselected, ...lastingProblems(sources, policy), ...ofEnvelopes]);
  // References cannot be read while an Override is missing, but it may be about to be created.
  const hasOverrides = policy.strategies.overrides.every((each) => caches.overrides.items.has(each));
  for (const { cluster, wanted, lags, needs } of unknown.length === 0 ? backlogs : []) {
    const behind = { undelivered: undeliveredIn(lags), unapplied: lags.get('unapplied') ?? [] };
    if (!destinations.has(cluster)) continue;
    for (const failure of lastingFailuresOn(sources, { policy, entries: wanted }, cluster, behind))
      failures.add(failure);
    for (const fault of hasOverrides ? needs.faults : []) failures.add(fault);
  }

  const ready = errors.length + unknown.length === 0 && clusters.every(({ state }) => state === 'upToDate');
  const progress: Progress = {
    name,
    ready,
    objects: entries.size + followed.size,
    destinations: destinations.size,
    clusters,
    errors,
    unknown,
    reported: reportedProblems(caches.policies.items.get(name), errors),
    ...(failures.size > 0 && { lasting: [...failures].slice(0, MOST_LASTING) }),
    ...(policy.dependencies && { dependencies: { followed: followed.size, missing: missingIn(backlogs) } }),
  };
  const health = (): PolicyHealth => healthOf(caches, progress, backlogs);
  const rollout = rolloutProgress(caches, policy, {
    isComplete: () => ready && health().state === 'Healthy',
    problems: [...errors, ...unknown],
    digest: () => (unknown.length > 0 ? undefined : presentDigest(sources, selection)),
  });
  const whole = rollout ? withRollout(caches, progress, rollout) : progress;
  return scope.health ? { ...whole, health: healthOf(caches, whole, backlogs) } : whole;
}

/** A release that has failed is not ready, even if it got as far as the last cluster. */
function withRollout(caches: Caches, progress: Progress, rollout: RolloutProgress): Progress {
  const { phase, reason, message, strategy, withheld } = rollout;
  const fault = withheld ?? (phase === 'Frozen' || reason === REVISION_LOST ? message : undefined);
  const errors = [...new Set([...progress.errors, ...(fault === undefined ? [] : [fault])])];
  // A strategy that is missing may be about to be created.
  const mayPass = phase === 'Frozen' && !caches.rollouts.strategies.items.has(strategy);
  const lasting =
    fault === undefined || mayPass ? progress.lasting : [...new Set([fault, ...(progress.lasting ?? [])])];
  const standings = clustersIn(rollout.stages);
  const clusters = progress.clusters.map((cluster) => {
    const standing = standings.get(cluster.name);
    if (cluster.state !== 'pending' || standing?.waitsFor === undefined) return cluster;
    return { ...cluster, outstanding: [`it ${describeCluster(standing)}`, ...cluster.outstanding] };
  });
  const reported = reportedProblems(caches.policies.items.get(progress.name), errors);
  const ready = progress.ready && fault === undefined;
  return { ...progress, ready, clusters, errors, reported, ...(lasting && { lasting }), rollout };
}

function neededCaches(caches: Caches, { policy }: Selection, wanted: readonly Wanted[]): (AnyCache | undefined)[] {
  const { works, transforms, envelopes } = caches;
  const isCustomised = ({ object }: Wanted): boolean =>
    hasTemplates(object) ||
    policy.strategies.overrides.length > 0 ||
    (transforms.synced && transforms.removalsFor(object).hash !== '');
  return [
    // One who may not list Envelopes can still wait for a policy that has delivered none.
    envelopes.failure && carriedBy(caches, policy.name).some(({ uid }) => isFromEnvelope(uid)) ? envelopes : undefined,
    ...cachesFor(caches, policy),
    works,
    transforms,
    ...overrideCachesFor(caches, policy),
    wanted.some(({ object }) => hasTemplates(object)) ? caches.properties : undefined,
    // One who may not read WorkStatuses can still wait for objects whose content changes only with their generation.
    wanted.some((entry) => isReturned(entry) && isCustomised(entry)) ? caches.workStatuses : undefined,
  ];
}

function carriedBy({ works }: Caches, policy: string): ManifestEntry[] {
  const all = [...works.clustersOf(policy)].flatMap((cluster) => works.inMailbox(policy, cluster));
  return all.flatMap((work) => work.entries);
}

function clusterProgress(caches: Caches, policy: string, backlog: Backlog, isAllKnown: boolean): ClusterProgress {
  const { cluster: name, wanted, lags, needs, staying } = backlog;
  if (!caches.works.synced) return { name, state: 'unknown', outstanding: ['its works are not known'] };
  const { state, message } = clusterState(caches, policy, name, wanted.size > 0);
  const lines = [...describeLags(lags), ...needs.gaps];
  const outstanding = state === 'upToDate' || (state === 'pending' && lines.length > 0) ? [] : [message ?? state];
  outstanding.push(...lines);
  if (state !== 'upToDate') return { name, state, outstanding };
  const remarks = [...caches.works.inMailbox(policy, name).flatMap((work) => work.remarks), ...staying];
  const shown = lines.length > 0 ? 'pending' : isAllKnown ? state : 'unknown';
  return { name, state: shown, outstanding, ...(remarks.length > 0 && { remarks }) };
}

function missingIn(backlogs: readonly { readonly needs: Needs }[]): string[] {
  const all = backlogs.flatMap(({ needs }) => needs.dependencies);
  return [...new Set(all.filter(({ state, required }) => state === 'missing' && required).map(describeMissing))];
}

/** `backlogs` are in the order of the policy's clusters. */
function healthOf(caches: Caches, progress: Progress, backlogs: readonly Backlog[]): PolicyHealth {
  const { name: policy, errors, unknown } = progress;
  const isJudged = errors.length + unknown.length === 0;
  const clusters = backlogs.map((backlog, at) => {
    const atBest = HEALTH_AT_BEST[progress.clusters[at]?.state ?? 'unknown'];
    return healthOn(caches, { ...backlog, policy, atBest });
  });
  return { state: worstState(isJudged ? 'Healthy' : 'Unknown', clusters), clusters };
}

function errorsOf(caches: Caches, { policy: { name, problems, unfrozen }, destinations }: Selection): string[] {
  const policy = caches.policies.items.get(name);
  if (policy?.metadata.deletionTimestamp !== undefined)
    return [suspendedDeletionMessage(caches, name) ?? 'It is being deleted.'];
  const selectsNoCluster = destinations.size === 0 && caches.clusters.synced && unfrozen === undefined;
  const found = [selectsNoCluster ? NO_CLUSTER : undefined, caches.works.foreignMessage(name)];
  return [...problems, ...found.filter((error) => error !== undefined), ...(policy ? failedWait(policy) : [])];
}

/** Why a policy can never be ready on a cluster that was asked about, if it cannot. */
function whyNoDestination(caches: Caches, { policy, destinations }: Selection, cluster: string): string[] {
  if (destinations.has(cluster) || !caches.clusters.synced) return [];
  if (caches.cluster(cluster) === 'absent') return [noSuchCluster(cluster)];
  const stored = caches.policies.items.get(policy.name);
  const reasons = stored ? whyNotCluster(stored, cluster, caches) : [];
  return [`Cluster ${cluster} is not one of its destinations${reasons.length > 0 ? `: ${reasons.join('; ')}` : ''}.`];
}

export function noSuchCluster(name: string): string {
  return `There is no ManagedCluster ${quote(name)}; "kubectl get managedclusters" lists them.`;
}
