import type { PolicyNews } from '../controllers/policy/messages.js';
import type { TransportNews } from '../controllers/transport/messages.js';
import type { WorkStatus } from '../model/status/work-status.js';
import type { Post } from '../runtime/behaviour.js';

/** Where events go. A name that another replica owns has no inbox here. */
export interface Recipients {
  policy(name: string): Post<PolicyNews> | undefined;
  transport(name: string): Post<TransportNews> | undefined;
  /** A policy, Binding or work of this name came or went. */
  nameChanged(name: string): void;
  clusterChanged(name: string): void;
  /** The status of this CustomTransform, or of any other, may be out of date. */
  transformChanged(name?: string): void;
  /** A WorkStatus that Bindery wrote has changed. With no argument, they have all been listed. */
  reportChanged?(report?: WorkStatus): void;
  typesChanged(): void;
  apiChanged(): void;
  /** One of the caches that every replica has got its first list. */
  listed(): void;
  identityChanged(): void;
}

export interface AddonRecipients {
  /** What some policy needs may have changed, on any member. */
  needsChanged(): void;
  memberChanged(cluster: string): void;
  reportChanged(cluster: string): void;
}
