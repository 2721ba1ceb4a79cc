import type { Condition } from '../api/conditions.js';
import type { ReportedStatus, Rollup } from '../api/policy.js';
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

/** How far a policy's delivery has got, as the same write of its status says. */
export interface DeliveryView {
  readonly policy: CompiledPolicy;
  /** Its destinations, in order of name. */
  readonly clusters: ReadonlyMap<string, keyof Rollup>;
  readonly isSynced: boolean;
}

/** What has come of a policy's delivery. Unlike a feature's other conditions, it is never listed as an error. */
export interface Outcome {
  readonly condition: Condition;
  /** Each is written only if the installed CRD has a place for it. */
  readonly fields?: Pick<ReportedStatus, 'health'>;
  /** The Event for a change from the stored condition, if that deserves one. */
  eventFor(stored: Condition | undefined): { type: 'Normal' | 'Warning'; reason: string; message: string } | undefined;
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
  /** `unknown` is as for `conditions`, but only while the answer may still come: `isLate` says that it has not. */
  outcome?(view: DeliveryView, isLate: () => boolean): Outcome | 'unknown' | undefined;
  /** When one of these changes, an outcome that has a new reason is written without the usual delay. */
  urgentOn?(name: string): readonly WakeKey[];
  /** The status of the policy with this name is looked at again whenever one of these changes. */
  wakeOn(name: string): readonly WakeKey[];
}
