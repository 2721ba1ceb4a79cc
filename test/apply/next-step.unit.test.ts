import { expect, test } from 'vitest';
import { nextStep } from '../../src/apply/next-step.js';
import { ApiError } from '../../src/kube/errors.js';
import { applied, liveWith, updated } from './objects.js';

const refusal = (status: number, message: string, causes?) =>
  new ApiError(message, { status, reason: 'Unknown', details: { causes } });
const repeatedKey = refusal(500, 'failed to create typed patch object: .env: duplicate entries for key [name="A"]');
const oldVersion = refusal(500, 'failed to prune fields: failed add back owned items');
const invalid = refusal(422, 'is invalid', [{ field: 'spec.selector' }]);
const denied = refusal(422, 'ValidatingAdmissionPolicy denied request', [{ message: 'not on Fridays' }]);

const both = { 'f:data': { 'f:a': {}, 'f:b': {} } };
const manifest = { apiVersion: 'v1', data: { a: '1' } };
const ours = liveWith({}, applied(both));
const shared = liveWith({}, applied(both), updated('helm', both));
const inOldVersion = liveWith({}, { ...applied(both), apiVersion: 'v1beta1' });
const headless = {
  ...liveWith({ spec: { clusterIP: 'None' } }, applied({ 'f:spec': { 'f:clusterIP': {} } })),
  kind: 'Service',
};
const lacking = { object: ours, lacksEmptyValue: true };

test.each([
  ['a new object is applied', {}, 'apply'],
  ['one that an apply cannot take is created plainly', { refusal: repeatedKey }, 'update'],
  ['but only once', { refusal: repeatedKey, tried: ['update'] }, 'report'],
  ['an invalid new object is reported', { refusal: invalid }, 'report'],
  ['a field that only Bindery owns goes with an apply', { live: ours }, 'apply'],
  ['one that another owns too is taken over first', { live: shared }, 'takeOwnership'],
  ['and then applied', { live: shared, tried: ['takeOwnership'] }, 'apply'],
  ['nothing is taken over while the hub still has it', { live: shared, manifest: { data: { a: 1, b: 2 } } }, 'apply'],
  ['nor without force', { live: shared, force: false }, 'apply'],
  ['a repeated key is written by an update', { live: ours, refusal: repeatedKey }, 'update'],
  ['which would overrule others, so not without force', { live: ours, refusal: repeatedKey, force: false }, 'report'],
  ['ownership in an old version is converted', { live: inOldVersion, refusal: oldVersion }, 'convertOwnership'],
  [
    'if that fails, an update follows',
    { live: inOldVersion, refusal: oldVersion, tried: ['convertOwnership'] },
    'update',
  ],
  [
    'also when the server names only the field',
    { live: inOldVersion, refusal: refusal(500, '.spec.mode: field not declared in schema') },
    'convertOwnership',
  ],
  ['an invalid merge is tried as an update', { live: ours, refusal: invalid }, 'update'],
  [
    'so is one that gives two ports one nodePort',
    { live: ours, refusal: refusal(500, 'duplicate nodePort: {TCP 30001}') },
    'update',
  ],
  ['then with what admission changed ceded', { live: ours, refusal: invalid, tried: ['update'] }, 'cede'],
  ['and only then made anew', { live: ours, refusal: invalid, tried: ['update', 'cede'] }, 'recreate'],
  ["a policy's denial is never got round", { live: ours, refusal: denied, tried: ['update', 'cede'] }, 'report'],
  ['nor is a missing right', { live: ours, refusal: refusal(403, 'forbidden') }, 'report'],
  [
    'any other failure of the server is reported',
    { live: ours, refusal: refusal(500, 'failed calling webhook') },
    'report',
  ],
  ['a Service that would silently stay headless is not sent', { live: headless }, 'refuse'],
  ["unless a ManagedResource's rules apply", { live: headless, hasOwnRules: true }, 'apply'],
  ['a stored object is done', { live: ours, written: { object: ours, lacksEmptyValue: false } }, 'done'],
  ['an empty value that the apply removed is put back', { live: ours, written: lacking }, 'restoreEmptyValues'],
  ['but only once', { live: ours, written: lacking, tried: ['restoreEmptyValues'] }, 'done'],
  ['and not without force', { live: ours, written: lacking, force: false }, 'done'],
  ['nor in a new object', { written: lacking }, 'done'],
])('%s', (_promise, given, action) => {
  const facts = { manifest, live: undefined, force: true, ...given, tried: new Set(given.tried) };
  expect(nextStep(facts).action).toBe(action);
});
