import type { Hub } from '../cache/caches.js';
import type { RemovalGuard } from '../features/guards/removal-guard.js';
import type { Io, ShardLease } from '../runtime/behaviour.js';

/** What a writing actor is given to work with. */
export interface Workplace {
  /** The name of what it serves: a policy and its Binding, a member, a ManagedResource, and so on. */
  readonly name: string;
  readonly hub: Hub;
  readonly guard: RemovalGuard;
  readonly io: Io;
  readonly lease: ShardLease;
  readonly onNextChange: (wake: () => void) => void;
}
