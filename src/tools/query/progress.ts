import { describe, type ObjectRef } from '../../api/identity.js';
import type { BindingPolicy } from '../../api/policy.js';
import { clusterState, type ClusterState } from '../../cache/rollup.js';
import { suspendedDeletionMessage } from '../../controllers/policy/suspension.js';
import type { Hub } from '../../hub/hub.js';
import { hasTemplates } from '../../model/object-info.js';
import { matchDelivery, type CompiledPolicy } from '../../model/policy/compiled-policy.js';
import type { SelectedObject } from '../../model/resolution.js';
import { isApplied, type Work } from '../../model/work/work.js';
import { Selection } from '../../stages/select/selection.js';
import { obtain } from '../../util/collections.js';
import { someOf } from '../../util/text.js';
import type { Contents } from './contents.js';
import { cachesFor, gapsIn } from './gaps.js';
import type { Observer } from './observer.js';
import { failedWait, reportedProblems } from './reported.js';
import { overstates } from './returned-status.js';

export interface ClusterProgress {
  readonly name: string;
  readonly state: ClusterState | 'unknown';
  /** Empty when it is up to date. */
  readonly outstanding: readonly string[];
  /** The counts that it keeps in place of the hub's, if there are any. */
  readonly remarks?: readonly string[];
}

/** How far a policy has got, judged by the hub's present objects and not by the policy's status. */
export interface Progress {
  readonly name: string;
  readonly ready: boolean;
  readonly objects: number;
  /** How many clusters it selects. `clusters` also has those that it has yet to leave. */
  readonly destinations: number;
  readonly clusters: readonly ClusterProgress[];
  /** What is wrong with its selection, or with what it waits for. */
  readonly errors: readonly string[];
  /** What could not be read. */
  readonly unknown: readonly string[];
  /** What the controller last said is not well. */
  readonly reported: readonly string[];
}

const LAGS = {
  missing: 'not in a ManifestWork yet',
  outdated: 'the ManifestWork holds an older version',
  unmakeable: 'cannot be customised',
  unread: 'cannot be compared',
  unapplied: 'not applied yet',
  overstated: 'the status on the hub is from before the last change',
  leaving: 'not removed yet',
} as const;

/** The progress of every policy that the observer sees, by name. */
export async function readProgress(observer: Observer, contents: Contents): Promise<Progress[]> {
  const { hub } = observer;
  const policiesNow = (): CompiledPolicy[] => [...hub.policies.items.keys()].sort().map((name) => hub.policy(name));
  observer.compile();
  const policyIndex = policiesNow();
  await Promise.all([observer.loadFor(policyIndex), observer.load(hub.works), observer.loadOptional(hub.transforms)]);
  const select = (): Selection[] => policyIndex.map((policy) => selectionOf(policy, hub));
  let selections = select();
  if (selections.some(isTemplated) && !hub.properties.synced) {
    await observer.load(hub.properties);
    selections = select();
  }
  if (selections.some(hasReturnedStatus) && !hub.workStatuses.synced) {
    await observer.loadOptional(hub.workStatuses);
    selections = select();
  }
  let progress = assessAll(hub, selections, contents, undefined);
  if (contents.wantsBodies) {
    observer.announce('Comparing objects with their ManifestWorks');
    const unread = await contents.readWanted();
    progress = assessAll(hub, select(), contents, unread);
  }
  // A policy that was edited during the reads must not be called ready by its old rules.
  observer.compile();
  const latest = policiesNow();
  const same =
    latest.length === policyIndex.length && latest.every((policy, at) => policy.version === policyIndex[at]?.version);
  return same ? progress : readProgress(observer, contents);
}

export function selectionOf(policy: CompiledPolicy, hub: Hub): Selection {
  const selection = new Selection(policy, hub);
  selection.step(() => false);
  return selection;
}

function isTemplated({ entries }: Selection): boolean {
  return [...entries.values()].some(({ object }) => hasTemplates(object));
}

function hasReturnedStatus({ entries }: Selection): boolean {
  return [...entries.values()].some(isReturned);
}

function isReturned({ object, modulation }: SelectedObject): boolean {
  return object.reported && Boolean(modulation.wantSingletonReportedState || modulation.wantMultiWECReportedState);
}

function isCustomised({ transforms }: Hub, { object }: SelectedObject): boolean {
  return hasTemplates(object) || (transforms.synced && transforms.removalsFor(object).hash !== '');
}

function assessAll(hub: Hub, selections: Selection[], contents: Contents, unread: string | undefined): Progress[] {
  // The cache's indexes leave out works that are being deleted, whose objects are still on the member.
  const departing = new Map<string, Work[]>();
  for (const work of hub.works.items.values()) {
    if (work.terminating && hub.cluster(work.cluster) !== 'absent')
      obtain(departing, work.binding, () => []).push(work);
  }
  return selections.map((selection) => {
    const { policy: compiled, entries, destinations } = selection;
    const { name } = compiled;
    const policy = hub.policies.items.get(name);
    const customising = [hub.transforms, ...(isTemplated(selection) ? [hub.properties] : [])];
    // One who may not read WorkStatuses can still wait for objects whose content changes only with their generation.
    const reports = [...entries.values()].some((entry) => isReturned(entry) && isCustomised(hub, entry))
      ? [hub.workStatuses]
      : [];
    const unknown = gapsIn(hub, [...cachesFor(hub, compiled), hub.works, ...customising, ...reports]);
    const going = departing.get(name) ?? [];
    const names = new Set([...destinations.keys(), ...hub.works.clustersOf(name), ...going.map((w) => w.cluster)]);
    const clusters = [...names].sort().flatMap((cluster): ClusterProgress[] => {
      const lags = lagsOn(hub, selection, cluster, contents, going);
      if (lags.has('unread') && unread !== undefined && !unknown.includes(unread)) unknown.push(unread);
      const selected = destinations.has(cluster);
      if (!selected && lags.size === 0) return [];
      if (!hub.works.synced) return [{ name: cluster, state: 'unknown', outstanding: ['its works are not known'] }];
      const { state, message } = clusterState(hub, name, cluster, selected && entries.size > 0);
      const lines = [...lags].map(([lag, refs]) => `${LAGS[lag]}: ${someOf(refs.map(describe).sort())}`);
      const outstanding = state === 'upToDate' || (state === 'pending' && lines.length > 0) ? [] : [message ?? state];
      outstanding.push(...lines);
      if (state !== 'upToDate') return [{ name: cluster, state, outstanding }];
      const remarks = hub.works.inMailbox(name, cluster).flatMap((work) => work.remarks);
      const shown = lines.length > 0 ? 'pending' : unknown.length > 0 ? 'unknown' : state;
      return [{ name: cluster, state: shown, outstanding, ...(remarks.length > 0 && { remarks }) }];
    });
    const errors = errorsOf(hub, selection, policy);
    const ready = errors.length + unknown.length === 0 && clusters.every(({ state }) => state === 'upToDate');
    const reported = reportedProblems(policy, errors);
    return { name, ready, objects: entries.size, destinations: destinations.size, clusters, errors, unknown, reported };
  });
}

function errorsOf(
  hub: Hub,
  { policy: compiled, destinations }: Selection,
  policy: BindingPolicy | undefined,
): string[] {
  if (policy?.metadata.deletionTimestamp !== undefined)
    return [suspendedDeletionMessage(hub, compiled.name) ?? 'It is being deleted.'];
  const nowhere = destinations.size === 0 && hub.clusters.synced;
  const foreign = hub.works.foreignMessage(compiled.name);
  return [
    ...compiled.problems,
    ...(nowhere
      ? ['No ManagedCluster matches spec.clusterSelectors; compare them with the labels of the clusters.']
      : []),
    ...(foreign === undefined ? [] : [foreign]),
    ...(policy ? failedWait(policy) : []),
  ];
}

/** The objects that are not as they should be on one cluster, by what they lack. */
function lagsOn(
  hub: Hub,
  { policy, entries, destinations }: Selection,
  cluster: string,
  contents: Contents,
  departing: readonly Work[],
): Map<keyof typeof LAGS, ObjectRef[]> {
  const lags = new Map<keyof typeof LAGS, ObjectRef[]>();
  const note = (lag: keyof typeof LAGS, ref: ObjectRef): void => void obtain(lags, lag, () => []).push(ref);
  const wanted = destinations.has(cluster) ? entries : new Map<string, SelectedObject>();
  const carried = new Set<string>();
  for (const work of [
    ...hub.works.inMailbox(policy.name, cluster),
    ...departing.filter((w) => w.cluster === cluster),
  ]) {
    for (const manifestEntry of work.entries) {
      const entry = wanted.get(manifestEntry.ref.key);
      if (entry === undefined) {
        if (matchDelivery(policy, manifestEntry.ref, cluster, hub) === 'no') note('leaving', manifestEntry.ref);
      } else if (!work.terminating) {
        carried.add(manifestEntry.ref.key);
        const sameTerms = manifestEntry.createOnly === (entry.modulation.createOnly ?? false);
        const currency = sameTerms ? contents.judge(manifestEntry, entry.object, cluster) : 'outdated';
        if (currency !== 'current') note(currency, manifestEntry.ref);
        else if (!isApplied(work, manifestEntry.ref.key)) note('unapplied', manifestEntry.ref);
        else if (isReturned(entry) && !manifestEntry.createOnly && hub.workStatuses.synced) {
          const body = contents.bodyOf(entry.object);
          const report = hub.workStatuses.reportFor(manifestEntry.ref.key, cluster);
          if (body === 'unread') note('unread', manifestEntry.ref);
          else if (body && overstates(body, report, { work, entry: manifestEntry }))
            note('overstated', manifestEntry.ref);
        }
      }
    }
  }
  for (const [key, { object }] of wanted) if (!carried.has(key)) note('missing', object);
  return lags;
}
