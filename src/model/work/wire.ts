// A ManifestWork as OCM's API stores it, as far as Bindery reads or writes it. decode.ts and encode.ts convert it.
import type { StoredCondition } from '../../api/conditions.js';
import { refTo } from '../../api/identity.js';
import type { Metadata } from '../../api/object.js';

export interface ManifestWork {
  metadata: Metadata;
  spec?: WorkSpec;
  status?: AgentStatus;
}

export interface WorkSpec {
  workload?: { manifests?: Record<string, unknown>[] };
  manifestConfigs?: ManifestConfig[];
  deleteOption?: DeleteOption;
  executor?: unknown;
}

export interface ResourceIdentifier {
  group?: string;
  resource: string;
  namespace?: string;
  name: string;
}

export interface ManifestConfig {
  resourceIdentifier: ResourceIdentifier;
  updateStrategy?: UpdateStrategy;
  feedbackRules?: unknown[];
  conditionRules?: unknown[];
}

export interface UpdateStrategy {
  type?: string;
  serverSideApply?: { force?: boolean; ignoreFields?: unknown[] };
}

export interface DeleteOption {
  propagationPolicy?: string;
  selectivelyOrphans?: { orphaningRules?: ResourceIdentifier[] };
  ttlSecondsAfterFinished?: number;
}

/** Written by OCM's agent or, for a direct member, by the member's actor. */
export interface AgentStatus {
  conditions?: StoredCondition[];
  resourceStatus?: { manifests?: ManifestStatus[] };
}

export interface ManifestStatus {
  resourceMeta: Partial<ResourceIdentifier> & { ordinal: number; version?: string; kind?: string };
  conditions: StoredCondition[];
  statusFeedback?: { values?: FeedbackValue[] };
}

export interface FeedbackValue {
  name: string;
  fieldValue?: { type: string; string?: string };
}

/** The `key` of the ObjectRef that the identifier spells out. */
export function keyOfIdentifier(identifier: Partial<ResourceIdentifier>): string {
  const { group = '', resource = '', namespace, name = '' } = identifier;
  return refTo({ group, resource }, namespace, name).key;
}
