import { TRANSIENT_MS } from '../../cache/cache.js';
import { isDirect } from '../../model/cluster-record.js';
import type { FeatureFactory, Manager } from '../feature.js';
import { unjudged } from './condition.js';
import { MemberHealth } from './member-health.js';
import { PolicyHealth } from './policy-health.js';

/** Judges what direct members hold, and gives each policy the condition `Healthy`. */
export const feature: FeatureFactory = () => ({ start });

function start(manager: Manager): void {
  const { caches, conditionSources } = manager;
  manager.memberReporters.push((member) => new MemberHealth(member, caches.profiles));
  if (!caches.delivers) {
    const outcome = unjudged('TransportOff', 'Another controller delivers this Binding.');
    conditionSources.push({ outcome: () => outcome, wakeOn: () => [] });
    return;
  }
  const policies = new PolicyHealth(caches, (key) => manager.wake(key));
  conditionSources.push(policies);
  caches.works.on('change', (change) => policies.workChanged(change));
  caches.workStatuses.on('change', (change) => policies.statusChanged(change));
  let listState = '';
  caches.workStatuses.on('health', () => {
    // A watch that keeps failing says so at each attempt.
    const { synced, failure } = caches.workStatuses;
    const state = `${synced} ${failure?.status} ${(failure?.lastedMs ?? 0) >= TRANSIENT_MS}`;
    if (state !== listState) policies.invalidate();
    listState = state;
  });
  caches.on('profiles', () => policies.invalidate());
  caches.on('catalog', () => policies.forget());
  caches.partition.on('shards', () => policies.forget());
  caches.on('cluster', (_name, { before, after }) => {
    if (before && after && isDirect(before) !== isDirect(after)) policies.invalidate();
  });
}
