import { expect, test } from 'vitest';
import { eventually, until, type Json } from '../../../support/api.js';
import { expectGoneFrom } from '../../../support/members.js';
import {
  cm,
  configMap,
  G,
  hub,
  manage,
  meta,
  mr,
  put,
  reports,
  scene,
  settles,
  start,
  WEB,
  workload,
} from './setting.js';

test('deletion waits for finalizers and refusals, unless told when to stop waiting', async () => {
  const proxy = await scene.proxy();
  await start({}, { wds: proxy.kubeconfig });
  const sticky = (name: string, options?: Json) => ({
    ...configMap(name),
    metadata: { ...meta(name, options), finalizers: ['example.com/hold'] },
  });
  await manage([sticky('a'), sticky('b', { 'finalize-deletion-after': '1s' })]);
  await settles(['a', 'b']);
  const refusal = proxy.answer(({ method, path }) => method === 'DELETE' && path === cm('a'), 403);
  await hub.api.delete(mr());
  await reports('DeletionFailed', /\/a: .*403/);
  refusal.remove();
  await expectGoneFrom(hub, cm('b'));
  await reports('DeletionPending', /\/a waits for example.com\/hold\.$/);
  await hub.api.patch(cm('a'), { metadata: { finalizers: null } });
  await expectGoneFrom(hub, mr());
});

test("health follows the objects' status", async () => {
  await start();
  await manage([workload('StatefulSet', {}, { 'skip-health-check': 'true' }), workload('Deployment')]);
  await reports('DeploymentUnhealthy');
  await reports('DeploymentProgressing');
  const conditions = [
    { type: 'Available', status: 'True' },
    { type: 'Progressing', status: 'True', reason: 'NewReplicaSetAvailable' },
  ];
  await hub.api.patch(`${WEB()}/status`, { status: { observedGeneration: 1, conditions } });
  await reports('ResourcesHealthy');
  await reports('ResourcesRolledOut');
});

/** Waits for the status and reason of Applied, Healthy and Progressing. */
function expectConditions(...expected: string[]) {
  return eventually(async () => {
    const { status } = await hub.api.get(mr());
    expect(status.conditions.map((each: Json) => `${each.status} ${each.reason}`)).toEqual(expected);
  });
}

const DELETING = ['Progressing DeletionPending', 'False DeletionPending', 'True DeletionPending'];
const HOLD = 'example.com/hold';

test('a deleted one says so while its object is slow to go, and while another finalizer holds it', async () => {
  const proxy = await scene.proxy();
  await start({}, { wds: proxy.kubeconfig });
  await manage([configMap('a')]);
  await settles(['a']);
  const slow = proxy.hold(({ method }) => method === 'DELETE');
  await hub.api.delete(mr());
  await expectConditions(...DELETING);
  slow.remove();
  await expectGoneFrom(hub, mr());

  await hub.api.delete(scene.path('secrets', 'app'));
  await manage([]);
  await reports('ResourcesHealthy');
  await hub.api.patch(mr(), { metadata: { finalizers: [...(await hub.api.get(mr())).metadata.finalizers, HOLD] } });
  await hub.api.delete(mr());
  await until(async () => (await hub.api.get(mr())).metadata.finalizers.length === 1);
  await expectConditions(...DELETING);
  await hub.api.patch(mr(), { metadata: { finalizers: null } });
});

test('a Deployment progresses until its old Pods have gone, but for those that have ended', async () => {
  await hub.api.create(scene.path('serviceaccounts'), { metadata: { name: 'default' } });
  const deployment = workload('Deployment');
  const { metadata, spec } = deployment.spec.template;
  for (const name of ['new', 'old', 'evicted']) {
    await hub.api.create(scene.path('pods'), {
      metadata: { ...metadata, name, finalizers: name === 'old' ? [HOLD] : [] },
      spec,
    });
  }
  await hub.api.patch(`${scene.path('pods', 'evicted')}/status`, { status: { reason: 'Evicted' } });
  await hub.api.delete(scene.path('pods', 'old'));
  await start();
  await manage([deployment]);
  await settles(['web']);
  const conditions = [
    { type: 'Available', status: 'True' },
    { type: 'Progressing', status: 'True', reason: 'NewReplicaSetAvailable' },
  ];
  await hub.api.patch(`${WEB()}/status`, { status: { observedGeneration: 1, replicas: 1, conditions } });
  await reports('DeploymentProgressing', /still has 1 old Pod/);
  await hub.api.patch(scene.path('pods', 'old'), { metadata: { finalizers: null } });
  await reports('ResourcesRolledOut');
});

test('nothing reads as healthy or rolled out while an apply fails or a pruned object is going', async () => {
  await start();
  await manage([{ ...configMap('a'), data: { 'not a key': '' } }]);
  await expectConditions('False ApplyFailed', 'False ConfigMapMissing', 'Unknown ChecksPending');
  await put([{ ...configMap('a'), metadata: { ...meta('a'), finalizers: [HOLD] } }]);
  await settles(['a']);
  await put([]);
  await reports('DeletionPending', /waits for/);
  await expectConditions('Progressing DeletionPending', 'Unknown ChecksPending', 'Unknown ChecksPending');
  await hub.api.patch(cm('a'), { metadata: { finalizers: null } });
  await expectConditions('True ApplySucceeded', 'True ResourcesHealthy', 'False ResourcesRolledOut');
});

test('a request to reconcile is taken off, and an ignored object loses its origin', async () => {
  await start();
  await manage([configMap('a')]);
  await settles(['a']);
  await hub.api.patch(mr(), { metadata: { annotations: { 'gardener.cloud/operation': 'reconcile' } } });
  await until(async () => (await hub.api.get(mr())).metadata.annotations === undefined);
  await put([configMap('a', '2', { mode: 'Ignore' })]);
  await until(async () => !(`${G}origin` in (await hub.api.get(cm('a'))).metadata.annotations));
  expect((await hub.api.get(cm('a'))).data).toEqual({ value: '1' });
});
