import type { Io, Tenure } from '../runtime/behaviour.js';
import type { RemovalGuard } from '../features/guards/removal-guard.js';
import type { Hub } from '../cache/caches.js';

/** What a writing actor is given to work with. */
export interface Workplace {
  /** The name of what it serves: a policy and its Binding, a member, a ManagedResource, and so on. */
  readonly name: string;
  readonly hub: Hub;
  readonly guard: RemovalGuard;
  readonly io: Io;
  readonly tenure: Tenure;
  readonly onNextChange: (wake: () => void) => void;
}
