import { describe, type ObjectRef } from '../../api/identity.js';
import type { CacheReader } from '../../cache/caches.js';
import { matchDelivery, type CompiledPolicy } from '../../model/policy/compiled-policy.js';
import type { SelectedObject } from '../../model/resolution.js';
import type { Carried } from '../../model/status/currency.js';
import { isApplied, type Work } from '../../model/work/work.js';
import type { Selection, SelectionView } from '../../stages/select/selection.js';
import { obtain } from '../../util/collections.js';
import { someOf } from '../../util/text.js';
import type { Contents } from './contents.js';
import type { QueryFeature } from './feature.js';
import type { DeliveryCaches } from './views.js';

const LAGS = {
  missing: 'not in a ManifestWork yet',
  outdated: 'the ManifestWork holds an older version',
  unmakeable: 'cannot be customised',
  unread: 'cannot be compared',
  unapplied: 'not applied yet',
  overstated: 'the status on the hub is from before the last change',
  leaving: 'not removed yet',
} as const;

type Lag = keyof typeof LAGS;

/** The objects that are not as they should be on one cluster, by what they lack. */
export type Lags = ReadonlyMap<Lag, readonly ObjectRef[]>;

const UNDELIVERED: readonly Lag[] = ['missing', 'outdated', 'unmakeable', 'unread'];

export interface LagSources {
  readonly caches: DeliveryCaches & SelectionView & CacheReader<'workStatuses'>;
  readonly contents: Contents;
  readonly features: readonly QueryFeature[];
}

export function lagsOn(sources: LagSources, selection: Selection, cluster: string, works: readonly Work[]): Lags {
  const lags = new Map<Lag, ObjectRef[]>();
  const note = (lag: Lag | undefined, ref: ObjectRef): void => void (lag && obtain(lags, lag, () => []).push(ref));
  const wanted = selection.destinations.has(cluster) ? selection.entries : new Map<string, SelectedObject>();
  const carried = new Set<string>();
  for (const work of works.filter((each) => each.cluster === cluster)) {
    for (const entry of work.entries) {
      const { ref } = entry;
      const selected = wanted.get(ref.key);
      if (selected === undefined) {
        if (matchDelivery(selection.policy, ref, cluster, sources.caches) === 'no') note('leaving', ref);
      } else if (!work.terminating) {
        carried.add(ref.key);
        note(lagOf(sources, selection.policy, selected, { work, entry }), ref);
      }
    }
  }
  for (const [key, { object }] of wanted) if (!carried.has(key)) note('missing', object);
  return lags;
}

/** The objects whose present version is not known to be in a work. */
export function undeliveredIn(lags: Lags): ObjectRef[] {
  return UNDELIVERED.flatMap((lag) => lags.get(lag) ?? []);
}

export function describeLags(lags: Lags): string[] {
  return [...lags].map(([lag, refs]) => `${LAGS[lag]}: ${someOf(refs.map(describe).sort())}`);
}

/** Whether the object's status is copied back onto it. */
export function isReturned({ object, modulation }: SelectedObject): boolean {
  return object.reported && Boolean(modulation.wantSingletonReportedState || modulation.wantMultiWECReportedState);
}

/** What a selected object that is in a work still lacks, if anything. */
function lagOf(sources: LagSources, policy: CompiledPolicy, selected: SelectedObject, carried: Carried): Lag | undefined {
  const { caches, contents, features } = sources;
  const { object, modulation } = selected;
  const { work, entry } = carried;
  if (entry.createOnly !== (modulation.createOnly ?? false)) return 'outdated';
  const state = contents.compare(entry, object, work.cluster, policy);
  if (state !== 'current') return state;
  if (!isApplied(work, object.key)) return 'unapplied';
  if (!isReturned(selected) || entry.createOnly || !caches.workStatuses.synced) return undefined;
  const body = contents.bodyOf(object);
  if (body === undefined || body === 'unread') return body;
  const report = caches.workStatuses.reportFor(object.key, work.cluster);
  return features.some((feature) => feature.overstates?.(body, report, carried)) ? 'overstated' : undefined;
}
