// Takes docs/images/console.png: three replicas on a real hub, with this script reporting as the members' agents and add-ons.
// Usage, after a build: node --import tsx test/cluster/console/screenshot.ts
import assert from 'node:assert/strict';
import { Controller } from '../../../cluster/controller.js';
import { Sandbox } from '../../../src/tools/sandbox/sandbox.js';
import { packagePath } from '../../../src/util/package-root.js';
import { condition, CONTROL, rolledOut } from '../../features/status/return-support.js';
import { eventually } from '../../support/api.js';
import { NAMESPACES, POLICIES, Scene } from '../../support/scene.js';
import { startCluster } from '../../support/servers.js';
import { BINDING_LABEL } from '../../support/works.js';
import { report, reportUnavailable } from './agent.js';
import { launchChromium, serveConsole } from './browser.js';

const CLUSTERS = [
  ...['ap-south-1', 'eu-central-1', 'eu-west-1', 'us-east-1', 'us-east-2', 'us-west-2'].map((at) => `prod-${at}`),
  ...['staging-eu', 'staging-us', 'edge-berlin', 'edge-lisbon', 'edge-osaka', 'edge-toronto', 'gpu-iowa', 'gpu-oslo'],
];
const CLOUD = ['prod', 'staging'];
const EVERYWHERE = [...CLOUD, 'edge', 'gpu'];
/** Each policy's tiers, and how many ConfigMaps it has beside its Deployment and Service. */
const APPS: Record<string, [string[], number]> = {
  'cert-manager': [[...CLOUD, 'gpu'], 9],
  checkout: [CLOUD, 2],
  'edge-cache': [['edge'], 3],
  'feature-flags': [CLOUD, 1],
  'ingress-nginx': [[...CLOUD, 'gpu'], 6],
  'model-serving': [['gpu', 'staging'], 4],
  monitoring: [EVERYWHERE, 31],
  'network-policies': [[...CLOUD, 'gpu'], 16],
  payments: [['prod'], 5],
  'search-api': [CLOUD, 3],
  storefront: [CLOUD, 7],
  'tenant-quotas': [[...CLOUD, 'gpu'], 22],
};
const FAILURE = 'deployments.apps "checkout" is forbidden: exceeded quota: compute';
const FAILING = ['checkout prod-eu-west-1'];
const PENDING = [
  'storefront prod-us-east-2',
  'storefront prod-us-west-2',
  'storefront prod-ap-south-1',
  'model-serving gpu-oslo',
];

const STATUSES: Record<string, object> = {
  'search-api staging-eu': {
    observedGeneration: 1,
    conditions: [condition('Progressing', 'False', { reason: 'ProgressDeadlineExceeded' })],
  },
  'edge-cache edge-lisbon': { observedGeneration: 1, replicas: 1 },
};

async function reportStatus({ api }: Scene, app: string, cluster: string) {
  const type = { group: 'apps', version: 'v1', resource: 'deployments', kind: 'Deployment' };
  const collection = `${CONTROL}/namespaces/${cluster}/workstatuses`;
  const stored = await api.create(collection, {
    apiVersion: 'control.kubestellar.io/v1alpha1',
    kind: 'WorkStatus',
    metadata: { name: app },
    spec: { sourceRef: { ...type, namespace: app, name: app } },
  });
  await api.replace(`${collection}/${app}/status`, {
    ...stored,
    status: STATUSES[`${app} ${cluster}`] ?? rolledOut(1),
  });
}

async function addApp(scene: Scene, name: string, tiers: string[], configMaps: number) {
  scene.namespace = name;
  const labels = { app: name };
  const metadata = { name, labels };
  await scene.api.create(NAMESPACES, { metadata });
  const template = { metadata: { labels }, spec: { containers: [{ name, image: `${name}:1.4` }] } };
  const spec = { selector: { matchLabels: labels }, template };
  await scene.api.create(`/apis/apps/v1/namespaces/${name}/deployments`, { metadata, spec });
  await scene.api.create(scene.path('services'), { metadata, spec: { selector: labels, ports: [{ port: 80 }] } });
  for (let index = 0; index < configMaps; index += 1)
    await scene.configMap(['settings', 'routes'][index] ?? `part-${index}`, labels);
  const clusterSelectors = [{ matchExpressions: [{ key: 'tier', operator: 'In', values: tiers }] }];
  await scene.policy(name, [scene.clause(labels, { resources: ['configmaps', 'services', 'deployments'] })], {
    clusterSelectors,
  });
}

const sandbox = await Sandbox.start();
const browser = await launchChromium();
const replicas: Controller[] = [];
try {
  const [hub, redis] = await Promise.all([startCluster(sandbox, 'hub'), sandbox.startRedis()]);
  const scene = new Scene(hub, hub);
  for (const replicaId of ['bindery-0', 'bindery-1', 'bindery-2']) {
    replicas.push(await Controller.create({ wds: hub.kubeconfig, redisUrl: redis.url, replicaId }));
    await replicas.at(-1)!.start();
  }
  for (const name of CLUSTERS) await scene.cluster(name, { tier: name.split('-')[0]! });
  for (const [name, [tiers, configMaps]] of Object.entries(APPS)) await addApp(scene, name, tiers, configMaps);
  await eventually(async () => {
    for (const { status } of await hub.api.list(POLICIES)) assert.equal(status.conditions[0].status, 'True');
  });
  for (const work of await scene.works()) {
    const cell = `${work.metadata.labels[BINDING_LABEL]} ${work.metadata.namespace}`;
    if (!PENDING.includes(cell)) await report(scene, work, FAILING.includes(cell) ? FAILURE : undefined);
    await reportStatus(scene, work.metadata.labels[BINDING_LABEL], work.metadata.namespace);
  }
  await hub.api.patch(`${POLICIES}/payments`, { metadata: { annotations: { 'bindery.dev/suspend': 'true' } } });
  await reportUnavailable(scene, 'edge-osaka', 'Registration agent stopped updating its lease.');

  const { url, close } = await serveConsole(replicas[0]!);
  const page = await browser.newPage({ viewport: { width: 1440, height: 860 } });
  await page.goto(url);
  await page.getByRole('gridcell', { name: 'monitoring on edge-osaka: Unreachable' }).waitFor();
  await page.getByRole('gridcell', { name: 'search-api on staging-eu: Unhealthy' }).waitFor();
  await page.getByRole('gridcell', { name: 'checkout on prod-eu-west-1: Failing' }).click();
  await page.getByText('Suspended').waitFor();
  await page.getByText('ApplyFailed').waitFor();
  await page.locator('#objects li').first().waitFor();
  await page.mouse.move(0, 0);
  await page.screenshot({ path: packagePath('docs/images/console.png'), animations: 'disabled' });
  close();
} finally {
  await Promise.all([browser.close(), ...replicas.map((replica) => replica.stop())]);
  await sandbox.close();
}
