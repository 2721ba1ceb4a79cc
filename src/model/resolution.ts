import type { Modulation } from '../api/policy.js';
import type { ObjectInfo } from './object-info.js';
import type { CompiledPolicy } from './policy/compiled-policy.js';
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
  /** The clusters that some of those problems are about. */
  readonly undelivered: readonly string[];
  /** The clusters where it keeps objects until another work has taken them over. */
  readonly handingOver: readonly string[];
  /** The clusters whose agents have yet to let go of the objects that are to stay. */
  readonly orphaning: readonly string[];
  /** How many works keep objects because a gate has paused removals. */
  readonly paused: number;
  /** What objects wait for, on their way to a cluster or from it. */
  readonly waits: readonly Wait[];
  /** No work of this Binding is left with an object to remove, and none is being written. */
  readonly empty: boolean;
}
