// A policy's revisions, and how they differ. A revision holds no Secret's values, and the differ hides any that are wrapped.
import { describe } from '../../../api/identity.js';
import type { HistoryEntry, RolloutState } from '../../../api/policy-state.js';
import { POLICY_MARK, REVISIONS } from '../../../api/revision.js';
import { Reader } from '../../../cache/reader.js';
import { readRevision, type LostRevision } from '../../../cache/revision-reader.js';
import type { KubeClient } from '../../../kube/client.js';
import type { Group } from '../../../model/revision/chunks.js';
import type { StoredRevision } from '../../../model/revision/content.js';
import { diffRevisions, type RevisionDiff } from '../../../model/revision/diff.js';
import { shortName } from '../../../model/work/names.js';
import { numberInName } from '../../../model/revision/names.js';
import { completedBefore } from '../../../stages/rollout/history.js';
import { quote } from '../../../util/text.js';
import { diffFields, type FieldDiff } from '../plan/diff.js';
import { isMeant, needs, readRollout } from './access.js';

/** An object, or something that objects are rendered with, which differs between two revisions. */
export interface RevisionChange {
  readonly action: 'add' | 'update' | 'remove';
  /** Such as "deployments.apps shop/web" or "Override mirror". */
  readonly object: string;
  /** For an `update`. It is empty if the object was created anew, or is selected in another way. */
  readonly diff?: readonly FieldDiff[];
}

export interface RevisionItem {
  readonly number: number;
  readonly revision: string;
  /** When it was stored or, if it is no longer, when its first attempt began. */
  readonly time: string;
  /** Of its last attempt. */
  readonly outcome: HistoryEntry['outcome'] | 'Unknown';
  readonly message?: string | undefined;
  readonly current: boolean;
  readonly stable: boolean;
  readonly attempts: readonly Omit<HistoryEntry, 'revision'>[];
  /** The revision before it, which is the nearest one that is still stored. */
  readonly changedFrom?: string | undefined;
  readonly changes?: readonly Omit<RevisionChange, 'diff'>[];
  /** Why its changes are not known. */
  readonly unknown?: string;
}

export interface Difference {
  readonly policy: string;
  /** Null if no earlier revision has completed. Everything is then added. */
  readonly from: string | null;
  readonly to: string;
  readonly changes: readonly RevisionChange[];
}

const ACTIONS = { added: 'add', changed: 'update', removed: 'remove' } as const;
const SETTINGS = { Override: 'Override', CustomTransform: 'CustomTransforms of', Namespace: 'labels of Namespace' };

/** Oldest first. With `only`, a number or a name, just that one. */
export async function readHistory(wds: KubeClient, policy: string, only?: string): Promise<RevisionItem[]> {
  const { state, names, times } = await readKnown(wds, policy);
  const last = only === undefined ? undefined : find(policy, names, only);
  const read = revisionReader(wds);
  const items: RevisionItem[] = [];
  let earlier: StoredRevision | undefined;
  for (const revision of names) {
    const attempts = state.history.flatMap(({ revision: of, ...attempt }) => (of === revision ? [attempt] : []));
    const { outcome = 'Unknown', message } = attempts.at(-1) ?? {};
    const stored = await read(revision);
    const item: RevisionItem = {
      number: numberInName(revision),
      revision,
      time: times.get(revision) ?? attempts[0]?.startedAt ?? '',
      outcome,
      message,
      current: revision === state.revision,
      stable: revision === state.stable,
      attempts,
      ...changesSince(earlier, stored),
    };
    if (revision === last) return [item];
    items.push(item);
    if (!('lost' in stored)) earlier = stored;
  }
  return items;
}

export async function readDifference(
  wds: KubeClient,
  policy: string,
  asked: { readonly from?: string; readonly to?: string },
): Promise<Difference> {
  const { state, names } = await readKnown(wds, policy);
  const to = asked.to === undefined ? state.revision : find(policy, names, asked.to);
  if (to === undefined) throw new Error(`Policy ${policy} has no revision yet.`);
  const from = asked.from === undefined ? replacedBy(state, to) : find(policy, names, asked.from);
  const read = revisionReader(wds);
  const whole = async (name: string): Promise<StoredRevision> => {
    const stored = await read(name);
    if ('lost' in stored) throw new Error(stored.lost);
    return stored;
  };
  const earlier = from === undefined ? undefined : await whole(from);
  return { policy, from: from ?? null, to, changes: changesIn(diffRevisions(earlier, await whole(to))) };
}

export async function revisionNumbers(wds: KubeClient, policy: string, signal: AbortSignal): Promise<string[]> {
  const numbers = [...(await listRevisions(wds, policy, signal)).keys()].map(numberInName);
  return numbers.sort((a, b) => a - b).map(String);
}

/** The revisions that are stored or that the state names, oldest first. */
async function readKnown(
  wds: KubeClient,
  policy: string,
): Promise<{ state: RolloutState; names: string[]; times: Map<string, string | undefined> }> {
  const { state } = await readRollout(wds, policy);
  const times = await listRevisions(wds, policy).catch(needs('list', REVISIONS));
  const names = new Set([...times.keys(), ...state.history.map(({ revision }) => revision)]);
  return { state, names: [...names].sort((a, b) => numberInName(a) - numberInName(b)), times };
}

async function listRevisions(
  wds: KubeClient,
  policy: string,
  signal?: AbortSignal,
): Promise<Map<string, string | undefined>> {
  const times = new Map<string, string | undefined>();
  const options = { labelSelector: `${POLICY_MARK}=${shortName(policy)}`, metadataOnly: true, signal };
  for await (const { metadata } of wds.listItems(REVISIONS, options))
    times.set(metadata.name, metadata.creationTimestamp);
  return times;
}

function find(policy: string, names: readonly string[], text: string): string {
  const found = names.find((name) => isMeant(name, text));
  if (found !== undefined) return found;
  throw new Error(`Policy ${policy} has no revision ${quote(text)}; "bindery rollout history ${policy}" lists them.`);
}

/** What the clusters held before this revision. */
function replacedBy({ revision, stable, history }: RolloutState, to: string): string | undefined {
  return to === revision && to !== stable ? stable : completedBefore(history, to)?.revision;
}

/** A chunk that several revisions share is read once. */
function revisionReader(wds: KubeClient): (name: string) => Promise<StoredRevision | LostRevision> {
  const [reader, groups] = [new Reader(wds), new Map<string, Group>()];
  const get: Reader['get'] = <T>(...query: Parameters<Reader['get']>) =>
    reader.get<T>(...query).catch(needs('get', query[0]));
  return (name) => readRevision({ get }, name, groups);
}

function changesSince(
  earlier: StoredRevision | undefined,
  stored: StoredRevision | LostRevision,
): Pick<RevisionItem, 'changedFrom' | 'changes' | 'unknown'> {
  if ('lost' in stored) return { unknown: stored.lost };
  if (earlier === undefined && stored.number > 1) return { unknown: 'No earlier revision is stored.' };
  const changes = changesIn(diffRevisions(earlier, stored)).map(({ action, object }) => ({ action, object }));
  return { changedFrom: earlier?.name, changes };
}

function changesIn({ objects, settings }: RevisionDiff): RevisionChange[] {
  const named = [
    ...objects.map((each) => ({ ...each, object: describe(each.ref) })),
    ...settings.map((each) => ({ ...each, object: `${SETTINGS[each.kind]} ${each.name}` })),
  ];
  return named.map(({ object, change, before, after }) => {
    return { action: ACTIONS[change], object, ...(change === 'changed' && { diff: diffFields(before, after) }) };
  });
}
