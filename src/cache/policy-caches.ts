import type { Hub } from '../hub/hub.js';
import type { CompiledPolicy } from '../model/policy/compiled-policy.js';
import { isListing, type AnyCache } from './cache.js';

export function cachesOf(hub: Hub, policy: CompiledPolicy): (AnyCache | undefined)[] {
  return [
    ...policy.types.map((type) => hub.cacheOf(type)),
    ...(policy.source === 'policy' ? [hub.clusters] : []),
    ...(policy.namespaceClass ? [hub.namespaces] : []),
    ...(hub.transports ? [hub.works] : []),
  ];
}

/** Whether some list that the claim depends on has neither arrived nor failed yet. */
export function isLoading(hub: Hub, policy: CompiledPolicy): boolean {
  return cachesOf(hub, policy).some((cache) => cache === undefined || isListing(cache));
}
