import { isDeepStrictEqual } from 'node:util';
import { typeKey } from '../../api/identity.js';
import type { CompiledPolicy } from '../../model/policy/compiled-policy.js';
import {
  fingerprintOf,
  revisionObjectOf,
  type RevisionContent,
  type RevisionObject,
} from '../../model/revision/content.js';
import { mayRefer } from '../../stages/dependencies/references.js';
import { removalsIn } from '../../stages/render/revision-inputs.js';
import { isLatest } from '../../verify/cache-freshness.js';
import type { ConfirmedFacts } from '../../verify/live-reads.js';
import type { RevisionDependencies } from './dependencies.js';

export interface Candidate {
  readonly policy: CompiledPolicy;
  readonly content: RevisionContent;
  readonly destinations: readonly string[];
  /** Edits keep coming, so an object that one overtakes is taken as the read finds it. */
  readonly isOverdue: boolean;
  /** A cluster for which the object is followed. */
  followedOn(key: string): string | undefined;
}

/**
 * The content, if consistent reads show everything in which it differs from the newest revision. Otherwise a replica
 * whose caches lag would give older content a newer number. What is the same needs no read: it undoes nothing.
 */
export async function confirmContent(
  { verifier, caches }: RevisionDependencies,
  candidate: Candidate,
  newest: RevisionContent | undefined,
): Promise<RevisionContent | undefined> {
  const { policy, content, destinations } = candidate;
  const isChanged = (item: RevisionObject): boolean => {
    const old = newest?.objects.get(item.object.key);
    return old === undefined || fingerprintOf(old) !== fingerprintOf(item);
  };
  const changed = [...content.objects.values()].filter(isChanged);
  const dropped = [...(newest?.objects.values() ?? [])].filter(({ object }) => !content.objects.has(object.key));

  const confirmed = (item: RevisionObject, facts: ConfirmedFacts): RevisionObject | undefined => {
    const { object: ref, createOnly, followed } = item;
    const [object, cluster] = [facts.object(ref), candidate.followedOn(ref.key) ?? ''];
    const verdict = followed ? facts.follows(policy, ref, cluster) : policy.matchObject(ref, facts).verdict;
    if (typeof object === 'string' || verdict !== 'yes') return undefined;
    const live = revisionObjectOf({ object, modulation: { createOnly }, followed }, facts.body(ref));
    if (fingerprintOf(live) === fingerprintOf(item)) return item;
    // Other labels may match another clause, and another workload may refer to what the content lacks.
    const isInterchangeable =
      object.uid === ref.uid &&
      isDeepStrictEqual(object.labels, ref.labels) &&
      !(policy.dependencies && mayRefer(ref, caches.profiles));
    return candidate.isOverdue && isInterchangeable && live.manifest
      ? { ...live, object: { ...ref, ...object } }
      : undefined;
  };
  // A dependency that the hub has lost is `broken` for as long as a workload requires it, and that blocks nothing.
  const isGone = ({ object }: RevisionObject, facts: ConfirmedFacts): boolean => {
    const followed = destinations.map((each) => facts.follows(policy, object, each));
    const { verdict } = policy.matchObject(object, facts);
    return verdict === 'no' && followed.every((each) => each === 'no' || each === 'broken');
  };

  // Every question is put even if an earlier one fails, since that is how the verifier learns what to read.
  const ofObjects = verifier.confirm(
    (facts) => ({
      answers: [isLatest(policy, facts), ...dropped.map((item) => isGone(item, facts))],
      items: changed.flatMap((item) => confirmed(item, facts) ?? []),
    }),
    { bodies: true },
  );
  const types = new Map([...content.objects.values()].map(({ object }) => [typeKey(object), object]));
  const [{ result, error }, ...ofSettings] = await Promise.all([
    ofObjects,
    caches.overrides.confirm(policy.strategies.overrides, verifier.wds),
    ...[...types.values()].map((type) => caches.transforms.confirm(type, removalsIn(content.settings, type))),
  ]);
  if (error !== undefined) throw new Error(error);
  if (result.items.length < changed.length || ![...result.answers, ...ofSettings].every(Boolean)) return undefined;
  const read = result.items.map((item) => [item.object.key, item] as const);
  return { settings: content.settings, objects: new Map([...content.objects, ...read]) };
}
