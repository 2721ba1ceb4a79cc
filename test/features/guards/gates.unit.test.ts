import { expect, test } from 'vitest';
import { APPROVED_REMOVALS, MAX_REMOVALS, SUSPEND } from '../../../src/api/marks.js';
import { HOLD_KEY, holdGate, limitGate, removalsHeld } from '../../../src/features/guards/gates.js';
import { DeliverySet } from '../../../src/model/delivery-set.js';
import { wakeKey } from '../../../src/model/wake-keys.js';
import type { Json } from '../../support/api.js';
import { Fleet, refOf } from '../fleet.js';

const delivery = { key: refOf('ConfigMap', 'a').key, cluster: 'c' };
const limited = { [MAX_REMOVALS]: '0' };
const approved = (cluster: string) => ({
  ...limited,
  [APPROVED_REMOVALS]: JSON.stringify(DeliverySet.of([{ ...delivery, cluster }])),
});
const byLimit = { gate: 'limit', state: 'paused', wakeOn: [wakeKey.policy('p')] };

test.each<[string, Json, Json, Json, string[]?]>([
  ['a policy with no limit removes at once', {}, 'unwanted', undefined],
  ['a limit holds a removal until the policy records it', limited, 'unwanted', byLimit],
  ['an approved removal goes', approved('c'), 'unwanted', undefined],
  ['an approval for another cluster does not count', approved('d'), 'unwanted', byLimit],
  ['a move to another work is no removal', limited, 'moved', undefined],
  ['a transport that runs apart does not count again', limited, 'unwanted', undefined, ['transport']],
])('%s', (_promise, annotations, cause, hold, controllers) => {
  const fleet = new Fleet({ controllers });
  const from = fleet.policy('p', { annotations });
  expect(limitGate(fleet.caches).holdRemoval?.(fleet.work('p', 'ConfigMap', 'a'), from, cause)).toEqual(hold);
});

const OPEN = { reasonToHold: () => undefined, decided: true };
const COUNTING = { reasonToHold: () => 'counting', decided: false };
const HELD = { reason: 'held', reasonToHold: () => 'held', decided: true };

test.each<[string, Json, Json]>([
  ['an open guard lets a deletion through', OPEN, undefined],
  ['a count holds it, and is no pause', COUNTING, { state: 'checking', message: 'counting', wakeOn: [HOLD_KEY] }],
  ['a hold pauses it', HELD, { state: 'paused', message: 'held', wakeOn: [HOLD_KEY] }],
  [
    'after a partial release it also waits on the mailbox, which may hold what a Namespace would take along',
    { ...HELD, permitsFreed: true },
    { state: 'paused', message: 'held', hasExceptions: true, wakeOn: [HOLD_KEY, wakeKey.mailbox('c')] },
  ],
])('%s', (_promise, guard, expected) => {
  const fleet = new Fleet();
  const gate = holdGate(guard, fleet as Json);
  const hold = expected && { gate: 'guard', ...expected };
  expect(gate.holdDeletion?.({ delivery })).toEqual(hold);
  expect(gate.holdRemoval?.(fleet.work('p', 'ConfigMap', 'a'), fleet.policy('p'), 'moved')).toEqual(
    hold && { ...hold, message: undefined },
  );
});

test.each<[string, Json, Json, RegExp?]>([
  ['a replacement goes ahead if none of its policies objects', OPEN, {}],
  ['a suspended policy holds it', OPEN, { [SUSPEND]: 'true' }, /Policy q is suspended/],
  ['a limit holds it', OPEN, limited, /bindery approve q/],
  ['an approval lets it go', OPEN, approved('c')],
  ['the hold on all removals is told first', HELD, limited, /^held$/],
])('%s', (_promise, guard, annotations, message) => {
  const fleet = new Fleet();
  fleet.policy('p');
  fleet.policy('q', { annotations });
  const hold = holdGate(guard, fleet as Json).holdDeletion?.({ delivery, replacedFor: () => ['p', 'gone', 'q'] });
  expect(hold?.message).toEqual(message && expect.stringMatching(message));
  expect(hold?.wakeOn).toEqual(message && expect.arrayContaining([HOLD_KEY, wakeKey.policy('q')]));
});

const stored = [{ type: 'RemovalsHeld' }];

test.each<[string, Json, Json, string?]>([
  ['a policy that was never held has no condition', OPEN, {}],
  ['a mass removal shows on every policy', { ...HELD, tripped: true }, {}, 'True MassRemoval held'],
  ["and comes before a policy's own limit", { ...HELD, tripped: true }, { held: 'limit' }, 'True MassRemoval held'],
  ['the flag shows on a policy that it holds up', HELD, { held: 'held', holdRemovals: true }, 'True Flag held'],
  ['and on no other', HELD, { holdRemovals: true }],
  [
    'a record that cannot be read holds removals',
    { ...HELD, decided: false },
    { held: 'held' },
    'True HoldUnreadable held',
  ],
  ['a limit is not put down to the flag', HELD, { held: 'limit', holdRemovals: true }, 'True MaxRemovals limit'],
  ['a hold that has ended is shown as released', OPEN, { stored }, 'False Released Removals go ahead.'],
  ['but not before the count after a start is done', COUNTING, { stored }],
])('%s', (_promise, guard, { held, holdRemovals, stored = [] }, expected) => {
  const fleet = new Fleet({ holdRemovals });
  const view = { ...fleet.policy('p'), held, storedConditions: stored };
  const conditions: Json = removalsHeld(guard, fleet.settings).conditions?.(view);
  expect(conditions.map(({ status, reason, message }) => `${status} ${reason} ${message}`)[0]).toBe(expected);
});
