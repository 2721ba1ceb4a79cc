import { expect, test } from 'vitest';
import { DeliverySet } from '../../src/model/delivery-set.js';
import { guardsOf, optionProblems } from '../../src/model/policy/options.js';
import { approving, decideLimit, isRemovalPermitted, recordText, WINDOW_MS } from '../../src/model/removal-record.js';

const NOW = 1_800_000_000_000;
const on = (cluster: string, ...keys: string[]) => keys.map((key) => ({ key, cluster }));
const policyWith = (record?: string) => ({
  name: 'web',
  uid: 'u',
  resourceVersion: '1',
  annotations: record === undefined ? undefined : { 'bindery.dev/removals': record },
});
const limitOf = (text: string) => guardsOf({ annotations: { 'bindery.dev/max-removals': text } }).limit!;

/** Each step is a time, and what is unwanted then. Whatever is let go has gone by the next. */
function history(limit: string, total: number, steps: [number, string[]][]) {
  let policy = policyWith();
  return steps.map(([after, keys]) => {
    const unwanted = on('east', ...keys);
    policy = policyWith(recordText(decideLimit(policy, limitOf(limit), { total, unwanted }, NOW + after).record));
    const gone = unwanted.filter((delivery) => isRemovalPermitted(policy, delivery));
    total -= gone.length;
    return gone.map(({ key }) => key).join('');
  });
}

const LATER = 2 * WINDOW_MS;

test.each<[string, string, [number, string[]][], string[]]>([
  ['a change at the limit goes', '2', [[0, ['a', 'b']]], ['ab']],
  ['a change past it is held whole', '2', [[0, ['a', 'b', 'c']]], ['']],
  ['a limit of 0 holds everything', '0', [[0, ['a']]], ['']],
  ['a misspelt limit holds everything', '5 objects', [[0, ['a']]], ['']],
  ['a percentage rounds down', '29%', [[0, ['a', 'b', 'c']]], ['']],
  [
    'a trickle stops at the limit',
    '2',
    [
      [0, ['a']],
      [1, ['b']],
      [60_000, ['c']],
    ],
    ['a', 'b', ''],
  ],
  [
    'a percentage is of what there was before the trickle',
    '20%',
    [
      [0, ['a']],
      [1, ['b']],
      [2, ['c']],
    ],
    ['a', 'b', ''],
  ],
  [
    'the count starts again after the window',
    '1',
    [
      [0, ['a']],
      [LATER, ['b']],
    ],
    ['a', 'b'],
  ],
  [
    'a hold outlasts the window',
    '1',
    [
      [0, ['a']],
      [1, ['b']],
      [LATER, ['b']],
    ],
    ['a', '', ''],
  ],
  [
    'a hold ends when the rest is within the limit',
    '1',
    [
      [0, ['a', 'b']],
      [1, ['b']],
    ],
    ['', 'b'],
  ],
  [
    'leave to go serves no later removal',
    '1',
    [
      [0, ['a']],
      [1, []],
      [2, ['a']],
    ],
    ['a', '', ''],
  ],
])('%s', (_promise, limit, steps, gone) => {
  expect(history(limit, 10, steps)).toEqual(gone);
});

test('additions do not dilute a percentage, whether they come with the change or during its hold', () => {
  let policy = policyWith();
  const held = (total: number, ...keys: string[]) => {
    const { record } = decideLimit(policy, limitOf('50%'), { total, unwanted: on('east', ...keys) }, NOW);
    policy = policyWith(recordText(record));
    return record.held;
  };
  expect([held(4), held(8, ...'abcd'), held(100, ...'abcd'), held(100), held(100, ...'abcd')]).toEqual([
    false,
    true,
    true,
    false,
    false,
  ]);
});

test('what an approval did not show stays held, even within the limit', () => {
  const policy = {
    ...policyWith(),
    annotations: approving(policyWith(), DeliverySet.of(on('east', ...'abc'))) as Record<string, string>,
  };
  const { record, waiting } = decideLimit(policy, limitOf('2'), { total: 10, unwanted: on('east', ...'abcd') }, NOW);
  expect([record.held, record.granted.empty, waiting]).toEqual([true, true, on('east', 'd')]);
});

test("a guard's misspelt name is reported, and Bindery's other annotations are not", () => {
  const keys = ['max-removal', 'suspended', 'removals', 'approved-removals', 'keep-data', 'extensions'];
  const annotations = Object.fromEntries(keys.map((key) => [`bindery.dev/${key}`, 'true']));
  expect(optionProblems({ annotations }).map((problem) => problem.split('mean ')[1])).toEqual([
    'bindery.dev/max-removals?',
    'bindery.dev/suspend?',
  ]);
});

test('a stored set holds exactly its pairs, and no more than fits an annotation', () => {
  const set = new DeliverySet(
    JSON.parse(JSON.stringify(DeliverySet.of([...on('east', 'a', 'b'), ...on('west', 'b')]))),
  );
  expect([...on('east', 'a', 'b', 'c'), ...on('west', 'a', 'b')].map((each) => Number(set.has(each)))).toEqual([
    1, 1, 0, 0, 1,
  ]);
  const many = on('east', ...Array.from({ length: 20_000 }, (_, index) => `object-${index}`));
  expect(JSON.stringify(DeliverySet.of(many)).length).toBeLessThan(100_000);
});

test.each(['', '{', '[]', 'null', '{"granted":[{"clusters":7}],"spent":[["x"]]}'])(
  'a damaged record %j lets nothing go',
  (text) => {
    expect(isRemovalPermitted(policyWith(text), { key: 'a', cluster: 'east' })).toBe(false);
  },
);

test.each([
  ['max-removals', '-1', { limit: { amount: 0, percent: false } }],
  ['max-removals', '101%', { limit: { amount: 0, percent: false } }],
  ['suspend', 'True', { suspended: true }],
  ['on-delete', 'keep', { orphans: true }],
])('%s: %j is reported, and taken at its strictest', (key, value, guards) => {
  const metadata = { annotations: { [`bindery.dev/${key}`]: value } };
  expect(guardsOf(metadata)).toMatchObject(guards);
  expect(optionProblems(metadata)).toEqual([expect.stringContaining(`bindery.dev/${key} is "${value}": write`)]);
});
