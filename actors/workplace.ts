import type { Hub } from '../src/cache/caches.js';
import type { Workplace } from '../src/hub/workplace.js';
import type { Io, ShardLease } from '../src/runtime/behaviour.js';
import type { Router } from './router.js';

/** Gives a life of an actor its workplace. */
export type WorkplaceFor = (io: Io, restarts?: number) => Workplace;

export function workplaceFor(hub: Hub, router: Router, name: string, lease: ShardLease): WorkplaceFor {
  return (io, restarts = 0) => ({
    name,
    hub,
    guard: router.guard,
    io,
    // While it was down it heard nothing of what others wrote.
    lease: restarts > 0 ? hub.doubting(lease) : lease,
    onNextChange: (wake) => router.onNextChange(wake),
  });
}
