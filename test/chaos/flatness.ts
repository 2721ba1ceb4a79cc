import { minBy } from '../../src/util/collections.js';

/** With fewer samples in a third, its quartiles would be single readings. */
const LEAST_PER_THIRD = 3;

export interface Sample {
  /** How far through the run it was taken, from 0 to 1. */
  progress: number;
  /** Samples are compared only with those of the same load. */
  load: number;
  value: number;
}

/**
 * Why a series is not flat, or undefined if it is. The first third is warm-up. The last third's lower quartile may
 * exceed the middle third's upper quartile by `allowance` at most: a leak lifts every reading, and a takeover only some.
 */
export function whyNotFlat(series: readonly Sample[], allowance: number): string | undefined {
  if (!series.every(({ value }) => Number.isFinite(value))) return 'has a reading that is no number';
  const between = (from: number, to: number, load: number) =>
    series
      .filter((sample) => sample.load === load && sample.progress >= from && sample.progress < to)
      .map(({ value }) => value)
      .sort((a, b) => a - b);
  const pairs = [...new Set(series.map(({ load }) => load))].map(
    (load) => [between(1 / 3, 2 / 3, load), between(2 / 3, Infinity, load)] as const,
  );
  // The load of which both thirds have seen most.
  const [middle, last] = minBy(pairs, ([a, b]) => -Math.min(a.length, b.length)) ?? [[], []];
  if (Math.min(middle.length, last.length) < LEAST_PER_THIRD) {
    return `has ${middle.length} and ${last.length} like samples in its last two thirds, and needs ${LEAST_PER_THIRD} in each`;
  }
  const [before, after] = [middle.at(-1 - (middle.length >> 2))!, last[last.length >> 2]!];
  return after - before > allowance ? `grew from ${before} to ${after}, by more than ${allowance}` : undefined;
}
