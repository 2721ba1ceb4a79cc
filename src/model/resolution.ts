import type { ObjectRef } from '../api/identity.js';
import type { Modulation } from '../api/policy.js';
import type { ObjectInfo } from './object-info.js';
import type { CompiledPolicy } from './policy/compiled-policy.js';
import type { RevisionObject, StoredRevision } from './revision/content.js';
import type { Wait } from './wait.js';
import type { Manifest } from './work/manifest.js';

/** A selected object. */
export interface SelectedObject {
  readonly object: ObjectInfo;
  readonly modulation: Modulation;
  /** How fresh the caches were that led to it. Older than a takeover, it is confirmed before it is written. */
  readonly asOf: number;
  /** This version's body, if a watch brought it. */
  readonly body: Manifest | undefined;
  /**
   * In place of `body`, for a custom resource. A watch that is older than an edit of the CRD prunes the new fields, so
   * the object must be read. This stays the same instance while only the status changes, so that one read will do.
   */
  readonly watched?: { readonly manifest: Manifest } | undefined;
  /** Since this version, only what is not delivered (such as status) has changed. */
  readonly contentVersion: string;
  /** Set if no clause selects it, and it is delivered because other objects refer to it. */
  readonly followed?: Followed | undefined;
  /** Set by a transport actor, for an object that it takes from a revision and not from the hub. */
  readonly staged?: Staged | undefined;
}

/** One object of the revision that a cluster is to hold. */
export interface Staged {
  readonly revision: StoredRevision;
  readonly item: RevisionObject;
  readonly decision: number;
  /** The cluster has been given a later revision before. */
  readonly isRollback: boolean;
  /** The hub's object, if it has something that is outside the revision: a Secret's values, or a count of replicas. */
  readonly live: SelectedObject | undefined;
  /** `live` is a Secret to which only the revision's objects still refer. */
  readonly isRetained: boolean;
  /** It is a Secret whose values may no longer be sent. */
  readonly isRevoked: boolean;
}

/** Where a dependency goes. It stays the same instance for as long as it says the same. */
export interface Followed {
  readonly clusters: ReadonlySet<string>;
  /** One of its users is marked to stay on the members. */
  readonly kept: boolean;
}

/** Whether the object goes to this one of its policy's destinations, which only a dependency may not. */
export function goesTo(entry: SelectedObject | undefined, cluster: string): entry is SelectedObject {
  return entry !== undefined && (entry.followed?.clusters.has(cluster) ?? true);
}

/** Adds the dependencies of what a policy selects to its selection. */
export interface Follower {
  readonly busy: boolean;
  /** Starts again, for another version of the policy or for other destinations. */
  reset(policy: CompiledPolicy, destinations: Iterable<string>): void;
  noteSelected(ref: ObjectRef, isSelected: boolean): void;
  /** Returns the objects whose `followed` has changed. */
  step(yields: () => boolean): ObjectRef[];
  followed(ref: ObjectRef): Followed | undefined;
}

/** What changed since the last decision. */
export interface Decision {
  /** Rises with each decision, so that a writer can say how far it has got. */
  serial: number;
  policy: CompiledPolicy;
  /** If set, `entries` is everything, and replaces what was known. */
  whole: boolean;
  entries: Map<string, SelectedObject | undefined>;
  /** Each with how fresh the caches were that led to it. */
  destinations: ReadonlyMap<string, number>;
}

export interface TransportReport {
  /** The last decision that is wholly in the mailboxes. */
  readonly settledSerial: number;
  readonly problems: readonly string[];
  /** Where another policy's rendering of an object is delivered in place of this one's. */
  readonly conflicts: readonly string[];
  /** The clusters that some of the problems are about. */
  readonly undelivered: readonly string[];
  /** The clusters where it keeps objects until another work has taken them over. */
  readonly handingOver: readonly string[];
  /** The clusters whose agents have yet to let go of the objects that are to stay. */
  readonly orphaning: readonly string[];
  /** How many works keep objects because a gate has paused removals. */
  readonly paused: number;
  /** What objects wait for, on their way to a cluster or from it. */
  readonly waits: readonly Wait[];
  /** Why some objects rightly stay on their clusters for now, although nothing on the hub wants them. */
  readonly remarks: readonly Wait[];
  /** No work of this Binding is left with an object to remove, and none is being written. */
  readonly empty: boolean;
}
