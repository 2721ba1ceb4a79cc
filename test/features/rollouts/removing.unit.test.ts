import { expect, test } from 'vitest';
import { decideRemoving } from '../../../src/features/rollouts/removing.js';
import type { Json } from '../../support/api.js';

const complete: Json = { phase: 'Complete', revision: 'r2', latest: 'r2', stable: 'r2' };
const rolledBack: Json = { phase: 'RolledBack', revision: 'r2', latest: 'r2', stable: 'r1' };
const holding = (holds: string, ...keys: string[]) => ({
  holds,
  surplus: keys.map((key) => ({ key, runsOnce: key === 'job' })),
});
const withdrawn = (...objects: string[]) => ({ revision: 'r1', objects, withdrawn: true });

test.each<[string, Json, Json[], Json, Json]>([
  [
    'nothing goes while a rollout runs',
    { ...complete, phase: 'Progressing' },
    [holding('r2', 'a')],
    undefined,
    undefined,
  ],
  ['nor once it has halted', { ...rolledBack, phase: 'Halted' }, [holding('r2', 'a')], undefined, undefined],
  [
    'what a completed revision lacks goes',
    complete,
    [holding('r2', 'a', 'job')],
    undefined,
    { revision: 'r2', objects: ['a', 'job'] },
  ],
  ['a cluster that is behind adds nothing', complete, [holding('r1', 'a')], undefined, undefined],
  [
    'a rollback withdraws what was added, but no Job',
    rolledBack,
    [holding('r1', 'a', 'job')],
    undefined,
    withdrawn('a'),
  ],
  ['so does an undo', { ...complete, revision: 'r1' }, [holding('r1', 'a')], undefined, withdrawn('a')],
  ['the record outlasts the removal', rolledBack, [holding('r1')], withdrawn('a'), withdrawn('a')],
  ['and the start of the next rollout', { ...rolledBack, phase: 'Progressing' }, [], withdrawn('a'), withdrawn('a')],
  ['but not its end', complete, [holding('r2')], withdrawn('a'), undefined],
  ["another cluster's objects are added", rolledBack, [holding('r1', 'b')], withdrawn('a'), withdrawn('b', 'a')],
  [
    "the user's own deletion does not turn into a withdrawal",
    rolledBack,
    [holding('r1')],
    { revision: 'r1', objects: ['a'] },
    undefined,
  ],
])('%s', (_promise, state, clusters, stored, expected) => {
  expect(decideRemoving(state, clusters, stored)).toEqual(expected);
});

test('more than a record holds go in rounds, with one write for each', () => {
  const keys = Array.from({ length: 1_500 }, (_, index) => `key-${String(index).padStart(4, '0')}`);
  const first = decideRemoving(complete, [holding('r2', ...keys)], undefined);
  expect(first?.objects).toEqual(keys.slice(0, 1_000));
  expect(decideRemoving(complete, [holding('r2', ...keys.slice(400))], first)).toBe(first);
  expect(decideRemoving(complete, [holding('r2', ...keys.slice(1_000))], first)?.objects).toEqual(
    expect.arrayContaining(keys.slice(1_000)),
  );
});
