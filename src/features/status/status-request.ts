import type { ObjectRef } from '../../api/identity.js';
import type { Hub } from '../../hub/hub.js';

/** One policy's wish for a CombinedStatus of an object. */
export interface Collection {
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
  /** The clusters that it reaches through a clause with either wish, sorted. */
  readonly qualified: readonly string[];
  readonly collections: readonly Collection[];
}

/** Judged from the caches, which every replica has of every policy. */
export function statusRequestFor(hub: Hub, ref: ObjectRef): StatusRequest | 'unknown' {
  const singleton: string[] = [];
  const reaches: (readonly string[])[] = [];
  const collections: Collection[] = [];
  let multi = false;
  for (const policy of hub.policiesFor(ref)) {
    if (policy.statusRequest === undefined || policy !== hub.policy(policy.name)) continue;
    const { verdict, modulation } = policy.matchObject(ref, hub);
    if (verdict === 'unknown' || (verdict === 'yes' && !hub.clusters.synced)) return 'unknown';
    if (verdict !== 'yes') continue;
    const clusters = hub.destinationsOf(policy);
    if (modulation.wantSingletonReportedState) singleton.push(policy.name);
    if (modulation.wantMultiWECReportedState) multi = true;
    if (modulation.wantSingletonReportedState || modulation.wantMultiWECReportedState) reaches.push(clusters);
    if (modulation.statusCollectors) {
      const policyUid = hub.policies.items.get(policy.name)?.metadata.uid ?? policy.uid;
      collections.push({ policy: policy.name, policyUid, collectors: modulation.statusCollectors, clusters });
    }
  }
  const qualified = reaches.length > 1 ? [...new Set(reaches.flat())].sort() : (reaches[0] ?? []);
  return { singleton: singleton.sort(), multi, qualified, collections };
}

/** What becomes of the hub object's status. */
export function modeOf({ multi, qualified }: StatusRequest): 'copied' | 'aggregated' | 'cleared' {
  if (qualified.length === 1) return 'copied';
  return multi && qualified.length > 1 ? 'aggregated' : 'cleared';
}
