import type { Condition } from '../../api/conditions.js';
import { describe, refOfKey, typeKey } from '../../api/identity.js';
import { TRANSIENT_MS } from '../../cache/cache.js';
import type { CompiledPolicy } from '../../model/policy/compiled-policy.js';
import { compare } from '../../util/collections.js';
import { count, quote, someOf } from '../../util/text.js';
import type { StatusDependencies } from './dependencies.js';
import type { StatusIndex } from './status-index.js';

const RETURNED = 'StatusReturned';
const COLLECTORS_AVAILABLE = 'StatusCollectorsAvailable';
/** Present only while the policy asks for what they are about. */
export const STATUS_CONDITIONS: readonly string[] = [RETURNED, COLLECTORS_AVAILABLE];

type Sources = Pick<StatusDependencies, 'caches' | 'collectors' | 'combined' | 'index'>;

/** What a policy's status says of the status that it asks for. */
export function statusConditions(sources: Sources, policy: CompiledPolicy): Condition[] | 'unknown' {
  const { caches, collectors, combined, index } = sources;
  const { statusRequest } = policy;
  if (statusRequest === undefined) return [];
  const needed = [caches.workStatuses, ...(statusRequest.statusCollectors ? [collectors, combined] : [])];
  const failing = needed.find(
    ({ failure, synced }) => failure && failure.status !== 0 && (!synced || failure.lastedMs >= TRANSIENT_MS),
  );
  if (failing?.failure) {
    const fix = failing.failure.status === 404 ? 'Install their CRD.' : 'Grant Bindery get, list and watch on them.';
    const message = `Cannot follow ${typeKey(failing.source.type)}, so no status is returned. ${failing.failure.error.message} ${fix}`;
    return [{ type: RETURNED, status: 'False', reason: 'CannotWatch', message }];
  }
  if (index.indexedVersions.get(policy.name) !== policy.version || !caches.workStatuses.synced) return 'unknown';
  if (statusRequest.statusCollectors === undefined) return [returnedCondition(index, policy)];
  if (!collectors.synced) return 'unknown';
  return [returnedCondition(index, policy), collectorsCondition(sources, statusRequest.statusCollectors)];
}

function returnedCondition(index: StatusIndex, { name }: CompiledPolicy): Condition {
  const miscounted = [...(index.miscounted.get(name) ?? [])].sort(([a], [b]) => compare(a, b));
  if (miscounted.length === 0) {
    return { type: RETURNED, status: 'True', reason: 'Returning', message: 'Status is returned as it is reported.' };
  }
  const objects = miscounted.map(([key, reach]) => `${describe(refOfKey(key))} goes to ${count(reach, 'cluster')}`);
  const message =
    `Singleton status needs exactly one cluster, counted over all policies that ask for status, but ${someOf(objects)}. ` +
    'Select one cluster, or use wantMultiWECReportedState.';
  return { type: RETURNED, status: 'False', reason: 'SingletonCount', message };
}

function collectorsCondition({ collectors }: Sources, names: readonly string[]): Condition {
  const type = COLLECTORS_AVAILABLE;
  const missing = names.filter((name) => !collectors.items.has(name)).map(quote);
  if (missing.length > 0) {
    const message = `There is no StatusCollector ${someOf(missing)}; create it, or take it out of statusCollectors.`;
    return { type, status: 'False', reason: 'CollectorMissing', message };
  }
  for (const name of names) {
    const [error] = collectors.compiled.get(name)?.errors ?? [];
    if (error === undefined) continue;
    const message = `StatusCollector ${name} is invalid, and is left out: ${error}`;
    return { type, status: 'False', reason: 'CollectorInvalid', message };
  }
  return { type, status: 'True', reason: 'CollectorsFound', message: 'Every StatusCollector that it names is valid.' };
}
