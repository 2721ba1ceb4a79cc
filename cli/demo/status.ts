import { apiVersionOf } from '../../src/api/identity.js';
import type { Rollup } from '../../src/api/policy.js';
import { COLLECTORS, COMBINED, POLICIES } from '../../src/api/well-known.js';
import { describeRollup } from '../../src/cache/rollup.js';
import { APP, DEPLOYMENTS, IN_APP } from './application.js';
import type { Cluster } from './cluster.js';
import { note, printTable } from './terminal.js';
import type { World } from './world.js';

/** As in k8s/examples/web.yaml. */
export const REPLICAS = 2;

const COLLECTOR = {
  apiVersion: apiVersionOf(COLLECTORS),
  kind: COLLECTORS.kind,
  metadata: { name: 'availability' },
  spec: {
    select: [
      { name: 'cluster', def: 'inventory.name' },
      { name: 'available', def: 'has(returned.status.availableReplicas) ? returned.status.availableReplicas : 0' },
      { name: 'wanted', def: 'obj.spec.replicas' },
    ],
  },
};

const CLAUSE = {
  resources: [DEPLOYMENTS.resource],
  objectSelectors: [{ matchLabels: { app: APP } }],
  wantMultiWECReportedState: true,
  statusCollectors: [COLLECTOR.metadata.name],
};

interface DeploymentStatus {
  observedGeneration?: number;
  availableReplicas?: number;
}

interface Result {
  columnNames: string[];
  rows?: { columns: { string?: string; float?: string }[] }[];
}

export async function returnStatus(world: World): Promise<void> {
  const { hub, members } = world;
  const [berlin, paris] = members;
  const collected = (...counts: number[]): boolean =>
    counts.every((count, index) => combinedOn(hub)[index + 1]?.[1] === String(count));

  await hub.client.create(COLLECTORS, undefined, COLLECTOR);
  const addClause = [{ op: 'add', path: '/spec/downsync/-', value: CLAUSE }];
  await world.measure(() => hub.client.jsonPatch(POLICIES, { name: APP }, addClause), {
    'The CombinedStatus has a row for each member': () => collected(0, 0),
  });

  note("No Pod runs, so the demo itself writes each member's status, as a Deployment controller would.");
  note('berlin reports 2 replicas available, and paris 1.');
  await world.measure(() => Promise.all([report(berlin, 2), report(paris, 1)]), {
    "The hub's Deployment has the lower count": () => statusOn(hub).availableReplicas === 1,
    'The CombinedStatus shows which member is short': () => collected(2, 1),
  });
  showStatus(hub);

  note('paris reports 2.');
  await world.measure(() => report(paris, 2), {
    "The hub's Deployment is rolled out": () =>
      statusOn(hub).availableReplicas === REPLICAS &&
      statusOn(hub).observedGeneration === hub.find(DEPLOYMENTS, APP)?.metadata.generation,
    'The CombinedStatus shows that paris has caught up': () => collected(2, 2),
  });
  showStatus(hub);
}

export function showRollup({ hub }: World): void {
  const { rollup } = (hub.find(POLICIES, APP)?.status ?? {}) as { rollup?: Rollup };
  if (rollup === undefined) throw new Error(`The policy ${APP} has no status.rollup.`);
  printTable([["The policy's rollup", describeRollup(rollup)]]);
}

/** Writes what a Deployment controller would. */
export function report(member: Cluster, available: number, conditions: readonly object[] = []): Promise<unknown> {
  const status = {
    conditions,
    observedGeneration: member.find(DEPLOYMENTS, APP)?.metadata.generation,
    replicas: REPLICAS,
    updatedReplicas: REPLICAS,
    readyReplicas: available,
    availableReplicas: available,
    unavailableReplicas: REPLICAS - available,
  };
  return member.client.mergePatch(DEPLOYMENTS, IN_APP, { status }, 'status');
}

function statusOn(cluster: Cluster): DeploymentStatus {
  return cluster.find(DEPLOYMENTS, APP)?.status ?? {};
}

/** The one result of the one CombinedStatus, with its column names first. */
function combinedOn(hub: Cluster): string[][] {
  const [result] = (hub.all(COMBINED)[0]?.results ?? []) as Result[];
  const rows = (result?.rows ?? []).map(({ columns }) => columns.map((cell) => cell.string ?? cell.float ?? ''));
  return [result?.columnNames ?? [], ...rows];
}

function showStatus(hub: Cluster): void {
  printTable([[`The hub's Deployment ${APP}`, `${statusOn(hub).availableReplicas ?? 0} of ${REPLICAS} available`]]);
  note('Its CombinedStatus:');
  printTable(combinedOn(hub));
}
