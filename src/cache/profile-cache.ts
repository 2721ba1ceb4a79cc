import { typeKey, type GroupResource } from '../api/identity.js';
import { KIND_PROFILES, type KindProfile } from '../api/kind-profile.js';
import type { KubeObject } from '../api/object.js';
import type { KubeClient } from '../kube/client.js';
import { isSecret } from '../model/object-info.js';
import { compileProfile } from '../model/profile/compile.js';
import type { Profile, ProfileLookup, Unanswered } from '../model/profile/profile.js';
import { Cache, keyOfChange } from './cache.js';
import type { ObjectCache } from './object-cache.js';
import { StatusSchemas } from './status-schemas.js';
import { ALL } from './transform-cache.js';

export const GRANT_PROFILES = 'Grant "get", "list" and "watch" on kindprofiles.bindery.dev.';

/** A KindProfile. */
export interface StoredProfile {
  readonly key: string;
  readonly uid: string;
  readonly resourceVersion: string;
  readonly generation: number | undefined;
  readonly profile: Profile;
  readonly status: KindProfile['status'];
}

const CHECKING: Unanswered = { reason: 'Checking', message: 'the KindProfiles are being listed' };

/** The hub's KindProfiles. Once they are listed, the last that were seen stand while their watch fails. */
export class ProfileCache extends Cache<StoredProfile> implements ProfileLookup {
  /** Set once the hub is known to serve KindProfiles and they are being listed. Until then there are none. */
  expected = false;
  readonly schemas: StatusSchemas;

  /** `onChange` hears the key of a type for which the answers may have changed, or `ALL`. */
  constructor(client: KubeClient, crds: ObjectCache, onChange: (type: string) => void) {
    super({ client, type: KIND_PROFILES, slim: parseProfile });
    this.schemas = new StatusSchemas(client, onChange);
    crds.on('change', ({ before, after }) => this.schemas.refresh((after ?? before)?.name ?? ''));
    this.on('change', (change) => {
      const { before, after } = change;
      const isSameSpec = before?.uid === after?.uid && before?.generation === after?.generation;
      // After a restore of the hub, one generation may stand for another spec.
      if (this.synced && (!isSameSpec || change.listed)) onChange(keyOfChange(change));
    });
    let lastStatus: number | undefined;
    this.on('health', (firstList) => {
      if (firstList || (!this.synced && this.failure?.status !== lastStatus)) onChange(ALL);
      lastStatus = this.failure?.status;
    });
  }

  profileFor(type: GroupResource): Profile | Unanswered | undefined {
    if (isSecret(type)) return undefined;
    if (!this.synced) return this.whyUnlisted();
    const profile = this.items.get(typeKey(type))?.profile;
    if (profile === undefined || profile.errors.length === 0) return profile;
    const message = `KindProfile ${profile.name} is not valid: ${profile.errors[0]?.replace(/\.$/, '')}`;
    return { reason: 'ProfileInvalid', message };
  }

  declaresStatus(type: GroupResource): boolean | Unanswered | undefined {
    return this.schemas.declaresStatus(type);
  }

  private whyUnlisted(): Unanswered | undefined {
    const { expected, failure } = this;
    if (!expected || failure?.status === 404) return undefined;
    if (failure === undefined) return CHECKING;
    const cause = failure.status === 403 ? GRANT_PROFILES : failure.error.message;
    return { reason: 'ProfileUnreadable', message: `KindProfiles cannot be listed. ${cause.replace(/\.$/, '')}` };
  }
}

function parseProfile({ metadata, spec, status }: KubeObject): StoredProfile {
  const { name, uid, resourceVersion, generation } = metadata;
  const profile = compileProfile(name, spec);
  return { key: name, uid, resourceVersion, generation, profile, status: status as KindProfile['status'] };
}
