import { expect, test } from 'vitest';
import { Agenda } from '../../src/apply/agenda.js';
import type { Goal } from '../../src/apply/goal.js';
import type { Io } from '../../src/runtime/behaviour.js';

test('removals that hang keep the others from their confirmation only for a while', () => {
  const timers: (() => void)[] = [];
  const agenda = new Agenda<number>({ after: (_ms, heard) => void timers.push(heard) } as Io, () => false);
  const removal = { type: 'remove', object: { apiVersion: 'v1', kind: 'ConfigMap', name: 'any' } } as unknown as Goal;
  for (let item = 0; item < 20; item++) agenda.add(item, removal);
  expect(agenda.gathersRemovals()).toBe(false);
  expect([...agenda.take()]).toHaveLength(8);
  expect([agenda.gathersRemovals(), agenda.gathersRemovals()]).toEqual([true, true]);
  for (const timer of timers.splice(0)) timer();
  expect(agenda.gathersRemovals()).toBe(false);
});
