import { byName, Cache } from '../../../cache/cache.js';
import { INSTALLATIONS, type ControllerInstallation } from '../../../features/addons/api.js';
import { conditionOf, usersIn } from '../../../features/addons/installation.js';
import type { Wait } from '../../../model/wait.js';
import type { QueryFeature } from '../feature.js';
import { listInto } from '../observer.js';

/** Tells from the ControllerInstallations which add-ons an object waits for. */
export const feature: QueryFeature = {
  async explain({ caches, wds }) {
    const installations = new Cache({ client: wds, type: INSTALLATIONS, slim: byName<ControllerInstallation> });
    if (caches.catalog.find(INSTALLATIONS)) await listInto(installations).catch(() => undefined);
    return {
      waits: (cluster, policies) =>
        [...installations.items.values()]
          .filter(({ spec }) => spec.seedRef.name === cluster)
          .filter((installation) => policies.some((name) => Object.hasOwn(usersIn(installation), name)))
          .flatMap((installation) => waitFor(installation) ?? []),
    };
  },
};

function waitFor(installation: ControllerInstallation): Wait | undefined {
  const { registrationRef, seedRef } = installation.spec;
  const [valid, healthy] = [conditionOf(installation, 'Valid'), conditionOf(installation, 'Healthy')];
  const comesSecond = conditionOf(installation, 'Installed')?.reason === 'WaitingForWorkload';
  if (healthy?.status !== 'False' || comesSecond) return undefined;
  const cause = valid?.status === 'False' ? valid : healthy;
  const failed = cause === valid || healthy.reason === 'TimedOut';
  const message = `Add-on ${registrationRef.name} ${failed ? 'has failed' : 'is not ready'}. ${cause.message}`;
  return { cluster: seedRef.name, message, failed };
}
