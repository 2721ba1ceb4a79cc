// What Bindery has decided for one policy. It is stored before any work is written, and outside `status`, so that a
// backup keeps it. Revisions are referred to by name, and times are ISO 8601 with milliseconds.
import type { Metadata, ResourceType } from './object.js';
import { regularType } from './well-known.js';

export const POLICY_STATES: ResourceType = regularType('bindery.dev', 'v1alpha1', 'PolicyState');

/** It has its policy's name. */
export interface PolicyState {
  metadata: Metadata;
  spec?: PolicyStateSpec;
}

export interface PolicyStateSpec {
  policyUid: string;
  /** Rises whenever any cluster's target changes. */
  decision: number;
  rollout?: RolloutState;
  removing?: Removing;
}

/** The objects that may leave the clusters whose target is this revision, which lacks them. */
export interface Removing {
  revision: string;
  /** Their keys. */
  objects: string[];
  /** A rollback or an undo takes them away, so they go although the hub has them, and data stays in place. */
  withdrawn?: boolean;
  /** What had yet to leave when a later rollout began. That did not add these, so no rollback takes them away. */
  spared?: string[];
}

export type RolloutPhase = 'Progressing' | 'Paused' | 'Halted' | 'RollingBack' | 'RolledBack' | 'Complete';

export interface RolloutState {
  /** The newest revision of the hub's content. */
  latest?: string;
  /** The one that is rolled out: `latest`, unless an undo has pinned another. */
  revision?: string;
  /** The last one that completed. */
  stable?: string;
  pinned?: boolean;
  /** The digest of the content that failed last. It is not sent again until it is retried. */
  rejected?: string;
  /** The same for earlier failures, oldest first. */
  rejectedEarlier?: string[];
  phase: RolloutPhase;
  /** The first stage that has not passed. */
  stage?: string;
  passedStages: string[];
  reason: string;
  message: string;
  /** Why `revision` was halted or rolled back, as a sentence. */
  failure?: string;
  /** Since when unreachable clusters have held the rollout up. */
  blockedSince?: string;
  /** The state was lost and is made from the works. It ends when the user resumes. */
  rebuilt?: boolean;
  /** Set by the user. */
  paused?: boolean;
  /** Set by the user, and removed by the decision that answers it. */
  request?: RolloutRequest;
  /** A cluster with no record is left as it is. "constructor" is a legal name, so look with `Object.hasOwn`. */
  clusters: Record<string, ClusterProgress>;
  /** Oldest first. A revision has an entry for each attempt. */
  history: HistoryEntry[];
}

export interface RolloutRequest {
  action: 'undo' | 'retry';
  /** The revision to go back to, or the one whose failure the user saw. */
  revision?: string;
}

export type FailureCause = 'Unhealthy' | 'ProgressDeadlineExceeded' | 'HealthUnknown' | 'NotDelivered';

export interface ClusterProgress {
  /** The cluster's target: the revision that it is to hold. */
  revision: string;
  /** The decision that set the target. */
  decision: number;
  /** When its turn came in the present rollout. */
  startedAt?: string;
  /** When its soak began. */
  healthySince?: string;
  failedSince?: string;
  /** Set while time counts towards its deadline. */
  waitingSince?: string;
  /** The time that counted towards its deadline before that. */
  waitedMs?: number;
  /** It joined after its stage had begun, and keeps the stable revision until that stage has passed. */
  late?: boolean;
  outcome?: 'Passed' | 'Failed' | 'Skipped';
  cause?: FailureCause;
}

export interface HistoryEntry {
  revision: string;
  startedAt: string;
  endedAt?: string;
  outcome: 'Progressing' | 'Complete' | 'Superseded' | 'Halted' | 'RolledBack';
  message?: string;
}
