import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { Attendance } from '../../../src/features/rollouts/attendance.js';
import { PLAIN_TIMERS } from '../../../src/runtime/debounce.js';

beforeEach(() => void vi.useFakeTimers({ now: 0 }));
afterEach(() => void vi.useRealTimers());

const run = (ms: number) => () => vi.advanceTimersByTime(ms);
/** The clock moves on, and no timer fires. */
const freeze = (ms: number) => () => vi.setSystemTime(Date.now() + ms);

test.each<[string, (() => unknown)[], number]>([
  ['a replica that runs has no break', [run(600_000)], 0],
  ['nor one that is busy for a moment', [freeze(2_000), run(10_000)], 0],
  ['a freeze is one', [run(10_000), freeze(600_000)], 610_000],
  ['even if it is over before the next decision', [freeze(60_000), run(10_000)], 61_000],
])('%s', (_promise, steps, since) => {
  const attendance = new Attendance(PLAIN_TIMERS);
  attendance.since(0);
  attendance.setTimed(true);
  for (const step of steps) step();
  expect(attendance.since(Date.now())).toBe(since);
});
