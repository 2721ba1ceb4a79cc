import type { ObjectRef } from '../../api/identity.js';
import { followsType, type Gap } from '../../model/dependencies.js';
import type { CompiledPolicy } from '../../model/policy/compiled-policy.js';
import type { Verdict } from '../../model/policy/verdict.js';
import type { ProfileLookup } from '../../model/profile/profile.js';
import { restartsOnChange } from '../../model/work/restart-stamp.js';
import type { ManifestEntry } from '../../model/work/work.js';
import { mayRefer, referencesOf } from './references.js';
import { isServiceAccount } from './resolve.js';
import { isStamped } from './restart.js';

export interface OrderFacts {
  readonly profiles: Pick<ProfileLookup, 'profileFor'>;
  /** Whether the policy sends the object to this cluster. */
  wants(ref: ObjectRef): Verdict;
  /** Whether the member has the object already. */
  isThere(ref: ObjectRef): boolean;
}

/**
 * The objects that must reach the member before `next` may replace `stored`: those that it newly refers to and that are
 * on their way. A reference with no hub object is not on its way, and holds nothing back. A `Gap` holds the entry too.
 */
export function awaitedBy(
  next: ManifestEntry,
  stored: ManifestEntry | undefined,
  policy: CompiledPolicy,
  facts: OrderFacts,
): ObjectRef[] | Gap {
  if (next.manifest.hash === stored?.manifest.hash) return [];
  const { profiles } = facts;
  const { references, gap } = referencesOf(next.ref, next.manifest, profiles);
  // An object that is split into parts cannot be read back here, which is no fault that anyone could mend.
  if (gap?.verdict === 'unknown' || (gap && policy.dependencies && !next.manifest.packed)) return gap;
  const earlier = new Set(
    stored && referencesOf(next.ref, stored.manifest, profiles).references.map(({ ref }) => ref.key),
  );
  // A stamp that lacked one of these at first would restart the Pods a moment after they had started.
  const counts = (ref: ObjectRef): boolean =>
    followsType(policy, ref) || (isStamped(ref) && restartsOnChange(next.manifest));
  // Two objects of followed types may refer to each other, and each would wait for the other.
  const mayWaitInTurn = (ref: ObjectRef): boolean =>
    followsType(policy, next.ref) && !isServiceAccount(ref) && mayRefer(ref, profiles);
  return references
    .map(({ ref }) => ref)
    .filter((ref) => !earlier.has(ref.key) && counts(ref) && !mayWaitInTurn(ref) && !facts.isThere(ref))
    .filter((ref) => ['yes', 'unknown'].includes(facts.wants(ref)));
}
