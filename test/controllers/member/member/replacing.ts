import { describe, expect, test } from 'vitest';
import { until, type Json } from '../../../support/api.js';
import { expectOn } from '../../../support/members.js';
import { deliver, east, inGroup, meta, passSentinel, ready, scene, WEB } from './setting.js';
import { annotatePolicy, app, deployment, deployments, expectNotReady, install } from './workloads.js';

const bindings = () => inGroup('rbac.authorization.k8s.io/v1', 'rolebindings');
const binding = (role: string) => ({
  metadata: meta('x'),
  roleRef: { apiGroup: 'rbac.authorization.k8s.io', kind: 'ClusterRole', name: role },
});
const selecting = (tier: string) => {
  const template = { metadata: { labels: { tier } }, spec: { containers: [app()] } };
  return deployment('x', undefined, { selector: { matchLabels: { tier } }, template });
};
const service = (spec: Json) => ({ metadata: meta('x'), spec: { ports: [{ port: 80 }], ...spec } });
const claim = (mode: string) => ({
  metadata: meta('x'),
  spec: { accessModes: [mode], resources: { requests: { storage: '1Gi' } } },
});
const uidOn = async (collection: string) => (await east.api.get(`${collection}/x`)).metadata.uid;

/** Delivers one object, and replaces it on the hub while Bindery is down, so that it is never seen to be absent. */
async function replaceOnHub(collection: string, before: Json, after: Json, options = {}) {
  await scene.api.create(collection, before);
  const { controller } = await deliver([collection.split('/').at(-1)!]);
  await ready();
  const uid = await uidOn(collection);
  await controller.stop();
  await scene.api.patch(`${collection}/x`, { metadata: { finalizers: null } });
  await scene.api.delete(`${collection}/x`);
  await scene.api.create(collection, after);
  return { uid, controller: await scene.start(options) };
}

describe('a change of an immutable field', () => {
  test.each([
    ['a RoleBinding', bindings, () => binding('edit'), () => binding('view')],
    ['a Deployment', deployments, () => selecting('a'), () => selecting('b')],
    ['a Service', () => scene.path('services'), () => service({}), () => service({ clusterIP: 'None' })],
    [
      'a headless Service',
      () => scene.path('services'),
      () => service({ clusterIP: 'None' }),
      () => service({ selector: WEB }),
    ],
  ])('%s that is replaced on the hub is made anew', async (_kind, collection, before, after) => {
    const { uid } = await replaceOnHub(collection(), before(), after());
    await expectOn(east, `${collection()}/x`, after());
    expect(await uidOn(collection())).not.toBe(uid);
    await ready();
  });

  test.each([
    ['a StatefulSet', () => inGroup('apps/v1', 'statefulsets'), () => selecting('a'), () => selecting('b')],
    [
      'a LoadBalancer Service',
      () => scene.path('services'),
      () => service({ type: 'LoadBalancer' }),
      () => service({ clusterIP: 'None' }),
    ],
  ])('%s needs the annotation, and status says so', async (_kind, collection, before, after) => {
    const { uid } = await replaceOnHub(collection(), before(), after());
    await expectNotReady(/annotated bindery.dev\/recreate: "true"/);
    expect(await uidOn(collection())).toBe(uid);
    await annotatePolicy({ 'bindery.dev/recreate': 'true' });
    await expectOn(east, `${collection()}/x`, after());
    await ready();
  });

  test('an adopted object needs the annotation too', async () => {
    const { metadata } = await install(deployments(), selecting('theirs'));
    await scene.api.create(deployments(), selecting('ours'));
    await deliver(['deployments']);
    await expectNotReady(/Bindery did not create it.*bindery.dev\/recreate/);
    expect(await uidOn(deployments())).toBe(metadata.uid);
    await scene.api.patch(`${deployments()}/x`, { metadata: { annotations: { 'bindery.dev/recreate': 'true' } } });
    await expectOn(east, `${deployments()}/x`, selecting('ours'));
  });

  test('a claim is never made anew', async () => {
    const claims = scene.path('persistentvolumeclaims');
    const after = {
      ...claim('ReadWriteMany'),
      metadata: { ...meta('x'), annotations: { 'bindery.dev/recreate': 'true' } },
    };
    const { uid } = await replaceOnHub(claims, claim('ReadWriteOnce'), after);
    await expectNotReady(/never deletes a PersistentVolumeClaim/);
    expect((await east.api.get(`${claims}/x`)).metadata).toMatchObject({ uid });
    expect((await east.api.get(`${claims}/x`)).metadata.deletionTimestamp).toBeUndefined();
  });

  test('nothing is deleted for a replacement that the member would refuse', async () => {
    const services = scene.path('services');
    await install(services, { metadata: { name: 'other' }, spec: { clusterIP: '10.96.0.77', ports: [{ port: 80 }] } });
    const { uid } = await replaceOnHub(services, service({}), service({ clusterIP: '10.96.0.77' }));
    await expectNotReady(/services scene-\d+\/x: .*10\.96\.0\.77/);
    await passSentinel();
    expect(await uidOn(services)).toBe(uid);
  });

  test('a Job is not deleted for one that the member would refuse', async () => {
    const jobs = inGroup('batch/v1', 'jobs');
    const job = { metadata: meta('x'), spec: { template: { spec: { containers: [app()], restartPolicy: 'Never' } } } };
    await scene.api.create(jobs, job);
    const { proxy, controller } = await deliver(['jobs']);
    await ready();
    const uid = await uidOn(jobs);
    await controller.stop();
    await scene.api.delete(`${jobs}/x`, { propagationPolicy: 'Background' });
    await scene.api.create(jobs, job);
    const denial = proxy.answer(({ method, url }) => method === 'POST' && url.includes('/jobs'), 403);
    await scene.start();
    await expectNotReady(/Cannot create jobs/);
    expect(await uidOn(jobs)).toBe(uid);
    denial.remove();
    await ready();
    expect(await uidOn(jobs)).not.toBe(uid);
  });

  test('a Job is not run again for a hub object that is older than it', async () => {
    const jobs = inGroup('batch/v1', 'jobs');
    const job = (image: string) => ({
      metadata: meta('x'),
      spec: { template: { spec: { containers: [app({ image })], restartPolicy: 'Never' } } },
    });
    await scene.api.create(jobs, job('app:2'));
    const { controller } = await deliver(['jobs']);
    await ready();
    await controller.stop();
    // A snapshot takes the hub's revisions back, so that the stamp's is the later one.
    const { uid, annotations } = (await east.api.get(`${jobs}/x`)).metadata;
    const stamp = annotations['bindery.dev/applied'].split(' ').with(3, '999999999').join(' ');
    await east.api.patch(`${jobs}/x`, { metadata: { annotations: { 'bindery.dev/applied': stamp } } });
    await scene.api.delete(`${jobs}/x`, { propagationPolicy: 'Background' });
    await scene.api.create(jobs, job('app:1'));
    // A member actor that saw the old work first would write its own stamp back.
    const hubSide = await scene.start({ controllers: ['binding', 'transport'] });
    await until(async () => JSON.stringify(await scene.works('east')).includes('app:1'));
    await hubSide.stop();
    await scene.start();
    await expectNotReady(/It has run already/);
    expect(await uidOn(jobs)).toBe(uid);
  });

  test('a replacement waits while removals are held', async () => {
    const held = { holdRemovals: true };
    const { uid, controller } = await replaceOnHub(bindings(), binding('edit'), binding('view'), held);
    await expectNotReady(/made anew, which waits.*hold-removals/);
    expect(await uidOn(bindings())).toBe(uid);
    await controller.stop();
    await scene.start();
    await expectOn(east, `${bindings()}/x`, binding('view'));
  });
});
