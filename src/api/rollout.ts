import type { Metadata, ResourceType } from './object.js';
import type { LabelSelector } from './policy.js';
import { regularType } from './well-known.js';

export const ROLLOUT_STRATEGIES: ResourceType = {
  ...regularType('bindery.dev', 'v1alpha1', 'RolloutStrategy'),
  resource: 'rolloutstrategies',
};
export const APPROVALS: ResourceType = regularType('bindery.dev', 'v1alpha1', 'Approval');

/** How an edit spreads over the clusters of the policies that name it. */
export interface RolloutStrategy {
  metadata: Metadata;
  spec?: RolloutStrategySpec;
}

/** A number of clusters, or a percentage such as `25%`. */
export type IntOrPercent = number | string;

export interface RolloutStrategySpec {
  settle?: string;
  stages?: StageSpec[];
  progressDeadline?: string;
  failureGrace?: string;
  maxFailures?: IntOrPercent;
  maxUnreachable?: IntOrPercent;
  onFailure?: string;
  history?: number;
}

export interface StageSpec {
  name?: string;
  clusterSelectors?: LabelSelector[];
  soak?: string;
  approval?: boolean;
  maxConcurrent?: IntOrPercent;
}

/** Lets one revision of one policy into one stage. */
export interface Approval {
  metadata: Metadata;
  spec?: ApprovalSpec;
}

export interface ApprovalSpec {
  policy: string;
  revision: string;
  stage: string;
}
