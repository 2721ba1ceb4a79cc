import { APPLIED } from '../api/marks.js';
import type { KubeObject } from '../api/object.js';
import { digest } from '../runtime/text.js';
import type { Attempt } from './attempt.js';
import type { Desired } from './desired.js';
import type { Wish } from './goal.js';
import { fingerprintOf, ownsAll } from './ownership.js';

/** Whether an object that was applied from this wish needs no repair. */
export function isAsDesired({ goal, memory }: Attempt<Wish>, desired: Desired, live: KubeObject): boolean {
  if (desired.unwanted !== undefined) return false;
  return memory.baseline === baselineOf(goal, desired, live) || ownsAll(desired.body, live);
}

export function rememberWrite({ goal, memory }: Attempt<Wish>, desired: Desired, written: KubeObject): void {
  memory.baseline = baselineOf(goal, desired, written);
}

/** Differs whenever the verdict on the object could. A change of its status alone leaves it as it is. */
export function judgedState({ hash, options }: Wish, live: KubeObject): string {
  const { uid, generation, annotations, managedFields = [] } = live.metadata;
  const others = managedFields.filter(({ subresource }) => subresource !== 'status');
  return digest(
    JSON.stringify([hash, options, uid, generation, annotations?.[APPLIED], others, fingerprintOf(live)]),
    32,
  );
}

function baselineOf({ hash, options }: Wish, { count }: Desired, live: KubeObject): string {
  return digest(JSON.stringify([hash, options, count?.ceded, live.metadata.uid, fingerprintOf(live)]), 32);
}
