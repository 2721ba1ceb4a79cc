import { describe, typeKey, type GroupResource, type ObjectRef } from '../../api/identity.js';
import { FOLLOW } from '../../api/marks.js';
import { SERVICE_ACCOUNTS } from '../../api/well-known.js';
import type { ServedType } from '../../kube/discovery.js';
import { followsType, type Gap, type References, type Usage } from '../../model/dependencies.js';
import type { ObjectInfo } from '../../model/object-info.js';
import type { CompiledPolicy, Facts } from '../../model/policy/compiled-policy.js';
import { isHubsOwn, isMadeByEachCluster } from '../../model/policy/own-objects.js';
import { both, type Verdict } from '../../model/policy/verdict.js';
import type { ProfileLookup } from '../../model/profile/profile.js';
import type { Manifest } from '../../model/work/manifest.js';
import { obtain } from '../../util/collections.js';
import { mayRefer, referencesOf } from './references.js';

/** What references are read from: the controller's caches, live reads, or a command's own. */
export interface ReferenceFacts extends Facts {
  readonly profiles: Pick<ProfileLookup, 'profileFor'>;
  /** The hub's objects of one type in a namespace, wrapped ones included. A `Gap` if there may be others. */
  objectsIn(type: ServedType, namespace: string): readonly ObjectInfo[] | Gap;
  /** One of those objects as the policy sends it to the cluster. */
  rendered(policy: CompiledPolicy, object: ObjectInfo, cluster: string): Manifest | Gap;
}

/** What comes of one reference. `missing`: the hub has no such object. `excluded`: it has, and `why` it stays there. */
type Outcome =
  | { readonly state: 'followed' | 'selected'; readonly object: ObjectInfo }
  | { readonly state: 'excluded'; readonly why: string }
  | { readonly state: 'missing' }
  /** With a `why`, it lasts until that is mended. */
  | { readonly state: 'unknown'; readonly why?: string };

export type Dependency = Usage & Outcome;

export const NO_REFERENCES: References = { used: new Map(), gap: undefined };

const userTypes = new WeakMap<CompiledPolicy, ServedType[]>();

/**
 * What a policy's selected objects in one namespace refer to on one cluster. It goes one step, and from a
 * ServiceAccount one more, to its pull Secrets.
 */
export function referencesIn(
  policy: CompiledPolicy,
  namespace: string,
  cluster: string,
  facts: ReferenceFacts,
): References {
  if (policy.dependencies === undefined || namespace === '') return NO_REFERENCES;
  const used = new Map<string, Usage>();
  const gaps: Gap[] = [];
  const objectsOf = (type: ServedType): readonly ObjectInfo[] => {
    const objects = facts.objectsIn(type, namespace);
    if ('verdict' in objects) gaps.push(objects);
    return 'verdict' in objects ? [] : objects;
  };
  const noteGap = (user: ObjectRef, { verdict, message }: Gap): void =>
    void gaps.push({ verdict, message: `What ${describe(user)} refers to is not known: ${message}` });
  // A ServiceAccount may be both selected and referred to.
  const seen = new Set<string>();
  const read = (user: ObjectInfo, isKept: boolean): void => {
    const isNew = !seen.has(user.key);
    seen.add(user.key);
    const manifest = facts.rendered(policy, user, cluster);
    if ('verdict' in manifest) return noteGap(user, manifest);
    const { references, gap } = referencesOf(user, manifest, facts.profiles);
    if (gap) noteGap(user, gap);
    for (const { ref, optional } of references.filter((each) => followsType(policy, each.ref))) {
      const usage = obtain(used, ref.key, () => ({ ref, users: [], required: false, kept: false }));
      if (isNew) usage.users.push(user);
      usage.required ||= !optional;
      usage.kept ||= isKept || manifest.markedToKeep;
    }
  };

  for (const type of typesOfUsers(policy, facts)) {
    if (!mayRefer(type, facts.profiles)) continue;
    if (policy.matchType(type) !== 'yes') {
      gaps.push({ verdict: 'broken', message: `A faulty clause may have meant ${typeKey(type)}` });
      continue;
    }
    for (const object of objectsOf(type)) {
      const { verdict } = policy.matchObject(object, including(object, facts));
      if (verdict === 'yes') read(object, false);
      else if (verdict !== 'no') noteGap(object, { verdict, message: 'the policy may or may not select it' });
    }
  }
  const accounts = policy.dependencies.find(isServiceAccount);
  if (accounts && [...used.values()].some(({ ref }) => isServiceAccount(ref))) {
    for (const account of objectsOf(accounts)) {
      const usage = used.get(account.key);
      if (usage === undefined || account.terminating) continue;
      const { verdict, why } = admit(policy, account, facts);
      if (verdict === 'yes') read(account, usage.kept);
      else if (verdict !== 'no') noteGap(account, { verdict, message: why });
    }
  }
  // Other policies wait only for what is `unknown`, so that must not be hidden. The order is one that a restart repeats.
  gaps.sort((a, b) => b.verdict.localeCompare(a.verdict) || a.message.localeCompare(b.message));
  return { used, gap: gaps[0] };
}

/** Whether the object goes along with those that these references were read from. Only `no` lets it be removed. */
export function matchDependency(policy: CompiledPolicy, ref: ObjectRef, references: References, facts: Facts): Verdict {
  const usage = references.used.get(ref.key);
  const otherwise = (followsType(policy, ref) && references.gap?.verdict) || 'no';
  if (usage === undefined && otherwise === 'no') return 'no';
  const object = facts.object(ref);
  if (object === 'unknown') return 'unknown';
  // It cannot be delivered, but a copy that a workload still needs stays on the member.
  if (object === 'absent' || object.terminating) return usage?.required ? 'broken' : otherwise;
  return both(admit(policy, object, facts).verdict, usage ? 'yes' : otherwise);
}

/** What comes of each of these references, in the order of their keys. */
export function dependenciesIn(policy: CompiledPolicy, { used }: References, facts: Facts): Dependency[] {
  return [...used.values()]
    .sort((a, b) => (a.ref.key < b.ref.key ? -1 : 1))
    .map((usage) => ({ ...usage, ...outcomeOf(policy, usage.ref, facts) }));
}

/** Whether an object may follow those that refer to it. */
function admit(policy: CompiledPolicy, object: ObjectInfo, facts: Facts): { verdict: Verdict; why: string } {
  if (refusesToFollow(object)) return { verdict: 'no', why: `it is annotated ${FOLLOW}` };
  if (isMadeByEachCluster(object) || isHubsOwn(object)) return { verdict: 'no', why: 'each cluster makes its own' };
  const verdict = policy.matchWithoutOwner?.(object, facts) ?? 'yes';
  const owner = `${object.controller?.kind} ${object.controller?.name}`;
  const whether = verdict === 'no' ? '' : 'it is not known whether ';
  return { verdict, why: `${whether}its owner ${owner} makes it on each cluster` };
}

/** A misspelt value counts as "false", since a Secret that has been sent cannot be taken back. */
export function refusesToFollow({ options }: ObjectInfo): boolean {
  return (options[FOLLOW] ?? 'true') !== 'true';
}

export function isServiceAccount(type: GroupResource): boolean {
  return typeKey(type) === SERVICE_ACCOUNTS.resource;
}

export function outcomeOf(policy: CompiledPolicy, ref: ObjectRef, facts: Facts): Outcome {
  const object = facts.object(ref);
  if (object === 'unknown') return { state: 'unknown' };
  if (object === 'absent' || object.terminating) return { state: 'missing' };
  const { verdict } = policy.matchObject(ref, facts);
  if (verdict === 'unknown') return { state: 'unknown' };
  if (verdict === 'yes') return { state: 'selected', object };
  const { verdict: admitted, why } = admit(policy, object, facts);
  if (admitted === 'yes') return { state: 'followed', object };
  return admitted === 'no' ? { state: 'excluded', why } : { state: 'unknown', ...(admitted === 'broken' && { why }) };
}

function typesOfUsers(policy: CompiledPolicy, { catalog }: Facts): ServedType[] {
  const travels = (type: ServedType): boolean => catalog.deliverable.includes(type) || catalog.wrapped.includes(type);
  return obtain(userTypes, policy, () =>
    catalog.known.filter((type) => type.namespaced && travels(type) && policy.matchType(type) !== 'no'),
  );
}

/** The object came from a list, so it need not be asked for again. */
function including(object: ObjectInfo, facts: Facts): Facts {
  return {
    catalog: facts.catalog,
    cluster: (name) => facts.cluster(name),
    object: (ref) => (ref.key === object.key ? object : facts.object(ref)),
  };
}
