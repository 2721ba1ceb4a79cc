import assert from 'node:assert/strict';
import type { Json } from '../support/api.js';
import type { Cluster } from './cluster.js';
import { addOn, application, canaryFirst, mailboxOnly, namespaceNamed, policyFor, RESTRICTED } from './objects.js';
import type { Rig } from './rig.js';

const MEMBER = 'host';
const CRASH = 'process.exit(3)';
const CRASHED = /deployments.apps \S+\/web: container web is in CrashLoopBackOff/;
const uidsOf = (objects: Json[]): string[] => objects.map(({ metadata }) => metadata.uid).sort();

/** In order: each step starts from what the earlier ones left. */
export const STEPS: [string, (rig: Rig) => Promise<void>][] = [
  ['the chart installs with its own hub, at the restricted level', install],
  ['the hosting cluster joins', joinHost],
  ["an application's Pods run on the member and answer, and none is on the hub", deliver],
  ['a release whose Pods crash makes "wait --healthy" exit with 1, and the next one passes', releaseBadly],
  ['with a RolloutStrategy, such a release stops at the canary and is rolled back there', rollBack],
  ["nothing is delivered into the release's namespace", protectRelease],
  ['the hub calls both webhooks through their Service', useWebhooks],
  ['doctor finds nothing wrong with the hub', consultDoctor],
  ['the Helm in the image renders an add-on', installAddOn],
  ['delivery goes on after every replica is killed', (rig) => kill(rig, 'controller')],
  ['delivery goes on after Redis is killed', (rig) => kill(rig, 'redis')],
  ['the hub keeps its data when its Pod is deleted', restartHub],
  ["an upgrade replaces the replicas and keeps the hub's keys, and cannot turn the hub off", upgrade],
  ['an uninstall leaves the application running, and the next install has the same hub', reinstall],
  ['a deleted policy takes the application away, and the member leaves', remove],
  ['the last uninstall leaves only the claim and the keys', uninstall],
];

async function install(rig: Rig) {
  await rig.host.kubectl(['create', '-f', '-'], JSON.stringify(namespaceNamed(rig.namespace, RESTRICTED)));
  await rig.deploy('install');
  await rig.connectToHub();
  assert.equal(await rig.hub.get(`namespace/${rig.namespace}`), undefined);
  await expectShardsShared(rig);
}

async function joinHost(rig: Rig) {
  const servers = [`--its-kubeconfig=${rig.hub.kubeconfig}`, `--cluster-kubeconfig=${rig.host.kubeconfig}`];
  const said = await rig.bindery('join', MEMBER, ...servers, `--cluster-server=${rig.options.clusterServer}`);
  rig.account = /ServiceAccount bindery-system\/(\S+)/.exec(said)?.[1];
  assert.match(said, new RegExp(`runs a hub in namespace ${rig.namespace}`));
  const available = '--for=condition=ManagedClusterConditionAvailable';
  await rig.hub.kubectl(['wait', available, `managedcluster/${MEMBER}`, rig.timeout]);
}

async function deliver(rig: Rig) {
  await rig.hub.apply([policyFor('web')]);
  await rollOut(rig, 'hello');
  assert.deepEqual(await rig.hub.list('pods,replicasets', rig.appNamespace), []);
}

async function releaseBadly(rig: Rig) {
  await rig.hub.apply(application(rig.appNamespace, rig.image, 'hello', CRASH));
  await assert.rejects(waitUntilHealthy(rig), (error: Json) => {
    assert.match(error.message, /has failed:\s+host: deployments.apps \S+\/web: container web is in CrashLoopBackOff/);
    return error.cause.code === 1;
  });
  await rig.bindery('wait', 'web', `--kubeconfig=${rig.hub.kubeconfig}`, rig.timeout);
  await rollOut(rig, 'mended');
}

/** The policy keeps its strategy, so the edits of the later steps go through a rollout too. */
async function rollBack(rig: Rig) {
  const { host, hub, appNamespace } = rig;
  const rollout = (...args: string[]) => rig.bindery('rollout', ...args, 'web', `--kubeconfig=${hub.kubeconfig}`);
  const awaitReason = (reason: string) =>
    rig.eventually(async () => {
      const { conditions } = (await hub.get('bindingpolicy/web')).status;
      const rolledOut = conditions.find(({ type }: Json) => type === 'RolledOut');
      assert.equal(rolledOut.reason, reason);
      return rolledOut.message;
    });
  const inProduction = async () =>
    (await hub.list('manifestworks', 'production')).map(({ metadata, spec }) => [metadata.generation, spec]);
  const scriptOn = async (side: Cluster) =>
    (await side.get('deployment/web', appNamespace)).spec.template.spec.containers[0].command.at(-1);

  await hub.apply([mailboxOnly('production'), canaryFirst('careful', { ring: 'canary' })]);
  await hub.kubectl(['label', `managedcluster/${MEMBER}`, 'ring=canary']);
  await rig.eventually(async () => assert.match(JSON.stringify(await inProduction()), /mended/));
  await hub.kubectl(['annotate', 'bindingpolicy/web', 'bindery.dev/rollout=careful']);
  await rig.eventually(async () => {
    for (const { metadata } of await hub.list('manifestworks', 'production'))
      assert.ok(metadata.annotations['bindery.dev/revision']);
  });
  const before = { production: await inProduction(), script: await scriptOn(host) };

  await hub.apply(application(appNamespace, rig.image, 'broken', CRASH));
  await assert.rejects(rollout('status', rig.timeout), (error: Json) => {
    assert.match(error.message, CRASHED);
    return error.cause.code === 1;
  });
  assert.match(await awaitReason('RolledBack'), CRASHED);
  assert.deepEqual({ production: await inProduction(), script: await scriptOn(host) }, before);
  assert.equal(await scriptOn(hub), CRASH);
  await rig.eventually(async () => assert.equal(await askApplication(rig), 'mended'));
  assert.match(await rollout('history'), /RolledBack.*deployments.apps \S+\/web/);

  await hub.kubectl(['delete', 'managedcluster/production', rig.timeout]);
  await hub.apply(application(appNamespace, rig.image, 'staged'));
  await rollout('status', rig.timeout);
  await rig.eventually(async () => assert.equal(await askApplication(rig), 'staged'));
}

async function protectRelease(rig: Rig) {
  const { host, hub, namespace } = rig;
  const before = await host.get(`namespace/${namespace}`);
  const labels = { app: 'misplaced' };
  const stray = { apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: 'stray', namespace, labels } };
  await hub.apply([namespaceNamed(namespace, labels), stray, policyFor('misplaced')]);
  await rig.eventually(async () => {
    const { status } = await hub.get('bindingpolicy/misplaced');
    const ready = status.conditions.find(({ type }: Json) => type === 'Ready');
    assert.equal(ready.status, 'False');
    assert.match(ready.message, /stray is not delivered: host runs a hub in namespace/);
  });
  assert.equal(await host.get('configmap/stray', namespace), undefined);
  // Only the hub's controller manager can finish the deletion of a Namespace.
  await hub.kubectl(['delete', 'bindingpolicy/misplaced', `namespace/${namespace}`, rig.timeout]);
  assert.deepEqual(await host.get(`namespace/${namespace}`), before);
}

async function useWebhooks(rig: Rig) {
  const invalid = { ...policyFor('invalid'), spec: { downsync: [{}] } };
  const registration = { ...addOn('defaulted')[1], spec: { resources: [{ kind: 'Extension', type: 'dns' }] } };
  // A call that fails is passed over, so each is tried until a replica answers.
  await rig.eventually(async () => {
    await assert.rejects(rig.hub.apply([invalid], '--dry-run=server'), /admission webhook .* denied the request/);
    const stored = JSON.parse(await rig.hub.apply([registration], '--dry-run=server', '-o', 'json'));
    assert.equal(stored.spec.resources[0].reconcileTimeout, '3m0s');
  });
}

async function consultDoctor(rig: Rig) {
  const servers = [`--kubeconfig=${rig.hub.kubeconfig}`, `--cluster-kubeconfig=${rig.host.kubeconfig}`];
  // That check is about the cluster's own webhooks, which are not this suite's to judge.
  await rig.bindery('doctor', ...servers, '--skip=hub-pods');
}

async function installAddOn(rig: Rig) {
  await rig.hub.apply(addOn(rig.namespace));
  await rig.eventually(async () => {
    assert.deepEqual((await rig.host.get('configmap/rendered', rig.addOnNamespace))?.data, { member: MEMBER });
  });
  await rig.hub.kubectl(['delete', `controllerregistration/${rig.namespace}`, rig.timeout]);
  assert.equal(await rig.host.get('configmap/rendered', rig.addOnNamespace), undefined);
}

function kill(rig: Rig, component: string) {
  return survives(rig, `after-${component}`, async () => {
    const names = (await rig.pods(component)).map(({ metadata }) => metadata.name);
    await rig.host.kubectl(['delete', 'pods', ...names, '-n', rig.namespace, '--force', '--grace-period=0']);
  });
}

function restartHub(rig: Rig) {
  return survives(rig, 'after-restart', async () => {
    await rig.host.kubectl(['delete', 'pod/bindery-hub-0', '-n', rig.namespace, rig.timeout]);
  });
}

function upgrade(rig: Rig) {
  return survives(rig, 'after-upgrade', async () => {
    const [keys, replicas, hub] = await Promise.all([keysOf(rig), rig.pods('controller'), rig.pods('hub')]);
    await rig.deploy('upgrade', { podAnnotations: { upgraded: 'true' } });
    await rig.eventually(async () => {
      const old = uidsOf(await rig.pods('controller')).filter((uid) => uidsOf(replicas).includes(uid));
      assert.deepEqual(old, []);
    });
    assert.deepEqual(uidsOf(await rig.pods('hub')), uidsOf(hub));
    assert.ok((await keysOf(rig)) === keys, "The hub's keys have changed.");
    await assert.rejects(rig.deploy('upgrade', { hub: { enabled: false } }), /cannot be turned off/);
  });
}

function reinstall(rig: Rig) {
  return survives(rig, 'after-reinstall', async () => {
    const keys = await keysOf(rig);
    await uninstall(rig);
    assert.equal(await askApplication(rig), 'after-upgrade');
    await rig.deploy('install');
    assert.ok((await keysOf(rig)) === keys, "The hub's keys have changed.");
  });
}

async function remove(rig: Rig) {
  await rig.hub.kubectl(['delete', 'bindingpolicy/web', rig.timeout]);
  await rig.eventually(async () => assert.equal(await rig.host.get(`namespace/${rig.appNamespace}`), undefined));
  await rig.bindery(
    'leave',
    MEMBER,
    `--its-kubeconfig=${rig.hub.kubeconfig}`,
    `--cluster-kubeconfig=${rig.host.kubeconfig}`,
  );
  assert.equal(await rig.host.get(`serviceaccount/${rig.account}`, 'bindery-system'), undefined);
}

async function uninstall(rig: Rig) {
  await rig.helm(['uninstall', 'bindery']);
  await rig.eventually(async () => {
    const types = 'pods,deployments,statefulsets,services,serviceaccounts,secrets,persistentvolumeclaims';
    const left = await rig.host.list(types, rig.namespace, 'app.kubernetes.io/name=bindery');
    const names = left.map(({ kind, metadata }) => `${kind}/${metadata.name}`);
    assert.deepEqual(names.sort(), ['PersistentVolumeClaim/bindery-hub', 'Secret/bindery-hub-keys']);
  });
}

/** After `disturb`, an edit arrives, the webhooks answer, and no object of the application was made anew on either side. */
async function survives(rig: Rig, greeting: string, disturb: () => Promise<void>) {
  const objectsOn = async (side: 'hub' | 'host') =>
    uidsOf(await rig[side].list('deployments,services,configmaps', rig.appNamespace, 'app=web'));
  const uids = () => Promise.all([objectsOn('hub'), objectsOn('host')]);
  const before = await uids();
  assert.equal(before.flat().length, 6);
  await disturb();
  await rig.awaitHub();
  await rollOut(rig, greeting);
  await expectShardsShared(rig);
  await useWebhooks(rig);
  assert.deepEqual(await uids(), before);
}

async function rollOut(rig: Rig, greeting: string) {
  await rig.hub.apply(application(rig.appNamespace, rig.image, greeting));
  await waitUntilHealthy(rig);
  const rollout = await rig.host.kubectl([
    'rollout',
    'status',
    'deployment/web',
    '-n',
    rig.appNamespace,
    '--watch=false',
  ]);
  assert.match(rollout, /successfully rolled out/);
  await rig.eventually(async () => assert.equal(await askApplication(rig), greeting));
}

function waitUntilHealthy(rig: Rig) {
  return rig.bindery('wait', 'web', '--healthy', `--kubeconfig=${rig.hub.kubeconfig}`, rig.timeout);
}

/** Prints what the URL answers, as a Pod of the Deployment sees it. */
function fetchFrom(rig: Rig, namespace: string, deployment: string, url: string) {
  const script = `fetch('${url}').then((response) => response.text()).then((text) => process.stdout.write(text))`;
  return rig.host.kubectl(['exec', `deployment/${deployment}`, '-n', namespace, '--', 'node', '-e', script]);
}

function askApplication(rig: Rig) {
  return rig.eventually(() => fetchFrom(rig, rig.appNamespace, 'web', 'http://web:8080/'));
}

/** The replicas that run now, and no others, have found each other through Redis and hold all the shards. */
function expectShardsShared(rig: Rig) {
  return rig.eventually(async () => {
    const text = await fetchFrom(rig, rig.namespace, 'bindery', 'http://127.0.0.1:8082/api/v1/replicas');
    const { items, partial } = JSON.parse(text);
    const owners = items.filter(({ shards }: Json) => shards > 0).map(({ id }: Json) => id);
    const names = (await rig.pods('controller')).map(({ metadata }) => metadata.name);
    assert.deepEqual({ owners: owners.sort(), partial }, { owners: names.sort(), partial: false });
  });
}

/** As text, to be compared without an assertion printing it. */
async function keysOf(rig: Rig): Promise<string> {
  return JSON.stringify((await rig.host.get('secret/bindery-hub-keys', rig.namespace)).data);
}
