import { KIND_PROFILES } from '../../api/kind-profile.js';
import { keyOfChange } from '../../cache/cache.js';
import { GRANT_PROFILES } from '../../cache/profile-cache.js';
import type { KubeClient } from '../../kube/client.js';
import { hasStatus } from '../../kube/errors.js';
import type { Admission } from '../../model/admission.js';
import { compileProfile } from '../../model/profile/compile.js';
import { wakeKey } from '../../model/wake-keys.js';
import type { Changed } from '../../runtime/behaviour.js';
import type { FeatureFactory, Manager } from '../feature.js';
import { ProfileReporter } from './reporter.js';
import { reviewProfile } from './review.js';

const LOSS = 'No KindProfile can be used.';

const admission: Admission = {
  rules: [
    {
      type: KIND_PROFILES,
      validate: ({ metadata, spec }, { catalog }) => reviewProfile(compileProfile(metadata.name, spec), catalog),
    },
  ],
};

/** Fills `caches.profiles`, and tells each KindProfile what is wrong with it. */
export const feature: FeatureFactory = ({ settings, wds }) => {
  const users = ['binding', 'transport', 'status', 'member', 'addons'] as const;
  if (!users.some((name) => settings.controllers.includes(name))) return { admission };
  const obstacle = (): Promise<string | undefined> => reasonNotToInstall(wds);
  return { admission, crds: [{ client: wds, types: [KIND_PROFILES], optional: true, loss: LOSS, obstacle }], start };
};

/** Without the CRD it is certain that there are no profiles. With a CRD that it may not list, all health is Unknown. */
function reasonNotToInstall(wds: KubeClient): Promise<string | undefined> {
  const forbidden = `Bindery may not list KindProfiles. ${GRANT_PROFILES} If their CRD is missing, restart it then.`;
  return wds.currentRevision(KIND_PROFILES).then(
    () => undefined,
    (error: unknown) => (hasStatus(error, 403) ? forbidden : undefined),
  );
}

function start(manager: Manager): void {
  const { caches, services } = manager;
  const { profiles } = caches;
  const followIfServed = (): void => {
    profiles.expected ||= caches.hasCrd(KIND_PROFILES) || caches.catalog.find(KIND_PROFILES) !== undefined;
    if (profiles.expected) caches.follow(profiles, 'optional');
  };
  followIfServed();
  caches.crds.on('change', followIfServed);
  caches.on('profiles', () => manager.wake(wakeKey.profiles));

  const exists = (name: string): boolean => caches.desiredSource.writesBindings && profiles.items.has(name);
  const reporters = manager.addActors<Changed>({
    kind: 'kindprofile',
    names: () => [...profiles.items.keys()].filter(exists),
    exists,
    create: (context) => new ProfileReporter({ ...services, ...context }),
  });
  const reviewAll = (): void => {
    for (const name of profiles.items.keys()) reporters.sync(name, { type: 'changed' });
  };
  profiles.on('change', (change) => reporters.sync(keyOfChange(change), { type: 'changed' }));
  profiles.on('health', reviewAll);
  caches.on('catalog', reviewAll);
}
