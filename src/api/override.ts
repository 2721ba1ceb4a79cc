import type { Metadata, ResourceType } from './object.js';
import type { DownsyncClause, LabelSelector, Modulation } from './policy.js';
import { regularType } from './well-known.js';

export const OVERRIDES: ResourceType = regularType('bindery.dev', 'v1alpha1', 'Override');

/** Changes objects on their way to some clusters. It takes effect in the policies that name it. */
export interface Override {
  metadata: Metadata;
  spec?: { rules?: OverrideRule[] };
  status?: OverrideStatus;
}

export interface OverrideStatus {
  observedGeneration: number;
  errors?: string[];
  warnings?: string[];
  /** How many policies name it. */
  policies?: number;
  /** In the order of `spec.rules`. */
  rules?: RuleStatus[];
}

/** What a rule matches, of what those policies deliver. */
export interface RuleStatus {
  objects: number;
  clusters: number;
}

export interface OverrideRule {
  /** Absent for every cluster. */
  clusterSelectors?: LabelSelector[];
  /** Absent for every object. */
  objects?: Omit<DownsyncClause, keyof Modulation>[];
  images?: ImageChange[];
  merge?: Record<string, unknown>;
  jsonPatch?: PatchOperation[];
  /** Whether the values in this rule are templates. */
  expandTemplates?: boolean;
}

/** `from` and `name` choose images, and the other fields change them. */
export interface ImageChange {
  from?: string;
  name?: string;
  to?: string;
  newName?: string;
  tag?: string;
  digest?: string;
}

export interface PatchOperation {
  op?: string;
  path?: string;
  from?: string;
  value?: unknown;
  optional?: boolean;
}
