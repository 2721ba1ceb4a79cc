// What a rollout reads from the caches, and what it reports from them.
import { afterEach, expect, test, vi } from 'vitest';
import { rolloutConditions } from '../../../src/features/rollouts/condition.js';
import { Fleet as Observer } from '../../../src/features/rollouts/fleet.js';
import { gatherFacts } from '../../../src/features/rollouts/gather.js';
import type { Json } from '../../support/api.js';
import { Fleet } from '../fleet.js';

const [V1, V2] = ['web-1-aa', 'web-2-bb'];
const HELD = { revision: V2, decision: 2 };

afterEach(() => void vi.useRealTimers());

/** The policy `web` has completed V2, which is the target of its one cluster. */
function completed(fields: Json = {}, record: Json = {}) {
  const fleet = new Fleet();
  const { caches } = fleet;
  for (const cache of caches.rollouts.caches) cache.synced = true;
  const stages = [{ name: 'all', clusterSelectors: [{}] }];
  fleet.put(caches.rollouts.strategies, { name: 'careful' }, { spec: { stages } });
  const { policy } = fleet.policy('web', { annotations: { 'bindery.dev/rollout': 'careful' } });
  Object.assign(caches.policies.items.get('web')!, { status: { conditions: [{ type: 'RolloutInForce' }] } });
  const history = [V1, V2].map((revision) => ({ revision, outcome: 'Complete' }));
  const clusters = { c: { ...HELD, ...record } };
  const rollout = { phase: 'Complete', latest: V2, revision: V2, stable: V2, history, clusters, ...fields };
  fleet.put(caches.rollouts.states, { name: 'web' }, { spec: { policyUid: 'uid-web', rollout } });
  const revisions: Json = {
    holds: () => HELD,
    exists: () => true,
    head: () => ({ latest: V2, isCurrent: true }),
    recordedAt: () => Date.parse('2030-01-02T00:00:00Z'),
  };
  caches.revisions = revisions;
  return { fleet, caches, policy, rollout, revisions };
}

test.each<[string, Json, boolean, string]>([
  ['was skipped, and has not applied its works', { outcome: 'Skipped' }, false, 'CatchingUp'],
  ['has joined, and has not applied them', {}, false, 'CatchingUp'],
  ['was allowed to fail, and has refused them', { outcome: 'Failed' }, false, 'CatchingUp'],
  ['has caught up', {}, true, 'Complete'],
  ['has passed, and is only being scaled', { outcome: 'Passed' }, false, 'Complete'],
])('RolledOut, with a cluster that %s', (_case, record, isApplied, reason) => {
  const { fleet, caches, policy } = completed({}, record);
  fleet.work('web', 'ConfigMap', 'x');
  if (isApplied) Object.assign(caches.works.inMailbox('web', 'c')[0]!, { applied: 'all' });
  const subject: Json = { policy, clusters: new Map([['c', {}]]) };
  const outcome = rolloutConditions(caches, () => undefined).outcome!(subject, () => false);
  expect(outcome).toMatchObject({ condition: { reason, status: reason === 'Complete' ? 'True' : 'False' } });
});

test('an Approval is not for a later revision that has the same name, as after "none"', () => {
  const { fleet, caches, policy } = completed();
  for (const [stage, creationTimestamp] of [
    ['old', '2030-01-01T00:00:00Z'],
    ['new', '2030-01-02T00:00:00Z'],
  ] as const)
    fleet.put(
      caches.rollouts.approvals,
      { name: stage, creationTimestamp },
      { spec: { policy: 'web', revision: V2, stage } },
    );
  expect(gatherFacts({ caches, name: 'web' } as Json, policy)!.approvals.map(({ stage }) => stage)).toEqual(['new']);
});

test('an undo is not answered while the revision that it would pin is being read', () => {
  const { caches, policy, revisions } = completed({ request: { action: 'undo' } });
  const gather = () => gatherFacts({ caches, name: 'web' } as Json, policy);
  expect(gather()).toBeDefined();
  revisions.exists = (revision: string) => revision !== V1 || 'unknown';
  expect(gather()).toBeUndefined();
});

test.each<[string, boolean[], number | undefined]>([
  ['a late cache that catches up tells of no lapse, so a takeover restarts no soak', [false, true], undefined],
  ['a lapse that was seen from its start dates the health anew', [true, false, false, true, true], 3_000],
])('%s', (_promise, seen, since) => {
  const { caches, rollout, revisions } = completed();
  const observer = new Observer(caches, 'web');
  const observed = seen.map((isHeld, index) => {
    vi.setSystemTime(index * 1_000);
    revisions.holds = () => (isHeld ? HELD : undefined);
    observer.invalidate('c');
    return observer.list(['c'], rollout)![0]!;
  });
  expect(observed.at(-1)!.health).toMatchObject({ state: 'Healthy', since });
});
