import { typeKey } from '../../api/identity.js';
import type { CompiledPolicy } from '../../model/policy/compiled-policy.js';
import type { Verdict } from '../../model/policy/verdict.js';
import {
  fingerprintOf,
  revisionObjectOf,
  type RevisionContent,
  type RevisionObject,
} from '../../model/revision/content.js';
import { removalsIn } from '../../stages/render/revision-inputs.js';
import { isLatest } from '../../verify/cache-freshness.js';
import type { ConfirmedFacts } from '../../verify/live-reads.js';
import type { RevisionDependencies } from './dependencies.js';

export interface Candidate {
  readonly policy: CompiledPolicy;
  readonly content: RevisionContent;
  readonly destinations: readonly string[];
  /** A cluster for which the object is followed. */
  followedOn(key: string): string | undefined;
}

/**
 * Whether consistent reads show everything in which the content differs from the newest revision. Otherwise a replica
 * whose caches lag would give older content a newer number. What is the same needs no read: it undoes nothing.
 */
export async function isOnHub(
  { verifier, caches }: RevisionDependencies,
  candidate: Candidate,
  newest: RevisionContent | undefined,
): Promise<boolean> {
  const { policy, content, destinations } = candidate;
  const isChanged = (item: RevisionObject): boolean => {
    const old = newest?.objects.get(item.object.key);
    return old === undefined || fingerprintOf(old) !== fingerprintOf(item);
  };
  const changed = [...content.objects.values()].filter(isChanged);
  const dropped = [...(newest?.objects.values() ?? [])].filter(({ object }) => !content.objects.has(object.key));

  const isThere = (item: RevisionObject, facts: ConfirmedFacts): boolean => {
    const { object: ref, createOnly, followed } = item;
    const [object, cluster] = [facts.object(ref), candidate.followedOn(ref.key) ?? ''];
    const verdict = followed ? facts.follows(policy, ref, cluster) : policy.matchObject(ref, facts).verdict;
    if (typeof object === 'string' || verdict !== 'yes') return false;
    const live = revisionObjectOf({ object, modulation: { createOnly }, followed }, facts.body(ref));
    return fingerprintOf(live) === fingerprintOf(item);
  };
  // A faulty clause selects nothing, and it removes nothing either, whatever a revision holds.
  const isOut = (verdict: Verdict): boolean => verdict === 'no' || verdict === 'broken';
  const isGone = ({ object }: RevisionObject, facts: ConfirmedFacts): boolean =>
    [
      policy.matchObject(object, facts).verdict,
      ...destinations.map((each) => facts.follows(policy, object, each)),
    ].every(isOut);

  // Every question is put even if an earlier one fails, since that is how the verifier learns what to read.
  const ofObjects = verifier.confirm(
    (facts) => [
      isLatest(policy, facts),
      ...changed.map((item) => isThere(item, facts)),
      ...dropped.map((item) => isGone(item, facts)),
    ],
    { bodies: true },
  );
  const types = new Map([...content.objects.values()].map(({ object }) => [typeKey(object), object]));
  const [{ result, error }, ...ofSettings] = await Promise.all([
    ofObjects,
    caches.overrides.confirm(policy.strategies.overrides, verifier.wds),
    ...[...types.values()].map((type) => caches.transforms.confirm(type, removalsIn(content.settings, type))),
  ]);
  if (error !== undefined) throw new Error(error);
  return [...result, ...ofSettings].every(Boolean);
}
