import type { Metadata, ResourceType } from './object.js';
import { regularType } from './well-known.js';

export const REVISIONS: ResourceType = regularType('bindery.dev', 'v1alpha1', 'Revision');
export const REVISION_CHUNKS: ResourceType = regularType('bindery.dev', 'v1alpha1', 'RevisionChunk');

/** On both kinds: the `shortName` of the policy as a label, and its whole name as an annotation. */
export const POLICY_MARK = 'bindery.dev/policy';
/** On a chunk: the last revision that took it up again. To write it defeats a collector's conditional deletion. */
export const REUSED_BY = 'bindery.dev/reused-by';
/** On a work: which revision it is to hold, and by which decision. */
export const REVISION_MARK = 'bindery.dev/revision';

/** What one staged policy selected at one time. Only Bindery writes it, and it never changes. */
export interface Revision {
  metadata: Metadata;
  spec: {
    policy: string;
    /** Rises with each revision of the policy. */
    number: number;
    /** Equal for equal content. */
    digest: string;
    /** The identity of the hub that its objects' UIDs are from. */
    hub: string;
    objects: number;
    /** Each item names the chunks, joined by "+", that together hold some of the content. */
    chunks: string[];
  };
}

export interface RevisionChunk {
  metadata: Metadata;
  /** Brotli-compressed JSON in base64, or a piece of that. */
  spec: { data: string };
}
