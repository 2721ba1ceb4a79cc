import type { StoredCondition } from '../../src/api/conditions.js';
import type { KubeObject } from '../../src/api/object.js';
import { CLUSTERS, CONFIG_MAPS, POLICIES } from '../../src/api/well-known.js';
import { compareRevisions } from '../../src/kube/revision.js';
import { SHARDS } from '../../src/model/shard.js';
import { joinCluster } from '../../src/tools/membership/join.js';
import { APP, APP_TYPES, DEPLOYMENTS, IN_APP, kindsOn, pageOn, SERVICES, setPage } from './application.js';
import type { Cluster } from './cluster.js';
import { stopBadRelease } from './rollout.js';
import { returnStatus, showRollup } from './status.js';
import { note, printTable } from './terminal.js';
import type { World } from './world.js';

interface Step {
  readonly title: string;
  readonly needsReplicas?: boolean;
  run(world: World): Promise<void>;
}

const NEW_PAGE = 'Hello again';
const LAST_PAGE = 'Still here';

/** Each step starts from where the last one ended. */
export const STORY: readonly Step[] = [
  { title: 'Join berlin and paris, labelled region=europe', run: joinMembers },
  { title: 'Create an application on the hub, and a policy: app=web goes to region=europe', run: deliver },
  { title: 'Edit the ConfigMap on the hub', run: editConfigMap },
  { title: "Overwrite berlin's ConfigMap, and delete paris's Deployment", run: drift },
  { title: "Ask for the Deployment's status: as one on the hub, and for each cluster", run: returnStatus },
  { title: "Kill the policy's replica, and edit the ConfigMap at once", run: killOwner, needsReplicas: true },
  { title: "Take the label app=web off the hub's Service", run: deselectService },
  { title: 'Make berlin the canary, and release an image that does not start', run: stopBadRelease },
];

async function joinMembers(world: World): Promise<void> {
  const { hub, members } = world;
  const its = { path: hub.server.kubeconfig };
  const join = ({ name, server }: Cluster): Promise<void> =>
    joinCluster({ name, its, cluster: { path: server.kubeconfig }, labels: { region: 'europe' } });
  await world.measure(() => Promise.all(members.map(join)), {
    'Both members are available': () =>
      members.every(({ name }) => isTrue(hub.find(CLUSTERS, name), 'ManagedClusterConditionAvailable')),
  });
  note('As with bindery join, each gets a ServiceAccount and no agent.');
}

async function deliver(world: World): Promise<void> {
  await world.create('web.yaml');
  await world.measure(() => world.create('policy.yaml'), {
    'Both members have the application': () =>
      world.members.every((member) => kindsOn(member).length === APP_TYPES.length),
    'The policy is Ready': () => isTrue(world.hub.find(POLICIES, APP), 'Ready'),
  });
  showMembers(world);
  showRollup(world);
}

async function editConfigMap(world: World): Promise<void> {
  await world.measure(() => setPage(world.hub, NEW_PAGE), {
    [`Both members have "${NEW_PAGE}"`]: () => world.members.every((member) => pageOn(member) === NEW_PAGE),
  });
}

async function drift(world: World): Promise<void> {
  const [berlin, paris] = world.members;
  let overwritten: string | undefined;
  const overwrite = async (): Promise<void> => {
    overwritten = (await setPage(berlin, 'Scribble')).metadata.resourceVersion;
  };
  const isNewer = (version = '0'): boolean => overwritten !== undefined && compareRevisions(version, overwritten) > 0;
  await world.measure(overwrite, {
    [`berlin has "${NEW_PAGE}" back`]: () =>
      isNewer(berlin.find(CONFIG_MAPS, APP)?.metadata.resourceVersion) && pageOn(berlin) === NEW_PAGE,
  });

  const deployment = (): string | undefined => paris.find(DEPLOYMENTS, APP)?.metadata.uid;
  const uid = deployment() ?? '';
  await world.measure(() => paris.client.delete(DEPLOYMENTS, IN_APP, { uid }), {
    'paris has the Deployment again': () => (deployment() ?? uid) !== uid,
  });
}

async function killOwner(world: World): Promise<void> {
  await showOwners(world);
  const owner = await world.fleet.ownerOf(APP);
  note(`kill -9 ${owner.id}`);
  await world.measure(() => world.fleet.kill(owner).then(() => setPage(world.hub, LAST_PAGE)), {
    [`Both members have "${LAST_PAGE}", counting from the kill`]: () =>
      world.members.every((member) => pageOn(member) === LAST_PAGE),
  });
  await showOwners(world);
}

async function showOwners({ fleet }: World): Promise<void> {
  const shares = await fleet.shares();
  const owner = await fleet.ownerOf(APP);
  const policyOf = (id: string): string => (id === owner.id ? `, with the policy ${APP}` : '');
  printTable(shares.map(({ id, shards }) => [id, `${shards} of ${SHARDS} shards${policyOf(id)}`]));
}

async function deselectService(world: World): Promise<void> {
  const patch = { metadata: { labels: { app: null } } };
  await world.measure(() => world.hub.client.mergePatch(SERVICES, IN_APP, patch), {
    'The Service is gone from both members': () => world.members.every((member) => !member.find(SERVICES, APP)),
  });
  showMembers(world);
  note('A removal takes a few more round trips: Bindery confirms it with the hub first.');
}

function showMembers({ members }: World): void {
  printTable(members.map((member) => [member.name, kindsOn(member).join(', ')]));
}

function isTrue(object: KubeObject | undefined, condition: string): boolean {
  const { conditions = [] } = (object?.status ?? {}) as { conditions?: StoredCondition[] };
  return conditions.some(({ type, status }) => type === condition && status === 'True');
}
