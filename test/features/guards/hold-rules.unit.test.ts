import { describe, expect, test } from 'vitest';
import { holdMessage, NO_HOLD, parseHoldRecord, type HoldRecord } from '../../../src/features/guards/hold-record.js';
import {
  decideHold,
  withKnownHolds,
  type DeliveryCount,
  type ReviewOptions,
} from '../../../src/features/guards/hold-rules.js';

const some = (prefix: string, length: number, cluster = 'east') =>
  Array.from({ length }, (_, index) => ({ key: `/configmaps/app/${prefix}-${index}`, cluster, holder: 'work' }));
const [LOST, LATER] = [some('lost', 60), some('later', 50)];

/** Each decision goes through the stored form, as it does between replicas. */
function decide(record: HoldRecord, count: Partial<DeliveryCount>, occasion: Partial<ReviewOptions> = {}) {
  const whole = { by: ['binding'], mailboxes: '', total: 110, unwanted: [], undecided: [], wantedAgain: [], ...count };
  const decision = decideHold(record, whole, { counting: false, released: [], ...occasion });
  return { ...decision, record: parseHoldRecord(JSON.stringify(decision.record)) };
}
const counted = (record: HoldRecord, count: Partial<DeliveryCount>) => decide(record, count, { counting: true }).record;
const tokenOf = ({ holds }: HoldRecord) => holds.at(-1)!.token;
const released = (record: HoldRecord, token: string, count: Partial<DeliveryCount>) =>
  decide(record, count, { released: [token] }).record;

const HELD = counted(NO_HOLD, { unwanted: LOST });

test.each([
  ['over 50 objects and over half are held', { unwanted: LOST }, {}, 'held'],
  ['50 objects are not', { unwanted: LATER, total: 50 }, {}, 'open'],
  ['half is not', { unwanted: LOST, total: 120 }, {}, 'open'],
  ['what was watched is not', { unwanted: LOST }, { counting: false }, 'open'],
  ['a few wait while the rest cannot be judged', { unwanted: some('a', 1), undecided: LOST }, {}, 'provisional'],
  ['what cannot be judged holds nothing by itself', { undecided: LOST }, {}, 'open'],
  ['one object that went with a CRD is held', { unwanted: some('a', 1) }, { cause: 'a.example.com' }, 'held'],
  ['a set whose token is given already is not', { unwanted: LOST }, { released: [tokenOf(HELD)] }, 'open'],
])('%s', (_promise, count, occasion, expected) => {
  const { record, provisional } = decide(NO_HOLD, count, { counting: true, ...occasion });
  expect(record.holds.length > 0 ? 'held' : provisional ? 'provisional' : 'open').toBe(expected);
});

describe('a token', () => {
  const unwanted = [...LOST, ...LATER];

  test.each([
    ['a relist found', counted(HELD, { unwanted })],
    ['was watched', HELD],
  ])('frees its own set, and not what %s later', (_how, record) => {
    const next = released(record, tokenOf(HELD), { unwanted });
    expect(unwanted.filter((delivery) => next.freed.has(delivery))).toEqual(LOST);
    expect(holdMessage(next.holds)).toContain('50 objects');
    expect(released(next, tokenOf(next), { unwanted: LATER }).holds).toEqual([]);
  });

  test.each([[['transport']], [[]]])('is not acted on by a process with %j, which cannot see later losses', (by) => {
    expect(released(HELD, tokenOf(HELD), { by }).holds).toHaveLength(1);
  });

  test('of a later hold frees the earlier one too, as its message said', () => {
    const both = counted(HELD, { unwanted });
    expect(holdMessage(both.holds)).toContain('110 objects');
    expect(released(both, tokenOf(both), { unwanted }).holds).toEqual([]);
  });

  test('does not free the same objects when they are lost a second time', () => {
    const gone = decide(released(HELD, tokenOf(HELD), { unwanted: LOST }), {}).record;
    const again = decide(gone, { unwanted: LOST }, { counting: true, released: [tokenOf(HELD)] }).record;
    expect(again.holds).toHaveLength(1);
  });

  test('outlasts a restart halfway through its removals', () => {
    const next = released(HELD, tokenOf(HELD), { unwanted: LOST });
    expect(counted(next, { unwanted: LOST.slice(5), total: 55 }).holds).toEqual([]);
  });
});

describe('100,000 deliveries', () => {
  const many = { unwanted: some('many', 100_000), total: 100_000 };
  const record = counted(NO_HOLD, many);

  test('fit in an annotation, stay as they are at a restart, and go with one token', () => {
    expect(JSON.stringify(record).length).toBeLessThan(100_000);
    expect(JSON.stringify(counted(record, many))).toBe(JSON.stringify(record));
    expect(released(record, tokenOf(record), many).holds).toEqual([]);
  });

  test('and one more, which the token did not name, are not all freed by it', () => {
    const extra = some('extra', 1);
    const next = released(record, tokenOf(record), { ...many, unwanted: [...extra, ...many.unwanted] });
    expect(next.holds).toHaveLength(1);
    expect(next.freed.has(extra[0]!)).toBe(false);
    expect(JSON.stringify(next).length).toBeLessThan(200_000);
  });
});

test('a hold that the stored record lacks is not freed by the token of an earlier one', () => {
  const unwanted = [...LOST, ...LATER];
  const merged = withKnownHolds(HELD, counted(HELD, { unwanted }).holds);
  expect(released(merged, tokenOf(HELD), { unwanted }).freed.has(LATER[0]!)).toBe(false);
});

test('holds stay few, although each replica puts back those that it knew', () => {
  let record = HELD;
  for (let more = 1; more <= 30; more += 1) {
    record = withKnownHolds(counted(record, { unwanted: [...LOST, ...LATER.slice(0, more)] }), record.holds);
  }
  expect(record.holds).toHaveLength(21);
  expect(holdMessage(record.holds)).toContain('90 objects');
});

test.each(['', '{', '[]', '{"holds":[3]}'])('the damaged record %j holds everything', (text) => {
  expect(holdMessage(parseHoldRecord(text).holds)).toContain('is damaged');
});
