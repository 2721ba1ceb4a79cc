import type { Logger } from 'pino';
import { typeKey } from '../src/api/identity.js';
import type { ResourceType } from '../src/api/object.js';
import {
  BINDINGS,
  CLUSTERS,
  COLLECTORS,
  COMBINED,
  POLICIES,
  TRANSFORMS,
  WORK_STATUSES,
  WORKS,
} from '../src/api/well-known.js';
import { Hub } from '../src/cache/caches.js';
import { readSchemas } from '../src/cache/discovery.js';
import { Addons } from '../src/features/addons/addons.js';
import { DEPLOYMENTS, INSTALLATIONS, REGISTRATIONS } from '../src/features/addons/api.js';
import { MANAGED_RESOURCES } from '../src/features/resources/api.js';
import { ResourceCaches, type ResourceSetup } from '../src/features/resources/resource-caches.js';
import type { KubeClient } from '../src/kube/client.js';
import { ensureCrds } from '../src/kube/crds.js';
import { discover } from '../src/kube/discovery.js';
import { identityOf } from '../src/kube/identity.js';
import { Catalog } from '../src/model/catalog.js';
import type { ControllerName, Settings } from '../src/model/settings.js';
import type { Telemetry } from '../src/runtime/telemetry/telemetry.js';

export interface Connections {
  readonly wds: KubeClient;
  readonly its: KubeClient;
  readonly settings: Settings;
  readonly resources?: ResourceSetup;
  readonly log: Logger;
  readonly telemetry?: Telemetry;
}

interface CrdGroup {
  readonly client: KubeClient;
  readonly names: readonly string[];
  /** Only status return needs them. */
  readonly optional?: boolean;
}

/** The CRDs that the controllers which are on need, by the server that holds them. */
export function ownCrds({ wds, its, settings, resources }: Connections): CrdGroup[] {
  const neededBy = (names: ControllerName[], ...types: ResourceType[]): string[] =>
    names.some((name) => settings.controllers.includes(name)) ? types.map(typeKey) : [];
  return [
    { client: wds, names: neededBy(['status'], COLLECTORS, COMBINED), optional: true },
    { client: its, names: neededBy(['member', 'status', 'addons'], WORK_STATUSES), optional: true },
    { client: wds, names: [typeKey(POLICIES), typeKey(BINDINGS), ...neededBy(['transport', 'status'], TRANSFORMS)] },
    { client: wds, names: neededBy(['addons'], REGISTRATIONS, DEPLOYMENTS, INSTALLATIONS) },
    { client: wds, names: resources ? [typeKey(MANAGED_RESOURCES)] : [] },
    { client: its, names: [typeKey(CLUSTERS), ...neededBy(['transport', 'member', 'status'], WORKS)] },
  ];
}

/**
 * Rejects with a line for each CRD that delivery needs and that is not served. Status return can do without, and says
 * so.
 */
export async function installCrds(connections: Connections, terminatingWillDo = false): Promise<void> {
  const groups = ownCrds(connections);
  const results = await Promise.all(groups.map(({ client, names }) => ensureCrds(client, names, terminatingWillDo)));
  const problems = results.filter((_, at) => !groups[at]?.optional).flat();
  if (problems.length > 0) throw new Error(problems.join(' '));
  for (const problem of results.flat()) connections.log.warn(`No status is returned. ${problem}`);
}

/** Learns what must be known before anything is watched: which hub this is, and what it serves. */
export async function openHub(connections: Connections): Promise<Hub> {
  const { wds, its, settings } = connections;
  // A CRD that is being deleted may be waiting for finalizers that only a running Bindery takes off.
  await installCrds(connections, true);
  const [identity, discovery] = await Promise.all([identityOf(wds), discover(wds)]);
  const itsIdentity = its === wds || !settings.controllers.includes('member') ? identity : await identityOf(its);
  const hub = new Hub({ ...connections, identity, itsIdentity, catalog: new Catalog(discovery, settings.apiGroups) });
  hub.schemas = await readSchemas(hub);
  hub.site = connections.resources && (await ResourceCaches.open(wds, connections.resources));
  if (settings.controllers.includes('addons')) hub.addons = new Addons(hub);
  return hub;
}
