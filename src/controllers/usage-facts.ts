import type { CacheReader } from '../cache/caches.js';
import { needsWorkStatuses, objectHealth, type HealthCaches } from '../cache/health.js';
import type { Facts } from '../model/policy/compiled-policy.js';
import type { Work } from '../model/work/work.js';
import type { UsageFacts } from '../stages/dependencies/still-used.js';

/** A workload counts as rolled out once it is Healthy with the content that its work holds. */
export function usageFacts(
  caches: HealthCaches & CacheReader<'partition'> & Facts,
  works: readonly Work[],
  hub: Facts = caches,
): UsageFacts {
  return {
    hub,
    works,
    profiles: caches.profiles,
    whyUnhealthy: (work, entry) => {
      // The user may belong to a policy of another replica, whose WorkStatuses this one does not follow by itself.
      if (needsWorkStatuses(caches, work)) caches.partition.borrow(work.binding);
      const { state, message } = objectHealth(caches, { work, entry });
      if (state === 'Healthy') return undefined;
      // The other messages change as Pods come up, and each change would be written to the policy's status.
      return state === 'Unknown' ? `its health is unknown, since ${message}` : `it is ${state}`;
    },
  };
}
