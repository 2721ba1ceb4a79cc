import type { Condition } from '../api/conditions.js';
import type { CompiledPolicy } from './policy/compiled-policy.js';
import type { Wait } from './wait.js';
import type { WakeKey } from './wake-keys.js';

/** A policy as its actor sees it when it writes the status. */
export interface PolicyView {
  readonly policy: CompiledPolicy;
  readonly storedConditions: readonly Condition[];
  /** Why its removals are held, if any are. */
  readonly held: string | undefined;
}

/** What a feature adds to a policy's status. It answers from the caches. */
export interface ConditionSource {
  /** `unknown` puts the status off for a moment, so that a restart does not make the conditions flicker. */
  conditions?(view: PolicyView): readonly Condition[] | 'unknown';
  /** Condition types that are dropped when `conditions` leaves them out, and are listed as errors while false. */
  readonly optionalTypes?: readonly string[];
  /** Mistakes in the policy itself. They make `Synced` false. */
  problems?(policy: CompiledPolicy): readonly string[];
  /** What keeps the policy from being `Ready` on one cluster, although no object is held back. */
  readonly waits?: (policy: CompiledPolicy, cluster: string) => readonly Wait[];
  /** The status of the policy with this name is looked at again whenever one of these changes. */
  wakeOn(name: string): readonly WakeKey[];
}
