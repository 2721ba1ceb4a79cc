import type { KubeObject, Metadata, ResourceType } from '../api/object.js';
import type { Catalog } from './catalog.js';

export interface Validation {
  /** These refuse the object: it stays wrong until somebody changes it, or Bindery's flags. */
  readonly errors: readonly string[];
  /** These may be meant, or may become right by themselves. */
  readonly warnings?: readonly string[];
}

/** What the WDS serves, and what `--api-groups` allows. */
export interface AdmissionContext {
  readonly catalog: Catalog;
  readonly apiGroups: readonly string[] | undefined;
}

/** How the webhooks validate one kind, and which defaults they fill in. */
export interface AdmissionRule {
  readonly type: ResourceType;
  /** False for an object that Bindery leaves alone. The object may not have passed its schema yet. */
  readonly concerns?: (object: KubeObject) => boolean;
  /** CEL that spares the API server the call for objects that `concerns` would turn down. */
  readonly matchCondition?: { readonly name: string; readonly expression: string };
  readonly validate: (object: KubeObject, context: AdmissionContext, old?: KubeObject) => Validation;
  /**
   * For absent fields directly under `spec`. Nothing inside a list can have one: a list is replaced whole, so
   * `kubectl apply` would find a difference every time.
   */
  readonly defaults?: Readonly<Record<string, string | number | boolean>>;
  /** For a kind whose schema sets defaults inside a list already. */
  readonly withDefaults?: (object: KubeObject) => KubeObject;
  /** What is wrong with a new spec is refused even while the object is being deleted. */
  readonly strictInDeletion?: true;
}

/** What a feature adds to the webhooks. */
export interface Admission {
  readonly rules?: readonly AdmissionRule[];
  /** Checks the feature's own annotations on a BindingPolicy. */
  readonly checkPolicy?: (policy: Metadata) => Validation;
}
