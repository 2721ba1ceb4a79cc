import { expect, test } from 'vitest';
import type { Json } from '../support/api.js';
import { historyOf } from './history.js';
import { additionsAfterEdit, additionsAfterWrite, judge, judgeDeselected, wayOutIn } from './model.js';
import { comparable } from './oracle.js';

const A = { name: 'A', value: 'a\u0085b' };
const B = { name: 'B', value: '$(A)' };
const THEIRS = { name: 'THEIRS', value: '1' };

const deployment = (container: Json = {}, spec: Json = {}, metadata: Json = {}) => ({
  kind: 'Deployment',
  metadata: { name: 'h1', uid: 'first', annotations: {}, ...metadata },
  spec: {
    replicas: 2,
    selector: { matchLabels: { app: 'a' } },
    template: { spec: { containers: [{ name: 'app', env: [A, B], ...container }] } },
    ...spec,
  },
});
const hub = deployment();
const fields = (object: Json) => comparable(object, hub);
const after = (written: Json, isUndone = false) =>
  additionsAfterWrite(new Map(), fields(hub), fields(written), isUndone);
const verdict = (live: Json, more: Json = {}) =>
  judge(
    {
      manifest: hub,
      fields: fields(hub),
      additions: new Map(),
      ceded: new Map(),
      uid: 'first',
      identity: 'same',
      ...more,
    },
    live,
  ).join('\n');

const added = deployment({ env: [A, THEIRS, B] });
const repeated = deployment({ env: [A, B, { name: 'A', value: 'x' }] });
const narrowed = deployment({}, { selector: { matchLabels: { app: 'a', track: 'x' } } });
const remade = deployment({}, {}, { uid: 'second' });
const nineReplicas = { ceded: new Map([['spec.replicas', ['9']]]) };

test.each([
  ['an equal copy', hub, {}],
  [
    "status and Bindery's marks",
    { ...deployment({}, {}, { labels: { 'bindery.dev/managed': 'true' } }), status: {} },
    {},
  ],
  ["another manager's addition", added, { additions: after(added) }],
  ['a ceded value', deployment({}, { replicas: 9 }), nineReplicas],
  ['a copy that had to be made anew', remade, { identity: 'new', additions: after(added) }],
])('the comparison accepts %s', (_what, live, more) => {
  expect(verdict(live, more)).toBe('');
});

test.each([
  ['a missing object', undefined, {}, 'not on the member'],
  ['changed text', deployment({ env: [{ ...A, value: 'a b' }, B] }), {}, 'expected "a\\u0085b", found "a b"'],
  ['a number that became text', deployment({}, { replicas: '2' }), {}, 'expected 2, found "2"'],
  ['a missing item', deployment({ env: [A] }), {}, 'env[B].name: expected "B", found nothing'],
  ['a surplus item', added, {}, 'env[THEIRS].name: expected nothing'],
  ['a surplus empty map', deployment({ securityContext: {} }), {}, 'securityContext: expected nothing, found {}'],
  ['another order', deployment({ env: [B, A] }), {}, 'expected the order A,B, found B,A'],
  ["a repeat of the hub's key, whoever added it", repeated, { additions: after(repeated) }, 'env[A#2]'],
  ["one more key in the hub's selector", narrowed, { additions: after(narrowed) }, 'spec.selector: expected'],
  ['an addition that was taken away', hub, { additions: after(added) }, 'env[THEIRS].name: expected "THEIRS"'],
  ["kubectl's addition under strict drift", added, { additions: after(added, true) }, 'env[THEIRS]'],
  ['what the hub had and dropped', added, { additions: additionsAfterEdit(after(added), fields(added)) }, 'THEIRS'],
  ['a ceded value that was overwritten', hub, nineReplicas, 'spec.replicas: expected 9, found 2'],
  ['a needless replacement', remade, {}, 'for no reason'],
  ['a replacement that did not happen', hub, { identity: 'new' }, 'not made anew'],
])('the comparison rejects %s', (_what, live, more, complaint) => {
  expect(verdict(live, more)).toContain(complaint);
});

test.each([
  ['a created object that stays', true, hub, 'still on the member'],
  ['an adopted object that goes', false, undefined, 'has been deleted'],
  ['an adopted object with a new UID', false, remade, 'has been deleted'],
  ['an adopted object that loses a field', false, deployment({ env: [A] }), 'env[B]'],
  [
    'a mark that stays',
    false,
    deployment({}, {}, { annotations: { 'bindery.dev/applied': '' } }),
    'bindery.dev/applied',
  ],
])('deselecting rejects %s', (_what, isCreated, live, complaint) => {
  expect(judgeDeselected(hub, isCreated, hub, live).join('\n')).toContain(complaint);
});

test.each([
  ['False', 'lane-0/h1: annotate it with bindery.dev/recreate', 'recreate'],
  ['False', 'lane-0/h1: delete it on the cluster', 'delete'],
  ['False', 'lane-0/h1: 422 Invalid', undefined],
  ['False', 'lane-0/h12: delete it on the cluster', undefined],
  ['True', 'lane-0/h1: delete it on the cluster', undefined],
])('Ready=%s with "%s" names the way out %s', (status, message, wayOut) => {
  expect(wayOutIn({ status: { conditions: [{ type: 'Ready', status, message }] } }, 'h1')).toBe(wayOut);
});

test('a seed and a number decide a history', () => {
  expect(historyOf(1, 7, 30000)).toEqual(historyOf(1, 7, 30000));
  expect(historyOf(2, 7, 30000).steps).not.toEqual(historyOf(1, 7, 30000).steps);
});
