import type { KubeObject } from '../api/object.js';
import { show } from '../model/object-id.js';
import { failed, type Step } from './action.js';
import type { Attempt } from './attempt.js';
import { otherManagers } from './ownership.js';

const FREE_REPAIRS = 5;
const CALM_MS = 10_000;
const MAX_BACKOFF_MS = 300_000;

function repairBackoffMs(repairs: number): number {
  return repairs < FREE_REPAIRS ? 0 : Math.min(1_000 * 2 ** (repairs - FREE_REPAIRS), MAX_BACKOFF_MS);
}

/** An object that keeps changing back is repaired ever more rarely, and the fight is reported. */
export function repairBackoff({ memory: { repairs } }: Attempt, live?: KubeObject): Step | undefined {
  const sinceMs = performance.now() - repairs.lastAt;
  if (sinceMs > repairBackoffMs(repairs.count) + CALM_MS) repairs.count = 0;
  const delayMs = repairBackoffMs(repairs.count) - sinceMs;
  if (delayMs <= 0) return undefined;
  const managers = live ? otherManagers(live, []).filter(({ subresource }) => subresource !== 'status') : [];
  const rivals = [...new Set(managers.map(({ manager }) => manager))];
  const who = rivals.length > 0 ? rivals.sort().join(' or ') : 'something on the cluster';
  const advice = 'Stop that, or leave the field out on the hub';
  const message = `${who} keeps ${live ? 'changing' : 'deleting'} it, so it is repaired ever more rarely. ${advice}`;
  return { ...failed('Contested', message, live), requeueAfterMs: delayMs };
}

export function noteRepair({ action, memory, note }: Attempt, why: string): void {
  memory.repairs = { count: memory.repairs.count + 1, lastAt: performance.now() };
  note(`Repairing ${show(action.object)}: ${why}`);
}
