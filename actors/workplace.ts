import type { Router } from './router.js';
import type { Hub } from '../src/cache/caches.js';
import type { Workplace } from '../src/hub/workplace.js';
import type { Io, Tenure } from '../src/runtime/behaviour.js';

/** Gives a life of an actor its workplace. */
export type WorkplaceFor = (io: Io, restarts?: number) => Workplace;

export function workplaceFor(hub: Hub, router: Router, name: string, tenure: Tenure): WorkplaceFor {
  return (io, restarts = 0) => ({
    name,
    hub,
    guard: router.guard,
    io,
    // While it was down it heard nothing of what others wrote.
    tenure: restarts > 0 ? hub.doubting(tenure) : tenure,
    onNextChange: (wake) => router.onNextChange(wake),
  });
}
