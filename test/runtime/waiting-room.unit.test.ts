import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { WaitingRoom } from '../../src/hub/waiting-room.js';

beforeEach(() => void vi.useFakeTimers());
afterEach(() => void vi.useRealTimers());

/** Actors that come back each time they are woken. */
function roomWith(actors: number) {
  const room = new WaitingRoom();
  const woken = Array<number>(actors).fill(0);
  const enter = (index: number): void =>
    room.enter(() => {
      woken[index]! += 1;
      enter(index);
    });
  woken.forEach((_, index) => enter(index));
  return { room, wakings: () => [...new Set(woken)] };
}

test('a few actors are woken by every change', () => {
  const { room, wakings } = roomWith(3);
  for (let change = 0; change < 5; change++) room.changed();
  expect(wakings()).toEqual([5]);
});

test('a crowd is woken once for a burst of changes, and once more for the rest of it', () => {
  const { room, wakings } = roomWith(1000);
  for (let change = 0; change < 500; change++) room.changed();
  expect(wakings()).toEqual([1]);
  vi.runAllTimers();
  expect(wakings()).toEqual([2]);
});
