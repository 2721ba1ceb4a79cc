import type { ObjectRef } from '../../../api/identity.js';
import type { Manifest } from '../../../model/work/manifest.js';
import type { Removal } from '../removal.js';
import type { FieldDiff } from './diff.js';

/** What would happen to one object on one cluster. */
export interface Change extends Removal {
  readonly action: 'add' | 'update' | 'remove';
  /** For an `add`: the cluster has the object already, from another tool or another hub. */
  readonly takeover?: true;
  /** For an `update` or a takeover. */
  readonly diff?: readonly FieldDiff[];
  /** For an object that no clause selects: those that would refer to it or, for a `remove`, those that do now. */
  readonly dependencyOf?: readonly string[];
  /** Why it would not arrive, and the fix. */
  readonly blocked?: string;
}

/** An object that stays on a cluster, while other policies come to deliver it. */
export interface Move extends Omit<Removal, 'kept' | 'takesData'> {
  readonly from: readonly string[];
  readonly to: readonly string[];
}

/** What a cluster would be sent. */
export interface Delivery {
  readonly manifest: Manifest;
  /** What it is sent now, if that is known. */
  readonly previous: Manifest | undefined;
  readonly createOnly: boolean;
  /** The `bindery.dev/ignore-fields` of each policy that sends it. */
  readonly ignoreFields: readonly string[];
}

/** A change, with what later steps need to say more about it. */
export interface Planned {
  change: Change;
  readonly ref: ObjectRef;
  /** Undefined for a removal. */
  readonly delivery?: Delivery;
}
