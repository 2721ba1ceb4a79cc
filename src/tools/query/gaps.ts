import { typeKey } from '../../api/identity.js';
import type { AnyCache } from '../../cache/cache.js';
import type { Hub } from '../../hub/hub.js';
import { isNotFound } from '../../kube/errors.js';
import type { CompiledPolicy } from '../../model/policy/compiled-policy.js';

/** A line for each of these caches that cannot be trusted. */
export function gapsIn(hub: Hub, caches: readonly (AnyCache | undefined)[]): string[] {
  return [...new Set(caches)].flatMap((cache) => {
    if (cache === undefined || (cache.synced && cache.failure === undefined)) return [];
    const error = cache.failure?.error;
    const wrongServer = isNotFound(error) && (cache === hub.clusters || cache === hub.works);
    const fix = wrongServer ? ' If the ITS is another server, give --its-kubeconfig or --its-context.' : '';
    return [`${typeKey(cache.source.type)} are not known: ${error?.message ?? 'they have not been listed yet'}${fix}`];
  });
}

/** The caches that a claim's verdicts rest on. */
export function cachesFor(hub: Hub, policy: CompiledPolicy): (AnyCache | undefined)[] {
  const namespaces = policy.namespaceClass ? [hub.namespaces] : [];
  return [hub.policies, hub.clusters, ...namespaces, ...policy.types.map((type) => hub.cacheOf(type))];
}
