import type { Services } from '../../controllers/services.js';
import type { ActorContext } from '../../runtime/behaviour.js';
import type { ResourceCaches } from './resource-caches.js';
import type { Workers } from './workers.js';

/** `name` is the ManagedResource's `namespace/name`. */
export interface ResourceDependencies
  extends ActorContext, Pick<Services, 'gates' | 'settings' | 'telemetry' | 'verifier'> {
  readonly caches: ResourceCaches;
  readonly workers: Workers;
}
