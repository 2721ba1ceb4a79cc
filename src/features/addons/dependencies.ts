import type { Services } from '../../controllers/services.js';
import type { ActorContext } from '../../runtime/behaviour.js';
import type { Addons, CoreCaches } from './addons.js';

/** What decisions about add-ons read. */
export interface AddonView extends Pick<Services, 'settings' | 'identity'> {
  readonly caches: CoreCaches;
  readonly addons: Addons;
}

/** What the two kinds of actor need. `name` is that of a member or of a ControllerRegistration. */
export interface AddonDependencies
  extends AddonView, ActorContext, Pick<Services, 'wds' | 'its' | 'telemetry' | 'verifier' | 'gates'> {}
