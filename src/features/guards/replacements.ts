import { SUSPEND } from '../../api/marks.js';
import type { Metadata } from '../../api/object.js';
import type { CacheReader } from '../../cache/caches.js';
import type { Delivery } from '../../model/delivery-set.js';
import { guardsOf } from '../../model/policy/options.js';
import { isRemovalPermitted } from '../../model/removal-record.js';
import type { WakeKey } from '../../model/wake-keys.js';
import { COUNTS_AS_REMOVAL } from '../../model/work/agent-status.js';

/** Why these policies do not let a member delete one of their objects in order to create it anew. */
export function reasonToHoldReplacement(
  policies: readonly ({ metadata: Metadata } | undefined)[],
  delivery: Delivery,
): string | undefined {
  for (const policy of policies.flatMap((each) => each?.metadata ?? [])) {
    const { suspended, limit } = guardsOf(policy);
    if (suspended) return `Policy ${policy.name} is suspended; take ${SUSPEND} off to resume it.`;
    if (limit === undefined || isRemovalPermitted(policy, delivery)) continue;
    return `${COUNTS_AS_REMOVAL} of policy ${policy.name}. Past that limit it needs: bindery approve ${policy.name}`;
  }
  return undefined;
}

export function replacementsOf({ works }: CacheReader<'works'>, binding: string): Delivery[] {
  return [...works.clustersOf(binding)].flatMap((cluster) =>
    works.inMailbox(binding, cluster).flatMap(({ replacing }) => replacing.map((key) => ({ key, cluster }))),
  );
}

/** Announced when a work of this policy has, or had, a replacement that waits for its limit. */
export function replacementsKey(policy: string): WakeKey {
  return `replacements of ${policy}`;
}
