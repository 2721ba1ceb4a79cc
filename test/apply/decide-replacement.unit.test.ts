import { expect, test } from 'vitest';
import { APPLIED, CREATED_BY } from '../../src/api/marks.js';
import { decideRecreate, decideRerun, isReplaceable, mayRerun } from '../../src/apply/decide-replacement.js';
import { ApiError } from '../../src/kube/errors.js';

const refused = (status: number, message: string) => new ApiError(message, { status, reason: 'Unknown' });
const [invalid, overQuota] = [refused(422, 'no such field'), refused(403, 'exceeded quota')];
const outcomeOf = ({ action, error }) => error?.message ?? action;

test.each([
  ['an invalid update may lead to a deletion', invalid, true],
  ['a fault of the server never does', refused(500, 'duplicate nodePort'), false],
  ['nor does a missing right', refused(403, 'forbidden'), false],
])('%s', (_promise, refusal, expected) => {
  expect(isReplaceable(refusal)).toBe(expected);
});

test.each([
  ['an object that may be made anew is deleted', {}, 'delete'],
  ['but only once that is confirmed', { isConfirmed: false }, 'confirm'],
  ['one that may not is told the way out', { obstacle: 'Ask' }, 'immutable. It cannot be changed in place. Ask'],
  ['a manifest that is invalid in itself costs no object', { dryRunRefusal: invalid }, 'no such field'],
  ['and that is what is reported', { dryRunRefusal: invalid, obstacle: 'Ask' }, 'no such field'],
  [
    'nor does one that could not be created for now',
    { dryRunRefusal: overQuota },
    'immutable. It cannot be changed in place. It stays until a dry run accepts its replacement: exceeded quota',
  ],
  ['a ManagedResource is told only that', { dryRunRefusal: overQuota, hasOwnRules: true }, 'exceeded quota'],
])('%s', (_promise, given, expected) => {
  const facts = { isConfirmed: true, refusal: refused(422, 'immutable'), ...given };
  expect(outcomeOf(decideRecreate(facts, facts))).toBe(expected);
});

test.each([
  ['a Job that is to run again is deleted', {}, 'delete'],
  ['but only once that is confirmed', { isConfirmed: false }, 'confirm'],
  ['even if it fills the quota itself', { dryRunRefusal: overQuota }, 'delete'],
  ['it stays if the new one could not be created', { dryRunRefusal: invalid }, 'no such field'],
])('%s', (_promise, given, expected) => {
  expect(outcomeOf(decideRerun({ isConfirmed: true, ...given }))).toBe(expected);
});

const source = { uid: 'new', resourceVersion: '20', hub: 'hub' };

test.each([
  ['a Job that was created anew on the hub runs again', {}, true],
  ['the same Job does not', { source: { ...source, uid: 'old' } }, false],
  ['nor one that came back with a snapshot', { source: { ...source, resourceVersion: '5' } }, false],
  ['nor one from a hub that was rebuilt', { source: { ...source, hub: 'rebuilt' } }, false],
  ['nor one that the cluster has run', { hasRun: true }, false],
  ['nor one that is only ever created', { strategy: 'createOnly' }, false],
  ['no other kind is deleted for that', { object: { apiVersion: 'v1', kind: 'ConfigMap' } }, false],
  ['nor a Job that Bindery did not create', { creator: 'another' }, false],
  ['nor one that is to be kept', { options: { kept: true } }, false],
  ['unless its policy consents', { creator: 'another', options: { kept: true, recreate: true } }, true],
])('%s', (_promise, { creator = 'me', ...given }, expected) => {
  const job = { apiVersion: 'batch/v1', kind: 'Job' };
  const action = { object: job, manifest: () => job, strategy: 'update', source, ...given };
  const live = { ...job, metadata: { annotations: { [APPLIED]: 'me hash old 10 hub', [CREATED_BY]: creator } } };
  expect(mayRerun({ action, rules: { owner: 'me', overrules: false } }, live)).toBe(expected);
});
