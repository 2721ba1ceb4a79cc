import { expect, test } from 'vitest';
import { REMOVING } from '../../src/api/marks.js';
import { decideDeletion, decideFinalizers } from '../../src/apply/decide-deletion.js';

const named = (kind: string, name: string, apiVersion = 'v1') => ({ apiVersion, kind, namespace: '', name });
const discard = (object, orphan = false) => ({ type: 'discard', object, orphan });
const liveWith = (metadata) => ({ metadata: { name: 'x', uid: 'u', resourceVersion: '2', ...metadata } });
const marked = (mark: string) => liveWith({ annotations: { [REMOVING]: mark } });

const configMap = named('ConfigMap', 'a');
const namespace = discard(named('Namespace', 'shop'));
const crd = discard(named('CustomResourceDefinition', 'things.example.com', 'apiextensions.k8s.io/v1'));
const pending = { object: configMap, pending: true };
const foreign = { object: named('Secret', 'theirs'), pending: false };
const DELETED_AT = '2030-01-01T00:00:00Z';

test.each([
  ['a confirmed removal whose mark still stands is carried out', {}, { action: 'delete' }],
  ['an object is marked first', { live: liveWith({}), confirmed: false, markBefore: undefined }, { action: 'mark' }],
  ['nothing is deleted without a confirmation', { confirmed: false }, { action: 'confirm', mark: 'm' }],
  ['a mark that was taken off voids the confirmation', { live: liveWith({}) }, { action: 'mark' }],
  ['so does one that was replaced', { live: marked('other') }, { action: 'confirm', mark: 'other' }],
  ['and one that was not seen before it', { markBefore: undefined }, { action: 'confirm', mark: 'm' }],
  ['what the rules spare is left', { reasonToLeave: 'not ours' }, { action: 'leave', why: 'not ours' }],
  ['so is an orphan', { action: discard(configMap, true) }, { action: 'leave', why: 'it is to be kept' }],
  ['leaving needs a confirmation too', { reasonToLeave: 'not ours', confirmed: false }, { action: 'confirm' }],
  ['but no mark', { reasonToLeave: 'not ours', live: liveWith({}) }, { action: 'leave', why: 'not ours' }],
  [
    'a deletion under way is awaited',
    { live: liveWith({ deletionTimestamp: DELETED_AT }) },
    { action: 'awaitDeletion' },
  ],
  ['a Namespace is looked into first', { action: namespace }, { action: 'listContents' }],
  ['so is a CRD', { action: crd }, { action: 'listContents' }],
  ['an empty one is deleted', { action: namespace, contents: [] }, { action: 'delete' }],
  ['but not unconfirmed', { action: namespace, contents: [], confirmed: false }, { action: 'confirm', mark: 'm' }],
  [
    'one waits for the objects that the applier still looks after',
    { action: namespace, contents: [foreign, pending] },
    { action: 'hold', why: 'it still holds ConfigMap a' },
  ],
  [
    "one with another's objects is left",
    { action: namespace, contents: [foreign] },
    { action: 'leave', why: 'it holds Secret theirs, which Bindery may not delete' },
  ],
])('%s', (_promise, given, expected) => {
  const facts = {
    action: discard(configMap),
    live: marked('m'),
    confirmed: true,
    markBefore: 'm',
    contents: 'unlisted',
  };
  expect(decideDeletion({ ...facts, ...given })).toEqual(expected);
});

test.each([
  ['finalizers are taken off when their time is up', {}, { action: 'removeFinalizers' }],
  ['not before', { timeoutMs: 1_500 }, { action: 'wait', delayMs: 500 }],
  ['a long wait is taken an hour at a time', { timeoutMs: 2 ** 40 }, { action: 'wait', delayMs: 3_600_000 }],
  ['with no timeout they stay', { timeoutMs: undefined }, { action: 'wait' }],
  ["so do an orphan's", { orphan: true }, { action: 'wait' }],
  ['an object with none is not written', { finalizers: [] }, { action: 'wait' }],
])('%s', (_promise, given, expected) => {
  const { timeoutMs, orphan, finalizers } = { timeoutMs: 1_000, orphan: false, finalizers: ['a/b'], ...given };
  const facts = { action: discard(configMap, orphan), live: liveWith({ deletionTimestamp: DELETED_AT, finalizers }) };
  expect(decideFinalizers(facts, timeoutMs, Date.parse(DELETED_AT) + 1_000)).toEqual(expected);
});
