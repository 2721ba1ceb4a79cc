import type { Labels } from '../../api/object.js';
import type { RolloutState } from '../../api/policy-state.js';
import type { Health } from '../../model/health/verdict.js';
import type { Strategy } from '../../model/rollout/strategy.js';

export interface RolloutInput {
  readonly policy: string;
  readonly now: number;
  /** The stored decision's number, or 0. */
  readonly decision: number;
  readonly state: RolloutState | undefined;
  readonly strategy: Strategy;
  /** The newest revision of the hub's content, if there is one yet. */
  readonly latest: string | undefined;
  /** The hub may have an edit that is about to become a revision. */
  readonly isSettling?: boolean | undefined;
  /** What was delivered before the policy had a strategy. It is read only while there is no state. */
  readonly baseline?: string | undefined;
  readonly exists: (revision: string) => boolean;
  /** This policy's. */
  readonly approvals: readonly { readonly revision: string; readonly stage: string }[];
  /** Every destination. One that is left out has left the policy. */
  readonly clusters: readonly RolloutCluster[];
  /**
   * Since when the caller has been able to deliver without a break. No deadline ends sooner than its whole length
   * after that, so that an outage of Bindery's own does not fail a release.
   */
  readonly watchingSince?: number | undefined;
}

export interface RolloutCluster {
  readonly name: string;
  readonly labels: Labels;
  readonly reachable: boolean;
  /** Bindery itself reports its health, so the report stands still while Bindery does. */
  readonly isDirect?: boolean | undefined;
  /** The revision that is wholly in its works, at its target's decision. */
  readonly holds: string | undefined;
  /** Of `holds`. `since` is when the last of its objects became healthy. The reason `Checking` moves nothing. */
  readonly health: Health & { readonly since?: number | undefined };
}

/** Something that a decision did, for an Event and an audit line. */
export interface Step {
  readonly reason: StepReason;
  readonly type: 'Normal' | 'Warning';
  readonly message: string;
  readonly revision: string;
  readonly stage?: string;
  readonly cluster?: string;
}

export type StepReason =
  | 'RolloutStarted'
  | 'RolloutRetried'
  | 'RolloutUndone'
  | 'RequestRefused'
  | 'RolloutPaused'
  | 'RolloutResumed'
  | 'AwaitingApproval'
  | 'StageStarted'
  | 'ClustersUpdated'
  | 'ClusterFailed'
  | 'ClustersUnreachable'
  | 'ClustersSkipped'
  | 'StagePassed'
  | 'RolloutComplete'
  | 'RolloutHalted'
  | 'RollingBack'
  | 'RolledBack';

export interface RolloutDecision {
  /** The instance that was given, if nothing has changed. */
  readonly state: RolloutState;
  readonly decision: number;
  readonly steps: readonly Step[];
  /** When the clock alone will change the answer. */
  readonly wakeAt?: number;
}
