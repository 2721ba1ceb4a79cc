import type { Metadata, ResourceType } from './object.js';
import type { LabelSelector } from './policy.js';
import { regularType } from './well-known.js';

export const KIND_PROFILES: ResourceType = regularType('bindery.dev', 'v1alpha1', 'KindProfile');

/** `healthy`, `failed` and `message` are CEL over `obj`, the object on the member. */
export interface HealthRuleSpec {
  objectSelector?: LabelSelector;
  healthy: string;
  failed?: string;
  message?: string;
  /** True by default. */
  requireObservedGeneration?: boolean;
}

export interface KindProfileSpec {
  /** The first whose `objectSelector` matches decides. */
  health?: HealthRuleSpec[];
  replicas?: { path: string; sum?: string[] };
  /** `resource` is spelt as kubectl does, and `names` is CEL that gives a list of names. */
  dependencies?: { resource: string; names: string; optional?: boolean }[];
  /** Objects of the type hold no data that their deletion would lose. */
  stateless?: boolean;
}

/** Tells Bindery how to read one type. It is named after the type, as `resource.group`. */
export interface KindProfile {
  metadata: Metadata;
  spec?: KindProfileSpec;
  status?: { observedGeneration: number; errors?: string[]; warnings?: string[] };
}
