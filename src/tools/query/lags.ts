import { describe, type ObjectRef } from '../../api/identity.js';
import type { Caches } from '../../cache/caches.js';
import type { CompiledPolicy } from '../../model/policy/compiled-policy.js';
import { PLAIN } from '../../model/policy/modulation.js';
import type { SelectedObject } from '../../model/resolution.js';
import type { Carried } from '../../model/status/currency.js';
import { isApplied, type Work } from '../../model/work/work.js';
import { isWanted } from '../../stages/pack/release.js';
import type { Selection } from '../../stages/select/selection.js';
import { obtain } from '../../util/collections.js';
import { someOf } from '../../util/text.js';
import type { Contents } from './contents.js';
import { needsOn, whyStillUsed, type Needs } from './dependencies.js';
import type { QueryFeature } from './feature.js';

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
  readonly caches: Caches;
  readonly contents: Contents;
  readonly features: readonly QueryFeature[];
}

/** An object that a cluster should have. */
export type Wanted = Pick<SelectedObject, 'object' | 'modulation'>;

/** What one policy should have on one cluster, and how its works there differ. */
export interface Backlog {
  readonly cluster: string;
  readonly needs: Needs;
  /** The objects that it selects and those that follow them, by key; and the second kind alone. */
  readonly wanted: ReadonlyMap<string, Wanted>;
  readonly followed: readonly Wanted[];
  readonly lags: Lags;
  /** A line for each dependency that is no longer wanted, and rightly stays. */
  readonly staying: readonly string[];
}

export function backlogOn(sources: LagSources, selection: Selection, cluster: string, works: readonly Work[]): Backlog {
  const { caches } = sources;
  const { policy } = selection;
  const needs = needsOn(caches, selection, cluster);
  const followed = needs.dependencies.flatMap((each): Wanted[] =>
    each.state === 'followed' ? [{ object: each.object, modulation: PLAIN }] : [],
  );
  let wanted: Backlog['wanted'] = selection.destinations.has(cluster) ? selection.entries : new Map<string, Wanted>();
  if (followed.length > 0) wanted = new Map([...wanted, ...followed.map((each) => [each.object.key, each] as const)]);

  const lags = new Map<Lag, ObjectRef[]>();
  const note = (lag: Lag | undefined, ref: ObjectRef): void => void (lag && obtain(lags, lag, () => []).push(ref));
  const staying: string[] = [];
  const carried = new Set<string>();
  for (const work of works.filter((each) => each.cluster === cluster)) {
    for (const entry of work.entries) {
      const { ref } = entry;
      const selected = wanted.get(ref.key);
      if (selected === undefined) {
        if (isWanted(policy, ref, cluster, caches) !== 'no') continue;
        const why = work.terminating ? undefined : whyStillUsed(caches, policy, cluster, entry);
        if (why === undefined) note('leaving', ref);
        else staying.push(`${describe(ref)} stays, since ${why}`);
      } else if (!work.terminating) {
        carried.add(ref.key);
        note(lagOf(sources, policy, selected, { work, entry }), ref);
      }
    }
  }
  for (const [key, { object }] of wanted) if (!carried.has(key)) note('missing', object);
  return { cluster, needs, wanted, followed, lags, staying };
}

/** The objects whose present version is not known to be in a work. */
export function undeliveredIn(lags: Lags): ObjectRef[] {
  return UNDELIVERED.flatMap((lag) => lags.get(lag) ?? []);
}

export function describeLags(lags: Lags): string[] {
  return [...lags].map(([lag, refs]) => `${LAGS[lag]}: ${someOf(refs.map(describe).sort())}`);
}

/** Whether the object's status is copied back onto it. */
export function isReturned({ object, modulation }: Wanted): boolean {
  return object.reported && Boolean(modulation.wantSingletonReportedState || modulation.wantMultiWECReportedState);
}

/** What a selected object that is in a work still lacks, if anything. */
function lagOf(sources: LagSources, policy: CompiledPolicy, selected: Wanted, carried: Carried): Lag | undefined {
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
