import { expect, test } from 'vitest';
import { recountOnLoss } from '../../../src/features/guards/triggers.js';
import type { Json } from '../../support/api.js';
import { Fleet } from '../fleet.js';

const A = { name: 'a', namespace: 'ns' };
const rediscover = ({ caches }: Fleet) => caches.setCatalog(caches.catalog);

function firstList(fleet: Fleet, cache: Json) {
  cache.synced = false;
  cache.items.clear();
  fleet.list(cache);
}

test.each<[string, 'count' | 'review', (fleet: Fleet) => unknown]>([
  ['the first list of policies', 'count', (f) => firstList(f, f.caches.policies)],
  ['the first list of Bindings', 'count', (f) => firstList(f, f.caches.bindings)],
  ['the first list of works', 'count', (f) => firstList(f, f.caches.works)],
  ['the first list of clusters', 'count', (f) => firstList(f, f.caches.clusters)],
  ['the first list of namespaces', 'count', (f) => firstList(f, f.caches.namespaces)],
  ['the first list of a delivered type', 'count', (f) => firstList(f, f.cacheOf('ConfigMap'))],
  ['the first list of another type', 'review', (f) => firstList(f, f.cacheOf('Postgres'))],
  ['a relist that lacks an object', 'count', (f) => f.list(f.cacheOf('ConfigMap'))],
  ['a relist with other labels', 'count', (f) => f.list(f.cacheOf('ConfigMap'), { ...A, labels: { a: 'b' } })],
  ['a relist that only adds', 'review', (f) => f.list(f.cacheOf('ConfigMap'), A, { ...A, name: 'b' })],
  ['a watched deletion of an object', 'review', (f) => f.put(f.cacheOf('ConfigMap'), A, {}, true)],
  ['a relist that lacks a cluster', 'count', (f) => f.list(f.caches.clusters)],
  ['a watched deletion of a cluster', 'review', (f) => f.put(f.caches.clusters, { name: 'c' }, {}, true)],
  ['a relist that lacks a policy', 'count', (f) => f.list(f.caches.policies)],
  ['a write that finds a policy gone', 'count', (f) => f.caches.policies.forget(f.caches.policies.items.get('p')!)],
  ['a watched deletion of a policy', 'review', (f) => f.put(f.caches.policies, { name: 'p' }, {}, true)],
  ['a relist with a Binding written by hand', 'count', (f) => f.list(f.caches.bindings, { name: 'b' })],
  ['a relist with an unknown work', 'count', (f) => f.list(f.caches.works, { name: 'w', namespace: 'c' })],
  ['a watched new work', 'review', (f) => f.work('q', 'ConfigMap', 'a')],
  ['discovery', 'review', rediscover],
])('%s prompts a %s', (_what, expected, change) => {
  const { fleet, calls } = watched();
  change(fleet);
  expect([calls.includes('count'), calls.includes('review')]).toEqual([expected === 'count', true]);
});

test('a CRD that went unwatched is counted again once discovery agrees, and only once', () => {
  const { fleet, calls } = watched();
  fleet.put(fleet.caches.crds, { name: 'postgreses.kubedb.com' });
  fleet.list(fleet.caches.crds);
  calls.length = 0;
  rediscover(fleet);
  rediscover(fleet);
  expect(calls.filter((call) => call === 'count')).toHaveLength(1);
});

test("the stored hold is taken from this hub's kube-system, and not from another's", () => {
  const { fleet, calls } = watched();
  for (const uid of ['other', fleet.identity]) {
    fleet.put(fleet.caches.namespaces, { name: 'kube-system', uid, annotations: { 'bindery.dev/held-removals': uid } });
  }
  expect(calls.filter((call) => typeof call === 'object')).toEqual([{ 'bindery.dev/held-removals': fleet.identity }]);
});

function watched() {
  const fleet = new Fleet();
  const calls: unknown[] = [];
  fleet.object('ConfigMap', 'a');
  fleet.policy('p');
  fleet.work('p', 'ConfigMap', 'a');
  const guard = {
    recount: () => calls.push('count'),
    reviewSoon: () => calls.push('review'),
    observe: (seen) => calls.push(seen),
  };
  recountOnLoss(guard, fleet.caches, fleet.identity);
  return { fleet, calls };
}
