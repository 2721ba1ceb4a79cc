import { describe, typeKey, type ObjectRef } from '../../api/identity.js';
import { followsType } from '../../model/dependencies.js';
import type { CompiledPolicy, Facts } from '../../model/policy/compiled-policy.js';
import { isUnanswered, type ProfileLookup } from '../../model/profile/profile.js';
import type { Carried } from '../../model/status/currency.js';
import { ANY_REFERENCE } from '../../model/work/dependency-marks.js';
import { markOf } from '../../model/work/names.js';
import type { ManifestEntry, Work } from '../../model/work/work.js';
import { obtain, SetMap } from '../../util/collections.js';
import { valueAt } from '../../util/field-path.js';
import { parseJson } from '../../util/json.js';
import { referencesOf, type Found } from './references.js';
import { isServiceAccount, refusesToFollow } from './resolve.js';

const MOST_FORMER_REFERENCES = 100;
const NONE: Found = { references: [] };

export interface UsageFacts {
  readonly hub: Facts;
  readonly profiles: Pick<ProfileLookup, 'profileFor'>;
  /** The works on the cluster whose objects count as users. They are indexed once, so pass a new list each turn. */
  readonly works: readonly Work[];
  /** Why the object is not Healthy with the content that this work holds, as a clause. Undefined if it is. */
  whyUnhealthy(work: Work, entry: ManifestEntry): string | undefined;
}

export interface StillUsed {
  readonly by: ManifestEntry;
  /** A clause that names the user. */
  readonly why: string;
  /** Some user stays on the member when it leaves its work, so the object must too. */
  readonly isKept?: boolean;
}

interface Use extends StillUsed {
  readonly work: Work;
  /** `checking`: it will soon be known whether it refers to the object. */
  readonly how: 'refers' | 'may' | 'checking';
}

const indexes = new WeakMap<readonly Work[], SetMap<string, Carried>>();

/**
 * Why an object that nothing on the hub refers to any longer must stay on a cluster all the same: the member holds a
 * version of a workload that refers to it, or may still run one. It goes by the works alone, so a workload that cannot
 * be read or rendered keeps what its last good version needs.
 */
export function stillUsed({ ref }: ManifestEntry, policy: CompiledPolicy, facts: UsageFacts): StillUsed | undefined {
  if (!followsType(policy, ref)) return undefined;
  let found: StillUsed | undefined;
  for (const { by, why, how } of usesOf(ref, facts, (user) => isLeavingToo(user, policy, facts.hub))) {
    if (how === 'refers' && staysOnMember(by, facts.hub)) return { by, why, isKept: true };
    found ??= { by, why };
  }
  return found;
}

/**
 * As `stillUsed`, for an object that a deleted policy has followed. The deletion must end, so the object waits only for
 * the policy's own users, which the deletion awaits anyway. For any other user it is left on the member.
 */
export function usedAfterDeletion(
  { ref }: ManifestEntry,
  policy: string,
  facts: UsageFacts,
  isUnwanted: (user: Carried) => boolean,
): StillUsed | undefined {
  let found: StillUsed | undefined;
  for (const { work, by, why, how } of usesOf(ref, facts, () => false)) {
    const isOwn = work.binding === policy;
    const stays = staysOnMember(by, facts.hub) || (!isOwn && work.orphans);
    // A ServiceAccount that nobody wants may itself be waiting for a workload, which needs its pull Secrets.
    const mayWait = isOwn && isServiceAccount(by.ref) && !isServiceAccount(ref);
    if (!stays && !mayWait && isUnwanted({ work, entry: by })) continue;
    if (how !== 'checking' && (stays || !isOwn)) return { by, why, isKept: true };
    found ??= { by, why };
  }
  return found;
}

/** The delivered objects that use this one, or may. The present references of those that are `ignored` do not count. */
function* usesOf(ref: ObjectRef, facts: UsageFacts, ignored: (user: ManifestEntry) => boolean): Generator<Use> {
  const object = facts.hub.object(ref);
  if (typeof object !== 'string' && refusesToFollow(object)) return;
  const isDeleted = object === 'absent' || (object !== 'unknown' && object.terminating);
  const mark = markOf(ref.key);
  const index = obtain(indexes, facts.works, () => indexOf(facts));
  for (const { work, entry: by } of new Set([...index.get(mark), ...index.get(ANY_REFERENCE)])) {
    if (by.ref.namespace !== ref.namespace || by.ref.key === ref.key) continue;
    const { references, gap } = ignored(by) ? NONE : deliveredReferences(by, facts.profiles);
    // Deleting an optional object on the hub is a way to configure its users, which are built to do without it.
    if (references.some((each) => each.ref.key === ref.key && !(each.optional && isDeleted))) {
      yield { work, by, how: 'refers', why: `the delivered version of ${describe(by.ref)} refers to it` };
      continue;
    }
    const isFormer = by.formerReferences?.some((each) => each === mark || each === ANY_REFERENCE);
    const unfinished = isFormer ? whyOldVersionMayRun(work, by, facts) : undefined;
    if (unfinished !== undefined) {
      yield { work, by, how: 'may', why: `${describe(by.ref)} has not rolled out: ${unfinished}` };
    } else if (gap) {
      const how = gap.verdict === 'unknown' ? 'checking' : 'may';
      yield { work, by, how, why: `what ${describe(by.ref)} refers to is not known: ${gap.message}` };
    }
  }
}

/** The `formerReferences` of the entry that replaces `stored`, whose work is among the facts' works. */
export function formerReferencesOf(
  next: ManifestEntry,
  stored: ManifestEntry,
  policy: CompiledPolicy,
  facts: UsageFacts,
): readonly string[] | undefined {
  if (next.manifest.hash === stored.manifest.hash) return stored.formerReferences;
  const work = facts.works.find(({ entries }) => entries.includes(stored));
  const hasRolledOut = stored.formerReferences && work && whyOldVersionMayRun(work, stored, facts) === undefined;
  const before = deliveredReferences(stored, facts.profiles);
  const marks = new Set([
    ...(hasRolledOut ? [] : (stored.formerReferences ?? [])),
    ...before.references.flatMap(({ ref }) => (followsType(policy, ref) ? markOf(ref.key) : [])),
  ]);
  for (const { ref } of referencesOf(next.ref, next.manifest, facts.profiles).references) marks.delete(markOf(ref.key));
  // A workload that never rolls out would otherwise gather a mark with each edit.
  const isAny = before.gap !== undefined || marks.has(ANY_REFERENCE) || marks.size > MOST_FORMER_REFERENCES;
  return isAny ? [ANY_REFERENCE] : marks.size > 0 ? [...marks].sort() : undefined;
}

/** What a delivered object refers to. A KindProfile that has gone must not be taken for one that names nothing. */
export function deliveredReferences(
  { ref, manifest, profiled }: ManifestEntry,
  profiles: UsageFacts['profiles'],
): Found {
  const found = referencesOf(ref, manifest, profiles);
  if (!profiled || profiles.profileFor(ref) !== undefined) return found;
  const message = `KindProfile ${typeKey(ref)} has gone. Restore it, or create it with "dependencies: []" to let go`;
  return { ...found, gap: { verdict: 'broken', message } };
}

/** The `profiled` mark of an object that has these delivered copies. Only a valid KindProfile takes it off. */
export function isProfiled(
  ref: ObjectRef,
  copies: readonly ManifestEntry[],
  profiles: UsageFacts['profiles'],
): boolean {
  const profile = profiles.profileFor(ref);
  if (profile === undefined || isUnanswered(profile)) return copies.some(({ profiled }) => profiled);
  return profile.dependencies.length > 0;
}

/** The entries that refer to each object or once did, by its mark. */
function indexOf({ works, profiles }: UsageFacts): SetMap<string, Carried> {
  const index = new SetMap<string, Carried>();
  for (const work of works) {
    for (const entry of work.entries) {
      const carried = { work, entry };
      const { references, gap } = deliveredReferences(entry, profiles);
      const marks = [...references.map(({ ref }) => markOf(ref.key)), ...(entry.formerReferences ?? [])];
      for (const mark of gap ? [...marks, ANY_REFERENCE] : marks) index.add(mark, carried);
    }
  }
  return index;
}

/** The edit that marks a workload to be kept may be the one that deselects it, so the hub's copy counts too. */
function staysOnMember({ ref, orphan, manifest }: ManifestEntry, hub: Facts): boolean {
  if (orphan || manifest.markedToKeep) return true;
  const object = hub.object(ref);
  return typeof object !== 'string' && object.markedToKeep === true;
}

function whyOldVersionMayRun(work: Work, entry: ManifestEntry, facts: UsageFacts): string | undefined {
  if (entry.createOnly) return 'it is createOnly, so the member keeps its first version';
  return facts.whyUnhealthy(work, entry) ?? whyPodsAreKept(entry);
}

/** Such a workload is Healthy although Pods of its earlier versions run. */
function whyPodsAreKept({ ref, manifest }: ManifestEntry): string | undefined {
  if (['replicasets.apps', 'replicationcontrollers'].includes(typeKey(ref))) return 'an edit replaces none of its Pods';
  if (!['deployments.apps', 'statefulsets.apps', 'daemonsets.apps'].includes(typeKey(ref))) return undefined;
  const spec = valueAt(parseJson(manifest.text), ['spec']);
  if (valueAt(spec, ['paused']) === true) return 'it is paused';
  if (valueAt(spec, ['updateStrategy', 'type']) === 'OnDelete') return 'its update strategy is OnDelete';
  const partition = Number(valueAt(spec, ['updateStrategy', 'rollingUpdate', 'partition']) ?? 0);
  return partition > 0 ? 'its partition keeps old Pods' : undefined;
}

/** Two objects of followed types may refer to each other, and each would wait for the other to go. */
function isLeavingToo({ ref }: ManifestEntry, policy: CompiledPolicy, hub: Facts): boolean {
  return followsType(policy, ref) && !isServiceAccount(ref) && policy.matchObject(ref, hub).verdict === 'no';
}
