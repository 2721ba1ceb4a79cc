import { KIND_PROFILES } from '../../api/kind-profile.js';
import type { CacheReader } from '../../cache/caches.js';
import type { StoredProfile } from '../../cache/profile-cache.js';
import type { Services } from '../../controllers/services.js';
import { SpecReporter, type Remarks } from '../../controllers/spec-reporter.js';
import type { ActorContext } from '../../runtime/behaviour.js';
import { reviewProfile } from './review.js';

type Dependencies = ActorContext &
  Pick<Services, 'wds' | 'telemetry'> & { readonly caches: CacheReader<'profiles' | 'catalog'> };

/** Keeps one KindProfile's status true, and records an Event for each new error. */
export class ProfileReporter extends SpecReporter<StoredProfile> {
  private notified: string | undefined;

  constructor(private readonly deps: Dependencies) {
    super(deps, deps.caches.profiles);
  }

  override reconcile(): void {
    const { caches, name, wds, telemetry } = this.deps;
    const stored = caches.profiles.items.get(name);
    const message = stored?.profile.errors[0];
    if (stored && message !== undefined && message !== this.notified && message !== stored.status?.errors?.[0]) {
      const object = { name, uid: stored.uid };
      telemetry.notify({ client: wds, of: KIND_PROFILES, object, type: 'Warning', reason: 'InvalidProfile', message });
    }
    this.notified = message;
    super.reconcile();
  }

  protected remarksOn({ profile }: StoredProfile): Remarks {
    return reviewProfile(profile, this.deps.caches.catalog);
  }
}
