import type { Logger } from 'pino';
import { typeKey } from '../src/api/identity.js';
import { BINDINGS, CLUSTERS, POLICIES, TRANSFORMS, WORKS } from '../src/api/well-known.js';
import { readSchemas } from '../src/hub/catalog-keeper.js';
import { Hub } from '../src/hub/hub.js';
import type { KubeClient } from '../src/kube/client.js';
import { ensureCrds } from '../src/kube/crds.js';
import { discover } from '../src/kube/discovery.js';
import { identityOf } from '../src/kube/identity.js';
import { MANAGED_RESOURCES } from '../src/resources/api.js';
import { Site, type ResourceSetup } from '../src/resources/site.js';
import type { Settings } from '../src/settings.js';
import { Catalog } from '../src/store/catalog.js';

export interface Connections {
  readonly wds: KubeClient;
  readonly its: KubeClient;
  readonly settings: Settings;
  readonly resources?: ResourceSetup;
  readonly log: Logger;
}

/** Rejects with a line for each CRD that is needed and not served. */
export async function installCrds({ wds, its, settings, resources }: Connections): Promise<void> {
  const onIts = settings.controllers.some((name) => name === 'transport' || name === 'member')
    ? [CLUSTERS, WORKS]
    : [CLUSTERS];
  const problems = await Promise.all([
    ensureCrds(
      wds,
      [POLICIES, BINDINGS, ...(settings.controllers.includes('transport') ? [TRANSFORMS] : [])].map(typeKey),
    ),
    ensureCrds(wds, resources ? [typeKey(MANAGED_RESOURCES)] : []),
    ensureCrds(its, onIts.map(typeKey)),
  ]);
  if (problems.flat().length > 0) throw new Error(problems.flat().join(' '));
}

/** Learns what must be known before anything is watched: which hub this is, and what it serves. */
export async function openHub(connections: Connections): Promise<Hub> {
  const { wds, its, settings } = connections;
  await installCrds(connections);
  const [identity, discovery] = await Promise.all([identityOf(wds), discover(wds)]);
  const itsIdentity = its === wds || !settings.controllers.includes('member') ? identity : await identityOf(its);
  const hub = new Hub({ ...connections, identity, itsIdentity, catalog: new Catalog(discovery, settings.apiGroups) });
  hub.schemas = await readSchemas(hub);
  hub.site = connections.resources && (await Site.open(wds, connections.resources));
  return hub;
}
