import type { Logger } from 'pino';
import { typeKey } from '../src/api/identity.js';
import type { ResourceType } from '../src/api/object.js';
import { BINDINGS, CLUSTERS, POLICIES, TRANSFORMS, WORK_STATUSES, WORKS } from '../src/api/well-known.js';
import { readSchemas } from '../src/cache/discovery.js';
import type { CrdGroup, Feature } from '../src/features/feature.js';
import { Hub } from '../src/hub/hub.js';
import type { KubeClient } from '../src/kube/client.js';
import { ensureCrds } from '../src/kube/crds.js';
import { discover } from '../src/kube/discovery.js';
import { identityOf } from '../src/kube/identity.js';
import { Catalog } from '../src/model/catalog.js';
import type { Settings } from '../src/model/settings.js';
import type { Telemetry } from '../src/runtime/telemetry/telemetry.js';

export interface Connections {
  readonly wds: KubeClient;
  readonly its: KubeClient;
  readonly settings: Settings;
  readonly features: readonly Feature[];
  readonly log: Logger;
  readonly telemetry?: Telemetry;
}

/** The CRDs that the controllers and features need, each once, by the server that holds them. */
export function ownCrds({ wds, its, settings, features }: Connections): CrdGroup[] {
  const delivers = settings.controllers.includes('transport');
  const applies = settings.controllers.includes('member');
  const groups: CrdGroup[] = [
    { client: wds, types: [POLICIES, BINDINGS, ...(delivers ? [TRANSFORMS] : [])] },
    { client: its, types: [CLUSTERS, ...(delivers || applies ? [WORKS] : [])] },
    { client: its, types: applies ? [WORK_STATUSES] : [], optional: true },
    ...features.flatMap(({ crds = [] }) => crds),
  ];
  const isFirst = (type: ResourceType, at: number): boolean =>
    groups.findIndex(({ types }) => types.includes(type)) === at;
  return groups.map((group, at) => ({ ...group, types: group.types.filter((type) => isFirst(type, at)) }));
}

/**
 * Rejects with a line for each CRD that delivery needs and that is not served. Status return can do without, and says
 * so.
 */
export async function installCrds(connections: Connections, terminatingWillDo = false): Promise<void> {
  const groups = ownCrds(connections);
  const results = await Promise.all(
    groups.map(({ client, types }) => ensureCrds(client, types.map(typeKey), terminatingWillDo)),
  );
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
  hub.schemas = await readSchemas(wds);
  for (const feature of connections.features) await feature.prepare?.();
  return hub;
}
