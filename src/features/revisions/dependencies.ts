import type { Caches } from '../../cache/caches.js';
import type { Services } from '../../controllers/services.js';
import type { ShardContext } from '../../runtime/behaviour.js';
import type { RevisionCaches } from './caches.js';
import type { RevisionStore } from './store.js';

/** All that a policy's revision actor is given. */
export interface RevisionDependencies
  extends ShardContext, RevisionCaches, Pick<Services, 'wds' | 'its' | 'settings' | 'identity' | 'verifier'> {
  readonly caches: Caches;
  readonly store: RevisionStore;
  /** The policy's head, or what is wrong with its revisions, has changed. */
  onChange(problems: readonly string[]): void;
}
