import { expect, test } from 'vitest';
import { readyCondition, syncedCondition } from '../../../src/controllers/policy/diagnosis.js';

const SETTLED = { errors: [], settled: true, suspended: false, held: undefined, undelivered: [], waits: [] };
const synced = (state = {}) => syncedCondition({ ...SETTLED, ...state });

test.each([
  ['is true once everything is written', {}, 'True', 'ReconcileSuccess'],
  ['is false until then', { settled: false }, 'False', 'Reconciling'],
  ['is false while removals are held', { held: 'held' }, 'False', 'ReconcilePaused'],
  ['is false while the policy is suspended', { suspended: true }, 'False', 'ReconcilePaused'],
  ['is false while a deletion waits', { deleting: 'waits' }, 'False', 'Deleting'],
  [
    'tells of a hold before the deletion that it holds',
    { held: 'held', deleting: 'waits' },
    'False',
    'ReconcilePaused',
  ],
  ['tells of an error first', { errors: ['bad'], held: 'held', suspended: true }, 'False', 'ReconcileError'],
])('Synced %s', (_promise, state, status, reason) => {
  expect(synced(state)).toMatchObject({ status, reason });
});

const rollout = (states: string[], more = {}) => ({
  states: new Map(states.map((state, index) => [`c${index}`, state])),
  failures: [],
  waits: [],
  remark: '',
  ...more,
});
const waits = (failed: boolean) => ({ waits: [{ cluster: 'c0', message: 'waits', failed }] });

test.each([
  ['is true when every cluster has applied it', {}, rollout(['upToDate', 'upToDate']), 'True', 'Applied'],
  ['is false unless it is synced', { settled: false }, rollout(['upToDate']), 'False', 'NotSynced'],
  ['is false while one cluster is behind', {}, rollout(['upToDate', 'pending']), 'False', 'NotApplied'],
  ['is false with no cluster', {}, rollout([]), 'False', 'NoClusters'],
  ['is false while something waits', {}, rollout(['pending'], waits(false)), 'False', 'Waiting'],
  ['names an unreachable cluster before a wait', {}, rollout(['unreachable'], waits(false)), 'False', 'Unreachable'],
  ['names a failed wait before that', {}, rollout(['failing', 'unreachable'], waits(true)), 'False', 'WaitFailed'],
  ['names a refusal first', {}, rollout(['failing'], { failures: ['no'], ...waits(true) }), 'False', 'ApplyFailed'],
  ['is unknown if another controller delivers', {}, undefined, 'Unknown', 'TransportOff'],
  ['is false even then, unless it is synced', { errors: ['bad'] }, undefined, 'False', 'NotSynced'],
])('Ready %s', (_promise, state, given, status, reason) => {
  expect(readyCondition(synced(state), given as never)).toMatchObject({ status, reason });
});
