import { describe, expect, test } from 'vitest';
import { binderyOn } from '../../../cli/command.js';
import { expectOn } from '../../../support/members.js';
import { POLICIES } from '../../../support/scene.js';
import { configMap, deliver, east, meta, passSentinel, ready, relabel, scene } from './setting.js';
import {
  annotatePolicy,
  app,
  deployment,
  deployments,
  editOnMember,
  env,
  expectNotReady,
  expectPart,
  expectRest,
  expectSilentRestart,
  install,
  podOf,
  withPod,
} from './workloads.js';

const path = () => `${deployments()}/d`;
const containersOf = (object) => podOf(object).containers.map(({ name, env }) => ({ name, env }));

describe('adopting', () => {
  test.each(['kubectl-client-side-apply', 'helm'])(
    'what the hub had and dropped goes although %s wrote it too, and what it never had stays',
    async (manager) => {
      const sidecar = { name: 'sidecar', image: 'sidecar' };
      const probe = { livenessProbe: { tcpSocket: { port: 80 } } };
      const theirs = [app({ env: env('A=1', 'B=2', 'L=local'), ...probe }), { ...sidecar, args: ['local'] }];
      const { metadata } = await install(deployments(), deployment('d', { containers: theirs }), manager);
      const ours = [app({ env: env('A=1', 'B=2'), ...probe }), sidecar];
      await scene.api.create(deployments(), deployment('d', { containers: ours }));
      const delivery = await deliver(['deployments']);
      await ready();
      await expectSilentRestart(delivery);

      await scene.api.patch(path(), withPod({ containers: [app({ env: env('A=1') })] }));
      await expectPart(path(), containersOf, [{ name: 'app', env: env('A=1', 'L=local') }]);
      expect(podOf(await east.api.get(path())).containers[0].livenessProbe).toBeUndefined();

      await scene.api.delete(`${POLICIES}/web`);
      const marksOf = (object) =>
        JSON.stringify([object.metadata.labels, object.metadata.annotations]).match(/bindery/);
      await expectPart(path(), (object) => [object.metadata.uid, marksOf(object)], [metadata.uid, null]);
    },
  );

  test("of exclusive fields, the hub's choice alone remains", async () => {
    const livenessProbe = { tcpSocket: { port: 80 }, initialDelaySeconds: 7 };
    const fromField = { name: 'A', valueFrom: { fieldRef: { fieldPath: 'metadata.name' } } };
    const theirs = app({ livenessProbe, env: [fromField, ...env('L=local')] });
    await install(deployments(), deployment('d', { containers: [theirs], volumes: [{ name: 'v', emptyDir: {} }] }));
    const ours = app({ livenessProbe: { httpGet: { port: 80 } }, env: env('A=1') });
    const volumes = [{ name: 'v', hostPath: { path: '/data', type: '' } }];
    await scene.api.create(deployments(), deployment('d', { containers: [ours], volumes }));
    const delivery = await deliver(['deployments']);
    await ready();
    const pod = podOf(await east.api.get(path()));
    expect([pod.volumes, pod.containers[0].env]).toEqual([volumes, env('A=1', 'L=local')]);
    expect(pod.containers[0].livenessProbe).toMatchObject({ httpGet: { port: 80 }, initialDelaySeconds: 7 });
    expect(pod.containers[0].livenessProbe.tcpSocket).toBeUndefined();
    await expectSilentRestart(delivery);

    await scene.api.patch(path(), { spec: { strategy: { type: 'Recreate', rollingUpdate: null } } });
    await expectPart(path(), ({ spec }) => spec.strategy, { type: 'Recreate' });
  });

  test("a count is not lowered to what may be the hub's default, and status says so", async () => {
    await install(deployments(), deployment('d', undefined, { replicas: 6 }));
    await scene.api.create(deployments(), deployment('d'));
    const delivery = await deliver(['deployments']);
    const message = expect.stringMatching(/east: Deployment scene-\d+\/d: spec.replicas stays as it was found/);
    await scene.expectCondition('web', { type: 'Ready', status: 'True', message });
    for (const args of [['status'], ['explain', 'deployments/d', '-n', scene.namespace]]) {
      const { stdout } = await binderyOn(scene, args).ended;
      expect(stdout).toContain('spec.replicas stays as it was found');
    }
    await expectSilentRestart(delivery);
    await relabel(path(), { more: 'yes' });
    await expectOn(east, path(), { metadata: { labels: { more: 'yes' } }, spec: { replicas: 6 } });

    for (const replicas of [2, 1]) {
      await scene.api.patch(path(), { spec: { replicas } });
      await expectOn(east, path(), { spec: { replicas } });
    }
    await east.api.patch(`${path()}/scale?fieldManager=kubectl`, { spec: { replicas: 6 } });
    await expectOn(east, path(), { spec: { replicas: 1 } });
    await scene.expectCondition('web', {
      type: 'Ready',
      status: 'True',
      message: expect.not.stringMatching(/replicas/),
    });
  });

  test('strict drift removes what kubectl adds after the first apply, and nothing else', async () => {
    const secret = scene.path('secrets', 's');
    await install(scene.path('configmaps'), { metadata: { name: 'c' }, data: { found: 'x' } });
    await scene.api.create(scene.path('configmaps'), { metadata: meta('c'), data: { value: '1' } });
    await scene.api.create(scene.path('secrets'), { metadata: meta('s'), stringData: { key: 'value' } });
    await scene.api.create(deployments(), deployment('d'));
    const { proxy } = await deliver(['configmaps', 'secrets', 'deployments']);
    await ready();
    const byHand = (at: string, patch, manager = 'kubectl-edit') =>
      east.api.patch(`${at}?fieldManager=${manager}`, patch);
    await byHand(configMap('c'), { data: { early: 'x', ceded: 'x' } });
    await byHand(configMap('c'), { data: { operator: 'x' } }, 'operator');
    await passSentinel();
    await expectOn(east, configMap('c'), { data: { early: 'x' } });

    await annotatePolicy({ 'bindery.dev/drift': 'strict', 'bindery.dev/ignore-fields': 'data.ceded' });
    await byHand(configMap('c'), { data: { late: 'x', found: 'changed' } }, 'kubectl-client-side-apply');
    await expectPart(configMap('c'), ({ data }) => data, { value: '1', found: 'changed', ceded: 'x', operator: 'x' });

    const { data } = await east.api.get(configMap('c'));
    await east.api.replace(`${configMap('c')}?fieldManager=kubectl-replace`, {
      metadata: { name: 'c' },
      data: { ...data, stray: 'x' },
    });
    await expectPart(configMap('c'), (found) => found.data, data);

    await east.api.patch(configMap('c'), { data: { ceded: null, found: null } });
    await passSentinel();
    await byHand(configMap('c'), { data: { found: 'again' } });
    await expectPart(configMap('c'), (found) => found.data, { value: '1', operator: 'x' });
    await annotatePolicy({ 'bindery.dev/ignore-fields': null });
    await passSentinel();
    await byHand(secret, { data: { more: btoa('x') }, metadata: { labels: { stray: 'x' }, finalizers: ['a.b/c'] } });
    await expectPart(secret, ({ metadata }) => [metadata.labels.stray, metadata.finalizers], [undefined, ['a.b/c']]);
    await expectOn(east, secret, { data: { more: btoa('x') } });

    const annotations = { 'kubectl.kubernetes.io/restartedAt': 'now' };
    await editOnMember(
      path(),
      'kubectl-patch',
      { op: 'add', path: '/spec/template/metadata/annotations', value: { ...annotations, stray: 'x' } },
      { op: 'add', path: '/spec/template/spec/containers/0/env', value: env('X=1') },
      { op: 'add', path: '/spec/template/spec/containers/-', value: { name: 'debug', image: 'debug' } },
    );
    await expectPart(path(), containersOf, [{ name: 'app', env: undefined }]);
    expect((await east.api.get(path())).spec.template.metadata.annotations).toEqual(annotations);
    await expectRest(proxy);
  });

  test('a field that strict drift cannot remove is reported, and holds up no edit', async () => {
    const claim = scene.path('persistentvolumeclaims', 'c');
    const spec = { accessModes: ['ReadWriteOnce'], resources: { requests: { storage: '1Gi' } } };
    const annotations = { 'bindery.dev/drift': 'strict' };
    await scene.api.create(scene.path('persistentvolumeclaims'), { metadata: { ...meta('c'), annotations }, spec });
    await deliver(['persistentvolumeclaims']);
    await ready();
    await east.api.patch(`${claim}?fieldManager=kubectl-patch`, { spec: { volumeName: 'by-hand' } });
    await expectNotReady(/added with kubectl cannot be removed. Cede them/);
    await relabel(claim, { more: 'yes' });
    await expectOn(east, claim, { metadata: { labels: { more: 'yes' } } });
    await annotatePolicy({ 'bindery.dev/ignore-fields': 'spec.volumeName' });
    await ready();
  });
});
