import { describe, expect, test } from 'vitest';
import { expectOn } from '../../../support/members.js';
import { configMap, deliver, east, HOOKS, inGroup, meta, passSentinel, ready, relabel, scene } from './setting.js';
import {
  annotatePolicy,
  app,
  deployment,
  deployments,
  editOnMember,
  expectNotReady,
  expectPart,
  expectRest,
  install,
  podOf,
  withPod,
} from './workloads.js';

const path = () => `${deployments()}/d`;

async function expectEditArrives(at: string, like = {}) {
  const { uid } = (await east.api.get(at)).metadata;
  await relabel(at, { more: 'yes' });
  await expectOn(east, at, { metadata: { uid, labels: { more: 'yes' } }, ...like });
  await ready();
}

describe('fields that the member keeps', () => {
  test.each(['before', 'after'])('a count that is edited %s its autoscaler has gone arrives', async (when) => {
    const autoscalers = inGroup('autoscaling/v1', 'horizontalpodautoscalers');
    const scaleTargetRef = { apiVersion: 'apps/v1', kind: 'Deployment', name: 'd' };
    await install(autoscalers, { metadata: { name: 'd' }, spec: { scaleTargetRef, maxReplicas: 9 } });
    await scene.api.create(deployments(), deployment('d', undefined, { replicas: 2 }));
    await deliver(['deployments']);
    await ready();
    await east.api.patch(`${path()}/scale?fieldManager=kube-controller-manager`, { spec: { replicas: 7 } });
    if (when === 'after') await east.api.delete(`${autoscalers}/d`);
    await scene.api.patch(path(), { metadata: { labels: { more: 'yes' } }, spec: { replicas: 3 } });
    if (when === 'before') {
      await expectOn(east, path(), { metadata: { labels: { more: 'yes' } }, spec: { replicas: 7 } });
      await east.api.delete(`${autoscalers}/d`);
    }
    await expectOn(east, path(), { spec: { replicas: 3 } });
  });

  test("a provider's selector on a webhook stays, until the hub has one of its own", async () => {
    const hook = `${HOOKS}/${scene.namespace}`;
    const clientConfig = { service: { namespace: scene.namespace, name: 'hook' } };
    const webhook = { name: 'a.example.com', clientConfig, sideEffects: 'None', admissionReviewVersions: ['v1'] };
    await scene.api.create(HOOKS, { metadata: meta(scene.namespace), webhooks: [webhook] });
    const { proxy } = await deliver(['validatingwebhookconfigurations']);
    await ready();
    const value = { matchExpressions: [{ key: 'control-plane', operator: 'DoesNotExist' }] };
    await editOnMember(hook, 'enforcer', { op: 'replace', path: '/webhooks/0/namespaceSelector', value });
    await expectEditArrives(hook, { webhooks: [{ namespaceSelector: value }] });
    await expectRest(proxy);

    const namespaceSelector = { matchLabels: { team: 'a' } };
    await scene.api.patch(hook, { webhooks: [{ ...webhook, namespaceSelector }] });
    await expectPart(hook, ({ webhooks }) => webhooks[0].namespaceSelector, namespaceSelector);
  });

  test('a toleration that the member adds to a Pod stays', async () => {
    const pod = scene.path('pods', 'p');
    const [ours, theirs] = ['ours', 'theirs'].map((key) => ({ key, operator: 'Exists' }));
    await scene.api.raw('POST', scene.path('serviceaccounts'), JSON.stringify({ metadata: { name: 'default' } }));
    await scene.api.create(scene.path('pods'), {
      metadata: meta('p'),
      spec: { containers: [app()], tolerations: [ours] },
    });
    await deliver(['pods']);
    await ready();
    await editOnMember(pod, 'admission', { op: 'add', path: '/spec/tolerations/-', value: theirs });
    await expectEditArrives(pod, { spec: { tolerations: expect.arrayContaining([ours, theirs]) } });
  });

  test('an immutable field that admission changed at the create stays', async () => {
    const pod = scene.path('pods', 'p');
    const runtimeClass = (more) => ({ metadata: { name: scene.namespace }, handler: 'runc', ...more });
    await scene.api.create('/apis/node.k8s.io/v1/runtimeclasses', runtimeClass({}));
    await install('/apis/node.k8s.io/v1/runtimeclasses', runtimeClass({ scheduling: { nodeSelector: { pool: 'a' } } }));
    await scene.api.raw('POST', scene.path('serviceaccounts'), JSON.stringify({ metadata: { name: 'default' } }));
    const spec = { containers: [app()], runtimeClassName: scene.namespace, nodeSelector: { zone: 'b' } };
    await scene.api.create(scene.path('pods'), { metadata: meta('p'), spec });
    await deliver(['pods']);
    await ready();
    await expectEditArrives(pod, { spec: { nodeSelector: { pool: 'a', zone: 'b' } } });
  });

  test('a claim that is grown on the member keeps its size, even under strict drift', async () => {
    const name = scene.namespace;
    const claim = scene.path('persistentvolumeclaims', 'c');
    const storage = { accessModes: ['ReadWriteOnce'], storageClassName: name };
    const sized = (size: string) => ({ resources: { requests: { storage: size } } });
    const storageClass = { metadata: { name }, provisioner: 'example.com/none', allowVolumeExpansion: true };
    await install('/apis/storage.k8s.io/v1/storageclasses', storageClass);
    const volume = { ...storage, capacity: { storage: '1Gi' }, hostPath: { path: '/data' } };
    await install('/api/v1/persistentvolumes', { metadata: { name }, spec: volume });
    await scene.api.create(scene.path('persistentvolumeclaims'), {
      metadata: meta('c'),
      spec: { ...storage, ...sized('1Gi') },
    });
    await deliver(['persistentvolumeclaims']);
    await annotatePolicy({ 'bindery.dev/drift': 'strict' });
    await expectOn(east, claim, { status: { phase: 'Bound' } });
    await east.api.patch(`${claim}?fieldManager=kubectl-patch`, { spec: sized('10Gi') });
    await expectEditArrives(claim, { spec: sized('10Gi') });
  });

  test('ignore-fields cedes a path, on an object or a policy, until it is taken off', async () => {
    const annotations = { 'bindery.dev/ignore-fields': 'data["tuned.conf"], /data/untouched' };
    const data = { 'tuned.conf': 'hub', untouched: 'hub', value: '1' };
    await scene.api.create(scene.path('configmaps'), { metadata: { ...meta('c'), annotations }, data });
    await scene.api.create(deployments(), deployment('d', { containers: [app({ args: ['hub'] })] }));
    const { proxy } = await deliver(['configmaps', 'deployments']);
    await annotatePolicy({ 'bindery.dev/ignore-fields': 'spec.template.spec.containers[name=app].image' });
    await expectOn(east, configMap('c'), { data });
    await passSentinel();

    await east.api.patch(configMap('c'), { data: { 'tuned.conf': 'member' } });
    await scene.api.patch(configMap('c'), { data: { value: '2', untouched: 'edited' } });
    await expectPart(configMap('c'), (found) => found.data, { 'tuned.conf': 'member', untouched: 'hub', value: '2' });
    await editOnMember(path(), 'updater', {
      op: 'replace',
      path: '/spec/template/spec/containers/0/image',
      value: 'app:9',
    });
    await scene.api.patch(path(), withPod({ containers: [app({ args: ['edited'] })] }));
    await expectOn(east, path(), withPod({ containers: [{ image: 'app:9', args: ['edited'] }] }));
    await expectRest(proxy);

    await annotatePolicy({ 'bindery.dev/ignore-fields': null });
    await expectPart(path(), (found) => podOf(found).containers[0].image, 'app:1');
    await scene.api.patch(configMap('c'), { metadata: { annotations: { 'bindery.dev/ignore-fields': 'data[' } } });
    await expectNotReady(/configmaps scene-\d+\/c: .*"data\[" is not a path/);
    await expectOn(east, configMap('c'), { data: { 'tuned.conf': 'member' } });
  });
});
