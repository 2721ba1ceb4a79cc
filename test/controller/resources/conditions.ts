import { test } from 'vitest';
import { type Json } from '../../support/api.js';
import { expectGoneFrom } from '../../support/members.js';
import { cm, configMap, hub, manage, meta, mr, reports, scene, settles, start, WEB, workload } from './setting.js';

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
