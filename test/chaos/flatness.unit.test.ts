import { expect, test } from 'vitest';
import { whyNotFlat } from './flatness.js';

const series = (valueAt: (index: number) => number, length = 90) =>
  Array.from({ length }, (_, index) => ({ progress: index / length, load: 0, value: valueAt(index) }));
/** A replica that has inherited shards holds more for a while. */
const takeovers = (index: number) => (index % 5 < 2 ? 100 : 0);

test.each<[string, (index: number) => number]>([
  ['a constant', () => 50],
  ['a fall', (index) => 500 - index],
  ['growth while it warms up', (index) => Math.min(index, 30) * 100],
  ['a spike at the end', (index) => (index > 85 ? 1_000 : 50)],
  ['a level that is high more often towards the end', (index) => (index > 60 ? 100 : takeovers(index))],
  ['a step of the allowance exactly', (index) => (index < 60 ? 50 : 60)],
])('%s is flat', (_, valueAt) => {
  expect(whyNotFlat(series(valueAt), 10)).toBeUndefined();
});

test.each<[string, (index: number) => number, string]>([
  ['a steady leak', (index) => index, 'grew from 52 to 67, by more than 10'],
  ['a step past the allowance', (index) => (index < 60 ? 50 : 61), 'grew from 50 to 61'],
  ['a leak under takeovers', (index) => index * 10 + takeovers(index), 'grew'],
  ['a leak with one low reading at the end', (index) => (index === 89 ? 0 : index), 'grew'],
  ['a missing reading', (index) => (index === 70 ? NaN : 50), 'no number'],
])('%s is not flat', (_, valueAt, why) => {
  expect(whyNotFlat(series(valueAt), 10)).toContain(why);
});

test('a heavier load at the end is no leak, and hides none', () => {
  const loaded = (valueAt: (index: number) => number) =>
    series(valueAt).map((sample, index) => (index < 65 ? sample : { ...sample, load: 1, value: sample.value + 500 }));
  expect(
    whyNotFlat(
      loaded(() => 50),
      10,
    ),
  ).toBeUndefined();
  expect(
    whyNotFlat(
      loaded((index) => index * 10),
      10,
    ),
  ).toContain('grew from 520 to 610');
});

test.each([
  ['no samples', []],
  ['too few samples', series(() => 50, 8)],
  ['a run that ended early', series(() => 50).slice(0, 61)],
])('%s cannot pass for flat', (_, samples) => {
  expect(whyNotFlat(samples, 10)).toContain('needs 3 in each');
});
