import type { ObjectRef } from '../../api/identity.js';
import type { CacheReader } from '../../cache/caches.js';
import type { CompiledPolicy, Facts } from '../../model/policy/compiled-policy.js';

/** One policy's request for a CombinedStatus of an object. */
export interface CollectorRequest {
  readonly policy: string;
  readonly policyUid: string;
  readonly collectors: readonly string[];
  readonly clusters: readonly string[];
}

/** What all policies together ask of one object's status. */
export interface StatusRequest {
  /** The policies that want singleton status. */
  readonly singleton: readonly string[];
  readonly multi: boolean;
  /** The clusters that it reaches through a clause with either of the two fields, sorted. */
  readonly qualified: readonly string[];
  readonly collectorRequests: readonly CollectorRequest[];
}

export type RequestCaches = Facts & CacheReader<'policies' | 'policy' | 'policiesFor' | 'clusters' | 'destinationsOf'>;

/** Every replica can tell this from its own caches. The last two arguments are for an object that was read afresh. */
export function statusRequestFor(
  caches: RequestCaches,
  ref: ObjectRef,
  facts: Facts = caches,
  candidates: Iterable<CompiledPolicy> = caches.policiesFor(ref),
): StatusRequest | 'unknown' {
  const singleton: string[] = [];
  const reaches: (readonly string[])[] = [];
  const collectorRequests: CollectorRequest[] = [];
  let multi = false;
  for (const policy of candidates) {
    if (policy.statusRequest === undefined || policy !== caches.policy(policy.name)) continue;
    const { verdict, modulation } = policy.matchObject(ref, facts);
    if (verdict === 'unknown' || (verdict === 'yes' && !caches.clusters.synced)) return 'unknown';
    if (verdict !== 'yes') continue;
    const clusters = caches.destinationsOf(policy);
    if (modulation.wantSingletonReportedState) singleton.push(policy.name);
    if (modulation.wantMultiWECReportedState) multi = true;
    if (modulation.wantSingletonReportedState || modulation.wantMultiWECReportedState) reaches.push(clusters);
    if (modulation.statusCollectors) {
      const policyUid = caches.policies.items.get(policy.name)?.metadata.uid ?? policy.uid;
      collectorRequests.push({ policy: policy.name, policyUid, collectors: modulation.statusCollectors, clusters });
    }
  }
  const qualified = reaches.length > 1 ? [...new Set(reaches.flat())].sort() : (reaches[0] ?? []);
  return { singleton: singleton.sort(), multi, qualified, collectorRequests };
}

/** What becomes of the hub object's status. */
export function modeOf({ multi, qualified }: StatusRequest): 'copied' | 'aggregated' | 'cleared' {
  if (qualified.length === 1) return 'copied';
  return multi && qualified.length > 1 ? 'aggregated' : 'cleared';
}
