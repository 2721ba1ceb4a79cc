import type { ResourcePath } from '../../src/api/object.js';
import { CLUSTERS } from '../../src/api/well-known.js';
import { note, table } from './terminal.js';
import type { World } from './world.js';

export interface Step {
  readonly title: string;
  run(world: World): Promise<void>;
}

const CONFIG_MAPS: ResourcePath = { group: '', version: 'v1', resource: 'configmaps' };
const SERVICES: ResourcePath = { group: '', version: 'v1', resource: 'services' };
const WEB = { namespace: 'web', name: 'web' };
const EUROPE = ['berlin', 'paris'];
export const EVERYWHERE = [...EUROPE, 'tokyo'];
const ALL_KINDS = 'ConfigMap, Deployment, Namespace, Service';
const NEW_PAGE = 'Hello again';

/** Each step starts from where the last one ended. */
export const STORY: readonly Step[] = [
  { title: 'Register three clusters and create an application', run: setUp },
  { title: 'Apply a BindingPolicy: app=web goes to region=europe', run: applyPolicy },
  { title: 'Edit the ConfigMap', run: editConfigMap },
  { title: 'Relabel tokyo as region=europe', run: relabelCluster },
  { title: 'Take the label app=web off the Service', run: deselectService },
];

async function setUp(world: World): Promise<void> {
  const clusters = await world.create('clusters.yaml');
  const objects = await world.create('web.yaml');
  table([
    ['clusters', clusters.map(({ metadata }) => `${metadata.name} (region=${metadata.labels?.region})`).join(', ')],
    ['app=web', objects.map(({ kind }) => kind).join(', ')],
  ]);
}

async function applyPolicy(world: World): Promise<void> {
  await world.measure(() => world.create('policy.yaml'), {
    'The Binding lists 4 objects for berlin and paris': () =>
      boundResources(world).length === 4 && destinations(world).join() === EUROPE.join(),
    'Both mailboxes hold them as ManifestWorks': () => EUROPE.every((name) => kindsIn(world, name) === ALL_KINDS),
  });
  showState(world);
  note("A mailbox is the namespace from which a cluster's agent pulls. No agent runs in this demo.");
}

export function setPage(world: World, page: string): Promise<unknown> {
  return world.client.mergePatch(CONFIG_MAPS, WEB, { data: { 'index.html': page } });
}

export function hasPage(world: World, cluster: string, page: string): boolean {
  return world
    .mailbox(cluster)
    .some(({ data }) => (data as Record<string, string> | undefined)?.['index.html'] === page);
}

async function editConfigMap(world: World): Promise<void> {
  await world.measure(() => setPage(world, NEW_PAGE), {
    [`berlin and paris have "${NEW_PAGE}" in their mailboxes`]: () =>
      EUROPE.every((name) => hasPage(world, name, NEW_PAGE)),
  });
}

async function relabelCluster(world: World): Promise<void> {
  const patch = { metadata: { labels: { region: 'europe' } } };
  await world.measure(() => world.client.mergePatch(CLUSTERS, { name: 'tokyo' }, patch), {
    'The Binding lists tokyo': () => destinations(world).includes('tokyo'),
    "tokyo's mailbox holds all 4 objects": () => kindsIn(world, 'tokyo') === ALL_KINDS,
  });
}

async function deselectService(world: World): Promise<void> {
  await world.measure(() => world.client.mergePatch(SERVICES, WEB, { metadata: { labels: { app: null } } }), {
    'The Service has left the Binding': () => boundResources(world).join() === 'configmaps,deployments,namespaces',
    'The Service has left every mailbox': () =>
      EVERYWHERE.every((name) => kindsIn(world, name) === 'ConfigMap, Deployment, Namespace'),
  });
  showState(world);
  note('A removal takes a few more round trips: Bindery confirms it with the API server first.');
}

function showState(world: World): void {
  table([
    ['Binding web', `${boundResources(world).join(', ')} → ${destinations(world).join(', ')}`],
    ...EVERYWHERE.map((name) => [`mailbox ${name}`, kindsIn(world, name) || '(empty)'] as const),
  ]);
}

function boundResources(world: World): string[] {
  const { clusterScope = [], namespaceScope = [] } = world.bindings.items[0]?.spec?.workload ?? {};
  return [...clusterScope, ...namespaceScope].map(({ resource }) => resource).sort();
}

function destinations(world: World): string[] {
  return world.bindings.items[0]?.spec?.destinations?.map(({ clusterId }) => clusterId) ?? [];
}

function kindsIn(world: World, cluster: string): string {
  const kinds = world.mailbox(cluster).map(({ kind }) => kind);
  return kinds.sort().join(', ');
}
