import { expect, test } from 'vitest';
import { decideRemoving } from '../../../src/features/rollouts/removing.js';
import type { Json } from '../../support/api.js';

const complete: Json = { phase: 'Complete', revision: 'r2', latest: 'r2', stable: 'r2' };
const rolledBack: Json = { phase: 'RolledBack', revision: 'r2', latest: 'r2', stable: 'r1' };
const holding = (holds: string, ...keys: string[]) => ({
  holds,
  surplus: keys.map((key) => ({ key, runsOnce: key === 'job' })),
});
const running: Json = { ...rolledBack, phase: 'Progressing' };
const deleted = (...objects: string[]) => ({ revision: 'r1', objects });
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
    deleted('a'),
    { ...deleted(), spared: [] },
  ],
  [
    'the rollback of an undo withdraws, although the hub has the stable revision',
    { ...rolledBack, revision: 'r0', latest: 'r1' },
    [holding('r1', 'a', 'job')],
    undefined,
    withdrawn('a'),
  ],
  [
    "nothing goes before the hub's content is known",
    { ...complete, latest: undefined },
    [holding('r2', 'a')],
    undefined,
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

/** Each step is a state and its clusters. */
const after = (stored: Json, ...steps: [Json, ...Json[]][]) =>
  steps.reduce((last, [state, ...clusters]) => decideRemoving(state, clusters, last), stored);

test('a rollback spares what was on the clusters before the release, since its removal had been held', () => {
  const begun = after(deleted('gone', 'held'), [running, holding('r1', 'held'), holding('r1', 'held')]);
  const canary = holding('r1', 'added', 'gone', 'held');
  const first = after(begun, [rolledBack, holding('r2'), holding('r1', 'held')], [rolledBack, canary]);
  expect(first).toMatchObject(withdrawn('added', 'gone'));
  expect(after(first, [running, canary], [rolledBack, canary])).toBe(first);
});

test.each<[string, Json, Json, string[]]>([
  ['it is refused at once', deleted('a'), rolledBack, ['a']],
  ['the state was lost meanwhile', undefined, { ...running, phase: 'Paused', rebuilt: true }, ['a']],
  ['they are more than a record holds', deleted('a'), running, Array.from({ length: 1_500 }, (_, index) => `${index}`)],
])('and also if %s', (_case, stored, state, keys) => {
  const cluster = holding('r1', ...keys);
  expect(after(stored, [state, cluster], [rolledBack, cluster]).withdrawn).toBeUndefined();
});

test('what a failed undo has brought back does not go as the deletion that the user once made', () => {
  const undo = { ...running, revision: 'r0', latest: 'r1' };
  const failed = { ...undo, phase: 'RollingBack' };
  const begun = after(deleted('claim', 'held'), [undo, holding('r1', 'held')]);
  // The transport acts on this record before the controller has seen the cluster return.
  const turned = after(begun, [failed, holding('r0')]);
  expect(turned.objects).toEqual(['held']);
  expect(after(turned, [failed, holding('r0')])).toBe(turned);
  expect(after(turned, [failed, holding('r1', 'claim', 'held')])).toMatchObject(withdrawn('claim'));
});
