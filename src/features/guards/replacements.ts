import { MAX_REMOVALS, SUSPEND } from '../../api/marks.js';
import type { Metadata } from '../../api/object.js';
import type { Hub } from '../../cache/caches.js';
import type { Delivery } from '../../model/delivery-set.js';
import { guardsOf } from '../../model/policy/options.js';
import { isLetGo } from '../../model/removal-ledger.js';
import { keyOf, type AgentStatus } from '../../model/work/agent-status.js';

// The policy's limiter finds the replacements that wait for it by these words in a work's status.
const COUNTS_AS_REMOVAL = `It counts as a removal under ${MAX_REMOVALS}`;

/** Why a policy does not let a member delete one of its objects in order to make it anew. */
export function reasonToHoldReplacement(policy: Metadata | undefined, delivery: Delivery): string | undefined {
  const { suspended, limit } = guardsOf(policy);
  if (policy === undefined) return undefined;
  if (suspended) return `Policy ${policy.name} is suspended; take ${SUSPEND} off to resume it.`;
  if (limit === undefined || isLetGo(policy, delivery)) return undefined;
  return `${COUNTS_AS_REMOVAL} of policy ${policy.name}. Past that limit it needs: bindery approve ${policy.name}`;
}

/** The keys of the objects whose replacement waits for a limit. */
export function replacementsIn(status: AgentStatus | undefined): string[] {
  return (status?.resourceStatus?.manifests ?? [])
    .filter(({ conditions }) => conditions.some(({ message }) => message?.includes(COUNTS_AS_REMOVAL)))
    .map(({ resourceMeta }) => keyOf(resourceMeta));
}

export function replacementsOf({ works }: Hub, binding: string): Delivery[] {
  return [...works.clustersOf(binding)].flatMap((cluster) =>
    works.inMailbox(binding, cluster).flatMap(({ replacing }) => replacing.map((key) => ({ key, cluster }))),
  );
}
