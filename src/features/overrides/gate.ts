import type { CacheReader } from '../../cache/caches.js';
import type { DeliveryGate, Hold } from '../../model/gates.js';
import type { CompiledPolicy } from '../../model/policy/compiled-policy.js';
import type { WakeKey } from '../../model/wake-keys.js';

type GateCaches = CacheReader<'overrides' | 'catalog'>;

/** The Overrides that this policy names. */
export const overridesKey = (policy: string): WakeKey => `overrides of ${policy}`;

/** Why the Overrides that a policy names cannot be had, even if it has no object to say so about. */
export function awaitedBy({ overrides, catalog }: GateCaches, { strategies }: CompiledPolicy): string[] {
  const named = strategies.overrides.length > 0 ? overrides.named(strategies.overrides, catalog) : undefined;
  return named && 'problem' in named && named.state === 'blocked' ? [named.problem] : [];
}

/**
 * While a policy cannot deliver for want of an Override, it removes nothing either: the workloads that it holds back may
 * still need what their next version does not. A policy that is being deleted names no Override, so that goes ahead.
 */
export function overrideGate(caches: GateCaches): DeliveryGate {
  return {
    holdRemoval: (_entry, { policy }, cause): Hold | undefined => {
      const names = policy.strategies.overrides;
      if (names.length === 0 || cause !== 'unwanted') return undefined;
      const hold = { gate: 'overrides', wakeOn: [overridesKey(policy.name)] };
      const named = caches.overrides.named(names, caches.catalog);
      if ('problem' in named) {
        if (named.state === 'unknown') return { ...hold, state: 'checking' };
        return { ...hold, state: 'failed', message: 'Nothing is removed until its Overrides can be read.' };
      }
      const invalid = named.overrides.find(({ problems }) => problems.length > 0);
      if (invalid === undefined) return undefined;
      const message = `Nothing is removed until Override ${invalid.name} is mended: ${invalid.problems[0]}`;
      return { ...hold, state: 'failed', message };
    },
  };
}
