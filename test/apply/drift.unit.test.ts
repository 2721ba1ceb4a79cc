import { expect, test } from 'vitest';
import { droppedField, lacksEmptyValue } from '../../src/apply/drift.js';
import { applied, items, liveWith, named } from './objects.js';

const apiVersion = 'example.com/v1';
const action = { source: { uid: 'u' }, object: { apiVersion } };
const owned = applied({ 'f:spec': { 'f:keyed': items('ab', 'size'), 'f:atomic': {} } });

test.each([
  ['an object that has every field lacks nothing', { a: 1, b: [] }, { a: 2, b: [] }, undefined, false],
  ['a pruned field is named', { a: { b: 1 } }, { a: {} }, 'spec.a.b', false],
  [
    "so is one in a list's item",
    { keyed: named('a', { size: 1 }) },
    { keyed: named('a') },
    'spec.keyed[*].size',
    false,
  ],
  ['admission may take out a whole item', { keyed: named('ab') }, { keyed: named('a') }, undefined, false],
  ['a server may omit a zero', { a: 1, b: 0, c: '' }, { a: 1 }, undefined, false],
  ['an atomic list is not looked into', { atomic: [{ a: 1, b: [] }] }, { atomic: [{}] }, undefined, false],
  ['an empty list that has gone is missed, but not as dropped', { a: 1, b: [] }, { a: 1 }, undefined, true],
  ['so is a null that has become a value', { a: null }, { a: 1 }, undefined, true],
  ['an empty map may be filled by others', { a: {} }, { a: { b: 1 } }, undefined, false],
])('%s', (_promise, wanted, present, dropped, lacksEmpty) => {
  const [body, live] = [{ apiVersion, spec: wanted }, liveWith({ apiVersion, spec: present }, owned)];
  expect([droppedField(action, body, live), lacksEmptyValue(action, body, live)]).toEqual([dropped, lacksEmpty]);
});
