import type { Caches } from '../cache/caches.js';
import type { Services } from '../controllers/services.js';
import type { ShardContext } from '../runtime/behaviour.js';
import type { Hub } from './hub.js';

/** Transitional: each controller is being given its own dependencies in its place. */
export interface Workplace extends ShardContext, Services {
  readonly hub: Hub;
  readonly caches: Caches;
}
