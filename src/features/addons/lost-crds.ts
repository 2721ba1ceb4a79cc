import type { ResourceType } from '../../api/object.js';
import { BINDINGS, CLUSTERS, POLICIES } from '../../api/well-known.js';
import { isLive } from '../../model/policy/compile.js';
import { isLostSince, lostCrdMessage } from '../../verify/own-crds.js';
import type { AddonWork } from './addon-work.js';
import { DEPLOYMENTS, INSTALLATIONS, REGISTRATIONS } from './api.js';
import type { AddonDependencies } from './dependencies.js';

/** Rejects if an add-on's works may seem unwanted only because one of the hub's own CRDs was deleted. */
export async function requireOwnCrds(
  { caches, addons, verifier, name: cluster }: AddonDependencies,
  registration: string,
  works: readonly AddonWork[],
): Promise<void> {
  const [since] = works.flatMap(({ metadata }) => metadata.creationTimestamp ?? []).sort();
  const stored = addons.stored.items.get(registration);
  const deployment = addons.registrations.get(registration)?.deployment;
  const missing: [ResourceType, boolean][] = [
    [REGISTRATIONS, stored === undefined],
    [DEPLOYMENTS, deployment !== undefined && !addons.deployments.items.has(deployment)],
    [INSTALLATIONS, addons.installation(registration, cluster) === undefined],
    [CLUSTERS, caches.cluster(cluster) === 'absent'],
  ];
  const checks = missing.map(async ([type, isMissing]) => {
    // One that is terminating is an object of the present CRD, however new that is.
    if (!isMissing && !(type === REGISTRATIONS && !isLive(stored))) return;
    if (isLostSince(await verifier.ownCrds.read(type), isMissing ? since : undefined))
      throw new Error(lostCrdMessage(type));
  });
  await Promise.all([...checks, ...[POLICIES, BINDINGS, CLUSTERS].map((type) => verifier.ownCrds.vouchFor(type))]);
}
