import { expect, test } from 'vitest';
import { APPLIED } from '../../src/api/marks.js';
import { decideUpdate } from '../../src/apply/ensure.js';

const yielding = { reasonToYield: () => 'it is listed elsewhere' };

test.each([
  ["this hub's object is updated", { stamp: 'me old' }, { action: 'update', isOurs: true }],
  ['so is one that no hub has applied', {}, { action: 'update', isOurs: false }],
  ['a create-only one never is', { stamp: 'me old', strategy: 'createOnly' }, { action: 'accept' }],
  ["another hub's equal copy counts as applied", { stamp: 'other new' }, { action: 'accept' }],
  ['one that differs is not overwritten', { stamp: 'other old' }, { action: 'conflict' }],
  ['except with --adopt', { stamp: 'other old', overrules: true }, { action: 'update', isOurs: false }],
  ["a ManagedResource's rules may still yield it", { updating: yielding, overrules: true }, { action: 'conflict' }],
])('%s', (_promise, { stamp, overrules = false, ...given }, expected) => {
  const context = { action: { hash: 'new', strategy: 'update', ...given }, rules: { owner: 'me', overrules } };
  expect(decideUpdate(context, { metadata: { annotations: { [APPLIED]: stamp } } })).toMatchObject(expected);
});
