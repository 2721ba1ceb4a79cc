import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { expect, onTestFinished, test } from 'vitest';
import { findBinary } from '../../../src/tools/sandbox/binaries.js';
import { eventually, until, type Json } from '../../support/api.js';
import { addMember, expectOn } from '../../support/members.js';
import { NAMESPACES, POLICIES, useScene } from '../../support/scene.js';
import { useClusters, type TestCluster } from '../../support/servers.js';
import { condition, COUNT, CRDS, MULTI, podTemplate, rolledOut, SINGLETON, useStatus } from './return-support.js';

const { hub, east, west } = useClusters({ hub: {}, east: {}, west: {} });
const scene = useScene(hub);
const status = useStatus(scene);

function kubectl(...args: string[]) {
  const options = [`--kubeconfig=${hub.kubeconfig}`, `--cache-dir=${hub.sandbox.dir}/kubectl`, '-n', scene.namespace];
  return promisify(execFile)(findBinary('kubectl')!, [...options, ...args]);
}
const rollout = async () => (await kubectl('rollout', 'status', 'deploy/web', '--watch=false')).stdout;
const isAvailable = () =>
  kubectl('wait', 'deploy/web', '--for=condition=Available', '--timeout=0').then(
    () => true,
    (error) => (/condition not met/.test(error.stderr) ? false : Promise.reject(error)),
  );

let marks = 0;

/** Until then Bindery does not know which of the member's generations is the hub's, and claims none. */
function applied(member: TestCluster) {
  const isApplied = ({ metadata, status }: Json) => status?.conditions?.[0].observedGeneration === metadata.generation;
  return until(async () => (await scene.works(member === east ? 'east' : 'west')).some(isApplied));
}

/** Reports a finished rollout with a new mark in it. Returns the hub's observedGeneration once it shows the mark. */
async function observedAfter(member: TestCluster, observedGeneration: number) {
  const mark = { unavailableReplicas: ++marks };
  await applied(member);
  await status.report(member, status.path('web'), { ...rolledOut(observedGeneration), ...mark });
  return (await expectOn(hub, status.path('web'), { status: mark })).status.observedGeneration;
}

const edit = (image: string) => hub.api.patch(status.path('web'), { spec: { template: podTemplate(image) } });
const expectImage = (member: TestCluster, image: string) =>
  expectOn(member, status.path('web'), { spec: { template: podTemplate(image) } });

async function singleton(member: { kubeconfig: string } = east, more: Json = {}) {
  await addMember(scene, 'east', member, { size: 'small' });
  await scene.policy('web', [status.clause({ ...SINGLETON, ...more })]);
  await scene.start();
}

test('kubectl finishes only when every member has rolled out this generation, though each counts apart', async () => {
  const web = await status.deployment('web', {}, 'zero');
  await edit('one');
  await west.api.create(NAMESPACES, { metadata: { name: scene.namespace } });
  await status.deployment('web', {}, 'old', west);
  for (const image of ['older', 'oldest']) await west.api.patch(web, { spec: { template: podTemplate(image) } });
  const proxy = await scene.proxy(west);
  await addMember(scene, 'east', east);
  await addMember(scene, 'west', proxy);
  await scene.policy('web', [status.clause(MULTI)]);
  await scene.start();
  const { generation } = (await expectImage(west, 'one')).metadata;
  expect(generation).toBe(4);
  await observedAfter(east, 1);
  expect(await observedAfter(west, 4)).toBe(2);
  expect([await rollout(), await isAvailable()]).toEqual([expect.stringContaining('successfully'), true]);

  const hold = proxy.hold(({ isWrite }) => isWrite);
  await edit('two');
  const waiting = [
    kubectl('rollout', 'status', 'deploy/web', '--timeout=100s'),
    kubectl('wait', 'deploy/web', '--for=condition=Available', '--timeout=100s'),
  ];
  onTestFinished(() => waiting.forEach(({ child }) => child.kill()));
  await expectImage(east, 'two');
  expect(await observedAfter(east, 2)).toBe(2);
  hold.remove();
  await expectImage(west, 'two');
  expect(await observedAfter(west, 4)).toBe(2);
  expect([await rollout(), await isAvailable()]).toEqual([expect.stringContaining('Waiting'), false]);

  await status.report(west, web, { ...rolledOut(5), replicas: 2, unavailableReplicas: ++marks });
  await expectOn(hub, web, { status: { unavailableReplicas: marks } });
  expect(await rollout()).toContain('Waiting');
  expect(waiting[0]!.child.exitCode).toBeNull();
  expect(await observedAfter(west, 5)).toBe(3);
  await Promise.all(waiting);
});

test('kubectl does not take the status of a copy that was there before for that of the first generation', async () => {
  await east.api.create(NAMESPACES, { metadata: { name: scene.namespace } });
  await status.deployment('web', {}, 'old', east);
  await status.deployment('web');
  await singleton();
  await expectImage(east, 'one');
  expect(await observedAfter(east, 1)).toBeUndefined();
  expect([await rollout(), await isAvailable()]).toEqual([expect.stringContaining('Waiting'), false]);
  expect(await observedAfter(east, 2)).toBe(1);
  expect(await isAvailable()).toBe(true);
});

test('an edit that changes nothing delivered is observed unaided, and one that a transform lets by is not', async () => {
  const web = await status.deployment('web');
  await status.transform(['$.spec.minReadySeconds']);
  await singleton();
  await observedAfter(east, 1);
  await hub.api.patch(web, { spec: { minReadySeconds: 5 } });
  await expectOn(hub, web, { status: { observedGeneration: 2 } });
  await edit('two');
  await expectImage(east, 'two');
  expect(await observedAfter(east, 1)).toBe(2);
  expect(await observedAfter(east, 2)).toBe(3);
});

test('a singleton Job that changes clusters completes on the hub', async () => {
  const jobs = `/apis/batch/v1/namespaces/${scene.namespace}/jobs`;
  const template = { spec: { restartPolicy: 'Never', containers: [{ name: 'c', image: 'one' }] } };
  await hub.api.create(jobs, { metadata: { name: 'once' }, spec: { template } });
  await Promise.all([addMember(scene, 'east', east, { at: 'east' }), addMember(scene, 'west', west, { at: 'west' })]);
  const on = (at: string) => ({ clusterSelectors: [{ matchLabels: { at } }] });
  await scene.policy('once', [{ resources: ['jobs'], namespaces: [scene.namespace], ...SINGLETON }], on('east'));
  await scene.start();
  await status.report(east, `${jobs}/once`, { startTime: '2026-01-01T00:00:00Z', active: 1 });
  await expectOn(hub, `${jobs}/once`, { status: { active: 1 } });
  await hub.api.patch(`${POLICIES}/once`, { spec: on('west') });
  const times = { startTime: '2026-01-02T00:00:00Z', completionTime: '2026-01-02T00:01:00Z' };
  const conditions = ['SuccessCriteriaMet', 'Complete'].map((type) => condition(type, 'True'));
  await status.report(west, `${jobs}/once`, { ...times, succeeded: 1, conditions });
  await expectOn(hub, `${jobs}/once`, { status: { succeeded: 1, completionTime: times.completionTime } });
});

test('a template is observed once the member has observed its expansion', async () => {
  const annotations = { 'control.kubestellar.io/expand-templates': 'true' };
  const web = await status.deployment('web', { annotations }, 'one-{{.size}}');
  await singleton();
  await status.report(east, web, rolledOut(1));
  await expectOn(hub, web, { status: { observedGeneration: 1 } });
  await edit('two-{{.size}}');
  await expectImage(east, 'two-small');
  expect(await observedAfter(east, 1)).toBe(1);
  expect(await observedAfter(east, 2)).toBe(2);
});

test('neither a label edit nor an autoscaler undoes a finished rollout, or holds up the next', async () => {
  const web = await status.deployment('web');
  await singleton();
  await observedAfter(east, 1);
  const history = await status.history();
  await hub.api.patch(web, { metadata: { labels: { team: 'a' } } });
  await expectOn(east, web, { metadata: { labels: { team: 'a' } } });
  await east.api.patch(`${web}/scale?fieldManager=autoscaler`, { spec: { replicas: 3 } });
  expect(await observedAfter(east, 1)).toBe(1);
  expect(history.events.filter(({ object }) => object.status.observedGeneration !== 1)).toEqual([]);

  await edit('two');
  const { metadata, spec } = await expectImage(east, 'two');
  expect([spec.replicas, await observedAfter(east, metadata.generation - 1)]).toEqual([3, 1]);
  expect(await observedAfter(east, metadata.generation)).toBe(2);
});

test('an edit of a createOnly object is never observed', async () => {
  await status.deployment('web');
  await singleton(east, { createOnly: true });
  expect(await observedAfter(east, 1)).toBe(1);
  await edit('two');
  await eventually(async () => expect(JSON.stringify(await scene.manifests('east'))).toContain('"two"'));
  expect(await observedAfter(east, 1)).toBe(1);
});

test('a pull member has seen a generation once its work is applied and its own generation has risen', async () => {
  const web = await status.deployment('web');
  await scene.cluster('pull');
  await scene.policy('web', [status.clause(SINGLETON)]);
  await scene.start();
  await status.addOn('pull', 'web', rolledOut(7));
  expect((await expectOn(hub, web, { status: { replicas: 1 } })).status.observedGeneration).toBeUndefined();
  await status.agentApplies('pull', '"one"');
  await expectOn(hub, web, { status: rolledOut(1) });
  await edit('two');
  await status.agentApplies('pull', '"two"');
  await status.addOn('pull', 'web', rolledOut(7, 2));
  await expectOn(hub, web, { status: rolledOut(1, 2) });
  await status.addOn('pull', 'web', rolledOut(8, 2));
  await expectOn(hub, web, { status: rolledOut(2, 2) });
});

async function define(kind: string, subresources: Json, clusters: TestCluster[]) {
  const plural = `${kind.toLowerCase()}s`;
  const schema = { openAPIV3Schema: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true } };
  const versions = [{ name: 'v1', served: true, storage: true, subresources, schema }];
  const spec = { group: 'example.com', scope: 'Namespaced', names: { kind, plural }, versions };
  const collection = `/apis/example.com/v1/namespaces/${scene.namespace}/${plural}`;
  for (const { api } of clusters) {
    await api.create(CRDS, { metadata: { name: `${plural}.example.com` }, spec });
    await until(() => api.find(collection));
  }
  return { plural, collection };
}

test.each([
  ['with', 'Widget', { status: {} }],
  ['without', 'Gadget', undefined],
])(
  "conditions of a custom resource %s the status subresource have the hub's generation",
  async (_, kind, subresources) => {
    const { plural, collection } = await define(kind, subresources, [hub, east]);
    const path = `${collection}/one`;
    await hub.api.create(collection, { apiVersion: 'example.com/v1', kind, metadata: { name: 'one' }, spec: { n: 1 } });
    await hub.api.patch(path, { spec: { n: 2 } });
    await singleton(east, { resources: [plural] });
    /** How far the hub's condition is behind, once the member's is that far behind its own generation. */
    const lagAfter = async (lag: number) => {
      await applied(east);
      const { generation } = (await east.api.get(path)).metadata;
      const observedGeneration = generation + (subresources ? 0 : 1) - lag;
      const reported = { mark: ++marks, conditions: [condition('Ready', 'True', { observedGeneration })] };
      await east.api.patch(subresources ? `${path}/status` : path, { status: reported });
      const object = await expectOn(hub, path, { status: { mark: marks } });
      return object.metadata.generation - object.status.conditions[0].observedGeneration;
    };
    await expectOn(east, path);
    expect(await lagAfter(0)).toBe(0);
    await hub.api.patch(path, { spec: { n: 3 } });
    await expectOn(east, path, { spec: { n: 3 } });
    expect(await lagAfter(2)).toBeGreaterThan(0);
    expect(await lagAfter(0)).toBe(0);
    const { metadata } = await hub.api.get(path);
    await kubectl('wait', `${plural}.example.com/one`, '--for=condition=Ready', '--timeout=0');
    await status.sentinel();
    expect((await hub.api.get(path)).metadata.resourceVersion).toBe(metadata.resourceVersion);
  },
);

test('the status of a Namespace, a CRD or a ResourceQuota is never written', async () => {
  await define('Gizmo', undefined, [hub]);
  const paths = [`${NAMESPACES}/${scene.namespace}`, `${CRDS}/gizmos.example.com`, scene.path('resourcequotas', 'q')];
  await hub.api.create(scene.path('resourcequotas'), { metadata: { name: 'q' }, spec: { hard: { pods: '1' } } });
  const proxy = await scene.proxy();
  await addMember(scene, 'east', east);
  const resources = ['namespaces', 'customresourcedefinitions', 'resourcequotas'];
  await scene.policy('kinds', [{ resources, objectNames: [scene.namespace, 'gizmos.example.com', 'q'], ...SINGLETON }]);
  await scene.start({ wds: proxy.kubeconfig });
  for (const path of paths) await expectOn(hub, path, { metadata: { labels: { [COUNT]: '1' } } });
  await status.report(east, scene.path('resourcequotas', 'q'), { hard: { pods: '1' }, used: { pods: '1' } });
  await eventually(async () =>
    expect((await status.workStatuses()).filter((report) => report.status?.used)).toHaveLength(1),
  );
  await eventually(async () => expect((await status.workStatuses()).filter((report) => report.status)).toHaveLength(3));
  await hub.api.delete('/apis/control.kubestellar.io/v1alpha1/bindingpolicies/kinds');
  for (const path of paths) await until(async () => !(await hub.api.get(path)).metadata.labels?.[COUNT]);
  expect(proxy.requests.filter(({ path }) => paths.some((of) => path === `${of}/status`))).toEqual([]);
});
