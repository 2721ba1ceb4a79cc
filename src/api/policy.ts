import type { StoredCondition } from './conditions.js';
import type { Metadata, ObjectName, ResourcePath } from './object.js';

export interface LabelSelector {
  matchLabels?: Record<string, string>;
  matchExpressions?: { key?: string; operator?: string; values?: string[] }[];
}

/** How an object is delivered, as opposed to whether. False and empty values are left out. */
export interface Modulation {
  createOnly?: boolean;
  statusCollectors?: string[];
  wantSingletonReportedState?: boolean;
  wantMultiWECReportedState?: boolean;
}

export interface DownsyncClause extends Modulation {
  apiGroup?: string | null;
  resources?: string[];
  namespaces?: string[];
  namespaceSelectors?: LabelSelector[];
  objectSelectors?: LabelSelector[];
  objectNames?: string[];
}

/** Counts of a policy's clusters. */
export interface Rollup {
  upToDate: number;
  pending: number;
  failing: number;
  unreachable: number;
}

/** Counts of a policy's clusters, each by the worst of its objects there. */
export interface HealthRollup {
  healthy: number;
  progressing: number;
  failed: number;
  unknown: number;
}

export interface ReportedStatus {
  observedGeneration: number;
  errors?: string[];
  conditions?: StoredCondition[];
  objects?: number;
  clusters?: number;
  rollup?: Rollup;
  health?: HealthRollup;
}

export interface BindingPolicy {
  metadata: Metadata;
  spec?: {
    clusterSelectors?: LabelSelector[];
    downsync?: DownsyncClause[];
    wantSingletonReportedState?: boolean;
  };
  status?: ReportedStatus;
}

export interface BindingEntry extends Modulation, ResourcePath, ObjectName {
  resourceVersion: string;
}

export interface BindingSpec {
  workload?: { clusterScope?: BindingEntry[]; namespaceScope?: BindingEntry[] };
  destinations?: { clusterId: string }[];
}

export interface Binding {
  metadata: Metadata;
  spec?: BindingSpec;
  status?: ReportedStatus;
}
