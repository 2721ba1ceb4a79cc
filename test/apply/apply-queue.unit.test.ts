import { expect, test } from 'vitest';
import type { Action } from '../../src/apply/action.js';
import { ApplyQueue } from '../../src/apply/apply-queue.js';
import type { Io } from '../../src/runtime/behaviour.js';

test('removals that hang keep the others from their confirmation only for a while', () => {
  const timers: (() => void)[] = [];
  const agenda = new ApplyQueue<number>({ after: (_ms, heard) => void timers.push(heard) } as Io, () => false);
  const object = { apiVersion: 'v1', kind: 'ConfigMap', namespace: 'default', name: 'any' };
  const removal: Action = { type: 'discard', object, orphan: false };
  for (let item = 0; item < 20; item++) agenda.add(item, removal);
  expect(agenda.gathersRemovals()).toBe(false);
  expect([...agenda.take()]).toHaveLength(8);
  expect([agenda.gathersRemovals(), agenda.gathersRemovals()]).toEqual([true, true]);
  for (const timer of timers.splice(0)) timer();
  expect(agenda.gathersRemovals()).toBe(false);
});

test('applies that take every place gather no removals', () => {
  const agenda = new ApplyQueue<number>({ after: () => undefined } as unknown as Io, () => false);
  const object = { apiVersion: 'v1', kind: 'ConfigMap', namespace: 'default', name: 'any' };
  const wish: Action = { type: 'apply', object, hash: '', manifest: () => ({}), strategy: 'update', force: false };
  agenda.add(-1, { type: 'discard', object, orphan: false });
  for (let item = 0; item < 8; item++) agenda.add(item, wish);
  expect([[...agenda.take()], agenda.gathersRemovals()]).toEqual([[0, 1, 2, 3, 4, 5, 6, 7], false]);
});
