import { expect, test } from 'vitest';
import { Holds } from '../../../src/controllers/transport/holds.js';

const CHECKING = { gate: 'restore', state: 'checking', wakeOn: [] };
const RECORDING = { ...CHECKING, record: { annotations: {}, done: 'Stored.', failed: 'Not stored.' } };

/** Holds one object back for a record whose write is refused, and then for `next`. */
function afterRefusedRecord(next) {
  let end;
  const deps = {
    io: { run: (_work, onResult) => (end = onResult), after: () => undefined, fail: () => undefined },
    caches: { cluster: (name) => ({ name }) },
    its: { mergePatch: () => new Promise(() => undefined) },
  };
  const holds = new Holds(deps as never, 'edge', { on: () => undefined } as never, () => undefined);
  const hold = (answer) => holds.update({ removals: new Map(), changes: new Map([['a', answer]]) });
  hold(RECORDING);
  end({ ok: false, error: new Error('Forbidden') });
  hold(next);
  return [holds.checking, holds.waits().map(({ message }) => message)];
}

test.each([
  ['a record that cannot be stored is shown as a failure', RECORDING, [false, ['Not stored. Forbidden']]],
  ['that failure does not hide a later hold that gives no reason', CHECKING, [true, []]],
  ['nothing is shown once the object may go', 'allowed', [false, []]],
])('%s', (_promise, next, expected) => {
  expect(afterRefusedRecord(next)).toEqual(expected);
});

const PAUSED = { gate: 'freeze', state: 'paused', wakeOn: [] };

test.each([
  ['a paused addition or edit keeps the policy from being ready', 'changes', 'Frozen.', ['Frozen.']],
  ['even if its gate gives no reason', 'changes', undefined, ['']],
  ['so does a paused removal', 'removals', 'Frozen.', ['Frozen.']],
  ['unless its feature reports it as a condition', 'removals', undefined, []],
])('%s', (_promise, held, message, expected) => {
  const holds = new Holds({ io: {} } as never, 'edge', { on: () => undefined } as never, () => undefined);
  const hold = { ...PAUSED, message };
  const answer = held === 'changes' ? hold : [{ action: 'keep', reason: 'heldByGate', hold, wakeOn: [] }];
  holds.update({ removals: new Map(), changes: new Map(), [held]: new Map([['a', answer]]) });
  expect(holds.waits().map((wait) => wait.message)).toEqual(expected);
});
