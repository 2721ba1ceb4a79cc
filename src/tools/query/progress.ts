import { setTimeout as delay } from 'node:timers/promises';
import { envelopeProblems, type EnvelopeFacts } from '../../cache/envelope-problems.js';
import { clusterState, type ClusterState } from '../../cache/rollup.js';
import { suspendedDeletionMessage } from '../../controllers/policy/suspension.js';
import { isFromEnvelope } from '../../model/envelope/source.js';
import { hasTemplates } from '../../model/object-info.js';
import type { CompiledPolicy } from '../../model/policy/compiled-policy.js';
import type { SelectedObject } from '../../model/resolution.js';
import type { ManifestEntry, Work } from '../../model/work/work.js';
import { Selection, type SelectionView } from '../../stages/select/selection.js';
import { SetMap } from '../../util/collections.js';
import { quote } from '../../util/text.js';
import { Contents } from './contents.js';
import { whyNotCluster } from './explain/reasons.js';
import { loadFeatures } from './features.js';
import { describeLags, isReturned, lagsOn, undeliveredIn, type LagSources } from './lags.js';
import { lastingFailuresOn, lastingProblems } from './lasting-failures.js';
import type { Observer } from './observer.js';
import { loadRenderInputs, overrideCachesFor } from './render-inputs.js';
import { failedWait, reportedProblems } from './reported.js';
import { cachesFor, gapsIn, type DeliveryCaches } from './views.js';

export interface ClusterProgress {
  readonly name: string;
  readonly state: ClusterState | 'unknown';
  /** Empty when it is up to date. */
  readonly outstanding: readonly string[];
  /** The counts that it keeps in place of the hub's, if there are any. */
  readonly remarks?: readonly string[];
}

/** How far a policy has got, worked out from the hub's present objects and not from the policy's status. */
export interface Progress {
  readonly name: string;
  readonly ready: boolean;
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
}

const LEAST_PAUSE_MS = 20;
// No watch tells when a type comes to be served, or when a read that failed would succeed.
const RETRY_MS = 2_000;
const MOST_LASTING = 10;
const NO_CLUSTER = 'No ManagedCluster matches spec.clusterSelectors; compare them with the labels of the clusters.';

/** What is asked about. Without `policies` or `clusters`, that is all of them. */
export interface Scope {
  readonly policies?: readonly string[] | undefined;
  /** A policy that is named must go to each of these. Any other is left out unless it has to do with one of them. */
  readonly clusters?: readonly string[] | undefined;
}

interface Sources extends LagSources {
  readonly caches: LagSources['caches'] & EnvelopeFacts;
  readonly scope: Scope;
}

/** The policies' progress now, and again after each change. Changes that come meanwhile are merged. */
export async function* followProgress(observer: Observer, scope: Scope = {}): AsyncGenerator<Progress[], never> {
  const contents = new Contents(observer.caches);
  let discoveredAt = performance.now();
  for (;;) {
    const startedAt = performance.now();
    const progress = await readProgress(observer, contents, scope);
    const costMs = performance.now() - startedAt;
    yield progress;
    await delay(Math.min(Math.max(costMs, LEAST_PAUSE_MS), RETRY_MS));
    const hasProblems = progress.some(({ errors, unknown }) => errors.length + unknown.length > 0);
    await observer.nextChange(hasProblems ? RETRY_MS : undefined);
    if (performance.now() - discoveredAt < RETRY_MS) continue;
    await observer.rediscover();
    discoveredAt = performance.now();
  }
}

/** The progress of every policy in the scope, by name. */
async function readProgress(observer: Observer, contents: Contents, scope: Scope): Promise<Progress[]> {
  const { caches } = observer;
  const { works, transforms } = caches;
  const sources = { caches, contents, scope, features: await loadFeatures() };
  const presentPolicies = (): CompiledPolicy[] =>
    [...caches.policies.items.keys()]
      .filter((name) => scope.policies?.includes(name) ?? true)
      .sort()
      .map((name) => caches.policy(name));
  const policies = presentPolicies();
  await Promise.all([observer.loadFor(policies), observer.load(works), observer.loadOptional(transforms)]);
  await loadRenderInputs(observer, policies);
  const select = (): Selection[] => policies.map((policy) => selectionOf(policy, caches));
  let selections = select();
  if (!caches.properties.synced && selections.some((selection) => selectsAny(selection, isTemplated))) {
    await observer.load(caches.properties);
    selections = select();
  }
  if (!caches.workStatuses.synced && selections.some((selection) => selectsAny(selection, isReturned))) {
    await observer.loadOptional(caches.workStatuses);
    selections = select();
  }
  let progress = progressOfAll(sources, selections, undefined);
  if (contents.wantsBodies) {
    observer.announce('Comparing objects with their ManifestWorks');
    const unread = await contents.readWanted(observer.reader);
    progress = progressOfAll(sources, select(), unread);
  }
  // The watches run during each await above. If they have brought an edit of a policy, `progress` follows its old
  // rules, and may call it ready too early. Nothing may be awaited between working `progress` out and this check.
  const latest = presentPolicies();
  const same = latest.length === policies.length && latest.every(({ version }, i) => version === policies[i]?.version);
  return same ? progress : readProgress(observer, contents, scope);
}

export function selectionOf(policy: CompiledPolicy, caches: SelectionView): Selection {
  const selection = new Selection(policy, caches);
  selection.step(() => false);
  return selection;
}

function selectsAny({ entries }: Selection, test: (entry: SelectedObject) => boolean): boolean {
  return [...entries.values()].some(test);
}

function isTemplated({ object }: SelectedObject): boolean {
  return hasTemplates(object);
}

/** `unread` says why some bodies could not be read. */
function progressOfAll(sources: Sources, selections: readonly Selection[], unread: string | undefined): Progress[] {
  const { caches, scope } = sources;
  // The mailboxes leave out works that are being deleted, whose objects are still on the member.
  const deleted = new SetMap<string, Work>();
  for (const work of caches.works.items.values()) {
    if (work.terminating && caches.cluster(work.cluster) !== 'absent') deleted.add(work.binding, work);
  }
  return selections.flatMap((selection) => {
    const { policy } = selection;
    const progress = progressOf(sources, selection, [...deleted.get(policy.name)], unread);
    const maySelect = scope.clusters?.some((cluster) => policy.matchCluster(cluster, caches) !== 'no') ?? true;
    return scope.policies !== undefined || maySelect || progress.clusters.length > 0 ? [progress] : [];
  });
}

function progressOf(sources: Sources, selection: Selection, deleted: Work[], unread: string | undefined): Progress {
  const { caches, scope } = sources;
  const { works, transforms } = caches;
  const { policy, entries, destinations } = selection;
  const { name } = policy;
  const isCustomised = (entry: SelectedObject): boolean =>
    isTemplated(entry) ||
    policy.strategies.overrides.length > 0 ||
    (transforms.synced && transforms.removalsFor(entry.object).hash !== '');
  const carried = (): ManifestEntry[] =>
    [...works.clustersOf(name)].flatMap((cluster) => works.inMailbox(name, cluster).flatMap((work) => work.entries));
  const unknown = gapsIn(caches, [
    // One who may not list Envelopes can still wait for a policy that has delivered none.
    caches.envelopes.failure && carried().some(({ uid }) => isFromEnvelope(uid)) ? caches.envelopes : undefined,
    ...cachesFor(caches, policy),
    works,
    transforms,
    ...overrideCachesFor(caches, policy),
    selectsAny(selection, isTemplated) ? caches.properties : undefined,
    // One who may not read WorkStatuses can still wait for objects whose content changes only with their generation.
    selectsAny(selection, (entry) => isReturned(entry) && isCustomised(entry)) ? caches.workStatuses : undefined,
  ]);
  const all = new Set([...destinations.keys(), ...works.clustersOf(name), ...deleted.map((work) => work.cluster)]);
  const names = scope.clusters?.filter((cluster) => all.has(cluster)) ?? all;
  const required = (scope.policies && scope.clusters) ?? [];
  const unselected = required.flatMap((cluster) => whyNoDestination(caches, selection, cluster));
  const ofEnvelopes = envelopeProblems(caches, policy, () => carried().map(({ ref }) => ref));
  const failures = new Set([...unselected, ...lastingProblems(sources, policy), ...ofEnvelopes]);
  const clusters = [...names].sort().flatMap((cluster): ClusterProgress[] => {
    const mailbox = works.inMailbox(name, cluster);
    const lags = lagsOn(sources, selection, cluster, [...mailbox, ...deleted]);
    if (lags.has('unread') && unread !== undefined && !unknown.includes(unread)) unknown.push(unread);
    const selected = destinations.has(cluster);
    if (!selected && lags.size === 0) return [];
    if (!works.synced) return [{ name: cluster, state: 'unknown', outstanding: ['its works are not known'] }];
    if (selected && unknown.length === 0) {
      const behind = { undelivered: undeliveredIn(lags), unapplied: lags.get('unapplied') ?? [] };
      for (const failure of lastingFailuresOn(sources, selection, cluster, behind)) failures.add(failure);
    }
    const { state, message } = clusterState(caches, name, cluster, selected && entries.size > 0);
    const lines = describeLags(lags);
    const outstanding = state === 'upToDate' || (state === 'pending' && lines.length > 0) ? [] : [message ?? state];
    outstanding.push(...lines);
    if (state !== 'upToDate') return [{ name: cluster, state, outstanding }];
    const remarks = mailbox.flatMap((work) => work.remarks);
    const shown = lines.length > 0 ? 'pending' : unknown.length > 0 ? 'unknown' : state;
    return [{ name: cluster, state: shown, outstanding, ...(remarks.length > 0 && { remarks }) }];
  });
  const errors = [...unselected, ...errorsOf(caches, selection), ...ofEnvelopes];
  const ready = errors.length + unknown.length === 0 && clusters.every(({ state }) => state === 'upToDate');
  const reported = reportedProblems(caches.policies.items.get(name), errors);
  const sizes = { objects: entries.size, destinations: destinations.size };
  const lasting = failures.size > 0 && { lasting: [...failures].slice(0, MOST_LASTING) };
  return { name, ready, ...sizes, clusters, errors, unknown, reported, ...lasting };
}

function errorsOf(caches: DeliveryCaches, { policy: { name, problems }, destinations }: Selection): string[] {
  const policy = caches.policies.items.get(name);
  if (policy?.metadata.deletionTimestamp !== undefined)
    return [suspendedDeletionMessage(caches, name) ?? 'It is being deleted.'];
  const selectsNoCluster = destinations.size === 0 && caches.clusters.synced;
  const found = [selectsNoCluster ? NO_CLUSTER : undefined, caches.works.foreignMessage(name)];
  return [...problems, ...found.filter((error) => error !== undefined), ...(policy ? failedWait(policy) : [])];
}

/** Why a policy can never be ready on a cluster that was asked about, if it cannot. */
function whyNoDestination(caches: LagSources['caches'], { policy, destinations }: Selection, cluster: string): string[] {
  if (destinations.has(cluster) || !caches.clusters.synced) return [];
  if (caches.cluster(cluster) === 'absent') return [noSuchCluster(cluster)];
  const stored = caches.policies.items.get(policy.name);
  const reasons = stored ? whyNotCluster(stored, cluster, caches) : [];
  return [`Cluster ${cluster} is not one of its destinations${reasons.length > 0 ? `: ${reasons.join('; ')}` : ''}.`];
}

export function noSuchCluster(name: string): string {
  return `There is no ManagedCluster ${quote(name)}; "kubectl get managedclusters" lists them.`;
}
