import { copyFileSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { Controller } from '../../../cluster/controller.js';
import { joinCluster } from '../../../src/tools/membership/join.js';
import { ensureBinaries } from '../../../src/tools/sandbox/binaries.js';
import { packagePath } from '../../../src/util/package-root.js';
import { MAIN, start, tempDir } from '../../cli/command.js';
import { eventually, type Json } from '../../support/api.js';
import { expectGoneFrom, expectOn } from '../../support/members.js';
import { BINDINGS, CLUSTERS, POLICIES } from '../../support/scene.js';
import { useClusters, type TestCluster } from '../../support/servers.js';

// The old WDS gives out addresses that no other server would accept.
const servers = useClusters({
  wds: { flags: ['--service-cluster-ip-range=10.77.0.0/24'] },
  its: {},
  'new-wds': {},
  'new-its': {},
  east: {},
});
const { wds, its, 'new-wds': newWds, 'new-its': newIts, east } = servers;

const page = readFileSync(packagePath('docs', 'backup.md'), 'utf8');
const blocks = [...page.slice(page.indexOf('## Onto a new hub')).matchAll(/```sh\n([^]*?)```/g)].map(
  ([, text]) => text!,
);

const CORE = '/api/v1/namespaces/shop';
const DEPLOYMENTS = '/apis/apps/v1/namespaces/shop/deployments';
const JOBS = '/apis/batch/v1/namespaces/shop/jobs';
const WIDGETS = '/apis/example.com/v1/namespaces/shop/widgets';
const RESOURCE = '/apis/resources.gardener.cloud/v1alpha1/namespaces/shop/managedresources/bundle';
const PROFILES = '/apis/bindery.dev/v1alpha1/kindprofiles';
const HEALTH = { health: [{ healthy: 'true' }] };
const DELIVERED = [
  `${DEPLOYMENTS}/web`,
  `${JOBS}/migrate`,
  ...['plain', 'headless', 'pinned', 'balanced'].map((name) => `${CORE}/services/${name}`),
  `${CORE}/persistentvolumeclaims/data`,
  `${CORE}/pods/lone`,
  `${CORE}/secrets/login`,
  `${CORE}/configmaps/text`,
  `${WIDGETS}/a`,
];

/** Runs a shell in a folder that has the page's kubeconfigs. A controller started there listens on no port. */
async function shellIn(dir: string) {
  const { kubectl } = await ensureBinaries(['kubectl']);
  for (const [name, { kubeconfig }] of Object.entries(servers))
    copyFileSync(kubeconfig, join(dir, `${name}.kubeconfig`));
  writeFileSync(join(dir, 'bindery'), `#!/bin/sh\nexec "${process.execPath}" "${MAIN}" "$@"\n`, { mode: 0o755 });
  const env = {
    PATH: `${dir}:${dirname(kubectl)}:${process.env.PATH}`,
    HOME: dir,
    BINDERY_HEALTH_PROBE_BIND_ADDRESS: '0',
    BINDERY_METRICS_BIND_ADDRESS: '0',
    BINDERY_INSPECT_BIND_ADDRESS: '0',
  };
  const begin = (script: string) => start('bash', ['-ec', `cd "$HOME"\n${script}`], { env });
  const run = async (script: string) => {
    const result = await begin(script).ended;
    expect(result.code, `${script}\n${result.stderr}`).toBe(0);
    return result;
  };
  return { begin, run };
}

const ownedBy = ({ apiVersion, kind, metadata: { name, uid } }: Json) => [
  { apiVersion, kind, name, uid, controller: true },
];

async function expectReady({ api }: TestCluster) {
  await eventually(async () => {
    const { status } = await api.get(`${POLICIES}/shop`);
    expect(status?.conditions).toContainEqual(expect.objectContaining({ type: 'Ready', status: 'True' }));
  });
}

async function runOldHub(run: (script: string) => Promise<unknown>) {
  const apply = (path: string) => run(`kubectl --kubeconfig=wds.kubeconfig apply -f ${packagePath(path)}`);
  await joinCluster({
    name: 'east',
    its: { path: its.kubeconfig },
    cluster: { path: east.kubeconfig },
    labels: { env: 'prod' },
  });
  const controller = await Controller.create({ wds: wds.kubeconfig, its: its.kubeconfig });
  onTestFinished(() => controller.stop());
  await controller.ensureCrds();
  await apply('k8s/crds/managedresources.resources.gardener.cloud.yaml');
  await apply('test/tools/backup/shop.yaml');
  const widget = await eventually(() =>
    wds.api.create(WIDGETS, {
      apiVersion: 'example.com/v1',
      kind: 'Widget',
      metadata: { name: 'a' },
      spec: { size: 1 },
    }),
  );
  await wds.api.create(`${CORE}/configmaps`, { metadata: { name: 'owned', ownerReferences: ownedBy(widget) } });
  const web = await wds.api.get(`${DEPLOYMENTS}/web`);
  await wds.api.create('/apis/apps/v1/namespaces/shop/replicasets', {
    metadata: { name: 'web-1', ownerReferences: ownedBy(web) },
    spec: { selector: web.spec.selector, template: web.spec.template },
  });
  const profile = { apiVersion: 'bindery.dev/v1alpha1', kind: 'KindProfile', spec: HEALTH };
  await wds.api.create(PROFILES, { ...profile, metadata: { name: 'widgets.example.com' } });
  await wds.api.delete(`${CORE}/configmaps/going`);
  await wds.api.patch(`${RESOURCE}/status`, {
    status: { observedGeneration: 1, resources: [{ apiVersion: 'v1', kind: 'ConfigMap', name: 'x' }] },
  });
  await controller.start();
  for (const path of [...DELIVERED, `${JOBS}/expired`]) await expectOn(east, path);
  await expectReady(wds);
  await east.api.delete(`${JOBS}/expired`, { propagationPolicy: 'Background' });
  await controller.stop();
}

async function expectImported(hub: TestCluster) {
  const { api } = hub;
  for (const path of [`${CORE}/configmaps/text`, `${CORE}/secrets/login`, `${DEPLOYMENTS}/web`, `${WIDGETS}/a`]) {
    const [{ metadata, status, ...content }, imported] = [await wds.api.get(path), await api.get(path)];
    expect(imported).toMatchObject(content);
    expect(imported.metadata.annotations).toEqual(metadata.annotations);
    expect(imported.metadata.managedFields).toEqual(metadata.managedFields);
  }
  await expectOn(hub, `${PROFILES}/widgets.example.com`, { spec: HEALTH });
  await expectOn(hub, `${CORE}/services/pinned`, { spec: { ports: [{ nodePort: 30_080 }] } });
  await expectOn(hub, `${CORE}/services/headless`, { spec: { clusterIP: 'None' } });
  await expectOn(hub, `${JOBS}/migrate`, { spec: { suspend: true } });
  await expectOn(hub, `${CORE}/configmaps/owned`, {
    metadata: { ownerReferences: ownedBy(await api.get(`${WIDGETS}/a`)) },
  });
  expect((await api.get(RESOURCE)).status).toEqual({ resources: [{ apiVersion: 'v1', kind: 'ConfigMap', name: 'x' }] });
  for (const path of [
    `${BINDINGS}/shop`,
    `${CORE}/configmaps/going`,
    '/apis/apps/v1/namespaces/shop/replicasets/web-1',
  ]) {
    expect(await api.find(path), path).toBeUndefined();
  }
}

test(
  "the manual's commands move a fleet to a new WDS and ITS, and members notice nothing",
  { timeout: 420_000 },
  async () => {
    const { begin, run } = await shellIn(tempDir());
    const [save, load, rejoin, control, status] = blocks as [string, string, string, string, string];
    await runOldHub(run);
    const onMember = () =>
      Promise.all(
        DELIVERED.map((path) => east.api.get(path).then(({ metadata, spec, data }) => [metadata.uid, spec, data])),
      );
    const before = await onMember();
    const jobs = await east.api.watch(JOBS);
    onTestFinished(() => jobs.stop());

    await run(save);
    await run(save.replaceAll('json', 'yaml'));
    const { stderr } = await run(load);
    expect(stderr).toContain('ConfigMap shop/going was being deleted');
    await expectImported(newWds);
    expect((await run(load)).stdout).toMatch(/^Created 0 objects.*\nCreated 0 objects/);

    const [flag, oldAccount] = /--remove-account=([\w-]+)/.exec((await run(rejoin)).stdout)!;
    await run(`${rejoin.trim()} ${flag}`);
    expect(await east.api.find(`/api/v1/namespaces/bindery-system/serviceaccounts/${oldAccount}`)).toBeUndefined();
    await expectOn(newIts, `${CLUSTERS}/east`, { metadata: { labels: { env: 'prod' } } });

    const controller = begin(`exec ${control.trim()}`);
    await expectReady(newWds);
    expect((await run(status)).stdout).toMatch(/^shop .* up to date/m);
    expect(await onMember()).toEqual(before);
    controller.child.kill('SIGTERM');
    await controller.ended;

    begin(`exec ${control.trim().replace(' --hold-removals', '').replace(' --adopt', '')}`);
    await newWds.api.delete(`${DEPLOYMENTS}/web`);
    await expectGoneFrom(east, `${DEPLOYMENTS}/web`);
    await expectReady(newWds);
    const runs = jobs.events.filter(({ type }) => type !== 'MODIFIED');
    expect(runs.map(({ type, object }) => `${type} ${object.metadata.name}`)).toEqual(['ADDED migrate']);

    // The old ITS has nothing of the WDS's, so it stands in for one more new hub.
    await run('bindery import wds.yaml --kubeconfig=its.kubeconfig');
    await expectImported(its);
  },
);

test('a plain "kubectl get" is imported with a warning, and what fails is named without stopping the rest', async () => {
  const dir = tempDir();
  const { begin } = await shellIn(dir);
  const saved = (kind: string, name: string, more: Json = {}, metadata: Json = {}) => ({
    apiVersion: 'v1',
    kind,
    metadata: { name, namespace: 'loose', uid: name, resourceVersion: '7', ...metadata },
    ...more,
  });
  const items = [
    saved('Service', 'web', { spec: { clusterIP: '10.77.0.9', clusterIPs: ['10.77.0.9'], ports: [{ port: 80 }] } }),
    saved('Secret', 'bad', { type: 'kubernetes.io/tls', stringData: { other: 'hunter2' } }),
    saved('Gadget', 'unserved', { apiVersion: 'absent.example.com/v1' }),
    saved('CronJob', 'dated', { apiVersion: 'batch/v1beta1' }),
    saved('ConfigMap', 'stray', {}, { ownerReferences: ownedBy(saved('ConfigMap', 'absent')) }),
    saved('ConfigMap', 'own-owner', {}, { ownerReferences: ownedBy(saved('ConfigMap', 'own-owner')) }),
    saved('ConfigMap', 'taken', { data: { from: 'backup' } }, { namespace: 'default' }),
  ];
  writeFileSync(join(dir, 'plain.json'), JSON.stringify({ apiVersion: 'v1', kind: 'List', items }));
  const taken = await newIts.api.create('/api/v1/namespaces/default/configmaps', { metadata: { name: 'taken' } });

  const { code, stdout, stderr } = await begin('bindery import plain.json --kubeconfig=new-its.kubeconfig').ended;
  expect([code, stdout]).toEqual([1, expect.stringMatching(/^Created 1 object on /)]);
  for (const line of [
    /without --show-managed-fields/,
    /Secret loose\/bad was not imported: .*422/,
    /Gadget.absent.example.com loose\/unserved was not imported: .*Install its CRD/,
    /CronJob.batch loose\/dated was not imported: .*does not serve batch\/v1beta1. Convert it to batch\/v1/,
    /loose\/stray was not imported: its controller ConfigMap loose\/absent does not exist/,
    /loose\/own-owner was not imported: its owners own each other/,
    /default\/taken exists and differs/,
  ]) {
    expect(stderr).toMatch(line);
  }
  expect(stderr).not.toContain('hunter2');
  await expectOn(newIts, '/api/v1/namespaces/loose/services/web');
  expect(await newIts.api.get('/api/v1/namespaces/default/configmaps/taken')).toEqual(taken);
});
