import type { StoredRevision } from '../revision/content.js';

/** What has been cut of a policy's content. */
export interface RevisionHead {
  /** Its newest revision. */
  readonly latest?: string | undefined;
  /** The hub's content still equals `latest`. */
  readonly isCurrent: boolean;
  /** What was delivered before the policy had a strategy. */
  readonly baseline?: string | undefined;
  /** Why no revision can be cut. */
  readonly problem?: string | undefined;
}

/** What a rollout asks about content. `wakeKey.rollout` is announced whenever an answer changes. */
export interface RevisionSource {
  head(policy: string): RevisionHead | 'unknown';
  /** Starts to read it, if that has not been done. A `problem` says why it cannot be delivered. */
  content(revision: string): StoredRevision | { readonly problem: string } | 'unknown';
  exists(revision: string): boolean | 'unknown';
  /** When its Revision was created, to the second. */
  recordedAt(revision: string): number | undefined;
  has(revision: string, objectKey: string): boolean | 'unknown';
  /** The revision that is wholly in the policy's works for the cluster, and the decision that sent it there. */
  holds(
    policy: string,
    cluster: string,
  ): { readonly revision: string; readonly decision: number } | 'unknown' | undefined;
}
