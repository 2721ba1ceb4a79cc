import { typeKey } from '../../api/identity.js';
import type { AnyCache } from '../../cache/cache.js';
import type { CacheReader, Caches } from '../../cache/caches.js';
import type { PolicyCaches } from '../../cache/policy-caches.js';
import type { SuspensionCaches } from '../../controllers/policy/suspension.js';
import { isNotFound } from '../../kube/errors.js';
import type { CompiledPolicy, Facts } from '../../model/policy/compiled-policy.js';
import type { RenderCaches } from '../../stages/render/expected.js';

/** What it takes to tell how far an object has got on its way to a cluster. */
export type DeliveryCaches = SuspensionCaches & RenderCaches & CacheReader<'clusters' | 'destinationsOf'>;

/** A line for each needed cache that is not filled, or whose list or watch has failed. */
export function gapsIn(caches: CacheReader<'clusters' | 'works'>, needed: readonly (AnyCache | undefined)[]): string[] {
  return [...new Set(needed)].flatMap((cache) => {
    if (cache === undefined || (cache.synced && cache.failure === undefined)) return [];
    const error = cache.failure?.error;
    const wrongServer = isNotFound(error) && (cache === caches.clusters || cache === caches.works);
    const fix = wrongServer ? ' If the ITS is another server, give --its-kubeconfig or --its-context.' : '';
    return [`${typeKey(cache.source.type)} are not known: ${error?.message ?? 'they have not been listed yet'}${fix}`];
  });
}

/** The caches that a policy's verdicts rest on. */
export function cachesFor(caches: DeliveryCaches & PolicyCaches, policy: CompiledPolicy): (AnyCache | undefined)[] {
  const namespaces = policy.namespaceClass ? [caches.namespaces] : [];
  const envelopes = caches.envelopes.isNeeded ? [caches.envelopes] : [];
  const ofTypes = policy.types.map((type) => caches.cacheOf(type));
  return [caches.policies, caches.clusters, ...namespaces, ...envelopes, ...ofTypes];
}

/** The same facts about types and clusters, with other answers about objects. */
export function withObjects(facts: Facts, object: Facts['object']): Facts {
  return { catalog: facts.catalog, object, cluster: (name) => facts.cluster(name) };
}

/** The same caches, with some of their answers replaced. */
export function cachesWith(caches: Caches, answers: Partial<Pick<Caches, 'object' | 'placementOf'>>): Caches {
  return Object.assign(Object.create(caches) as Caches, answers);
}
