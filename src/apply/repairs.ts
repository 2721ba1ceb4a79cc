import type { KubeObject } from '../api/object.js';
import { show } from '../model/object-id.js';
import { failed, type DesiredObject, type Step } from './action.js';
import type { Attempt } from './attempt.js';
import { otherManagers } from './ownership.js';

const FREE_REPAIRS = 5;
const CALM_MS = 10_000;
const LONGEST_TRUCE_MS = 300_000;

function truceMs(repairs: number): number {
  return repairs < FREE_REPAIRS ? 0 : Math.min(1_000 * 2 ** (repairs - FREE_REPAIRS), LONGEST_TRUCE_MS);
}

/** An object that keeps changing back is repaired ever more rarely, and the fight is reported. */
export function truce({ memory: { repairs } }: Attempt<DesiredObject>, live: KubeObject | undefined): Step | undefined {
  const sinceMs = performance.now() - repairs.lastAt;
  if (sinceMs > truceMs(repairs.count) + CALM_MS) repairs.count = 0;
  const delayMs = truceMs(repairs.count) - sinceMs;
  if (delayMs <= 0) return undefined;
  const rivals = [
    ...new Set(
      live &&
        otherManagers(live, []).flatMap(({ manager, subresource }) => (subresource === 'status' ? [] : [manager])),
    ),
  ];
  const who = rivals.length > 0 ? rivals.sort().join(' or ') : 'something on the cluster';
  const advice = 'Stop that, or leave the field out on the hub';
  const message = `${who} keeps ${live ? 'changing' : 'deleting'} it, so it is repaired ever more rarely. ${advice}`;
  return { state: 'wait', delayMs, result: failed('Contested', message, live) };
}

export function noteRepair({ action, memory, note }: Attempt<DesiredObject>, why: string): void {
  memory.repairs = { count: memory.repairs.count + 1, lastAt: performance.now() };
  note(`Repairing ${show(action.object)}: ${why}`);
}
