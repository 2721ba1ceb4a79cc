import type { KubeObject, ResourceType } from '../../api/object.js';
import type { ControllerRegistration } from '../../features/addons/api.js';
import type { Catalog } from '../../model/catalog.js';

export interface Findings {
  /** Wrong until somebody changes the object or Bindery's flags. */
  readonly errors: readonly string[];
  /** May be meant, or may become right by itself. */
  readonly warnings: readonly string[];
}

/** What the WDS serves, and what `--api-groups` allows. */
export interface Surroundings {
  readonly catalog: Catalog;
  readonly apiGroups: readonly string[] | undefined;
  /** Set if the addons controller is on. */
  readonly registrations?: readonly ControllerRegistration[];
}

/** What the webhooks know of one kind. */
export interface Kind {
  readonly type: ResourceType;
  /** False for an object that is not Bindery's to judge. It may not have passed its schema yet. */
  readonly concerns?: (object: KubeObject) => boolean;
  /** CEL that spares the API server the call for objects that `concerns` would turn down. */
  readonly matchCondition?: { readonly name: string; readonly expression: string };
  readonly validate: (object: KubeObject, old: KubeObject | undefined, surroundings: Surroundings) => Findings;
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
