import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { writeKubeconfig } from '../../../../src/tools/sandbox/api-server.js';
import { tempDir } from '../../../cli/command.js';
import type { Json } from '../../../support/api.js';
import {
  cluster,
  configMap,
  deployment,
  everything,
  expectComesTrue,
  kubectlApply,
  KUBESTELLAR,
  object,
  plan,
  policy,
  scene,
} from './setting.js';

test('it foretells edits to policies and objects, allowing for another policy that still delivers', async () => {
  const [web, db] = [{ app: 'web' }, { app: 'db' }];
  await kubectlApply([
    cluster('east', { region: 'east' }),
    cluster('west', { region: 'west' }),
    ...['shared', 'edited', 'unlabelled', 'same'].map((name) => configMap(name, web)),
    policy('web', [scene.clause(web)]),
    policy('keeper', [{ ...everything('configmaps'), objectNames: ['shared'] }], { region: 'west' }),
  ]);
  await scene.start();
  await expectComesTrue(
    [
      policy('web', [scene.clause(web)], { region: 'east' }),
      configMap('edited', web, { value: '2' }),
      configMap('unlabelled', undefined),
      configMap('same', web),
      configMap('new', web),
      configMap('unselected', db),
    ],
    [
      'east add new',
      'east remove unlabelled',
      'east update edited',
      'west remove edited',
      'west remove same',
      'west remove unlabelled',
    ],
  );
});

test('it foretells namespace and cluster labels, templates, transforms, and a new CRD with its object', async () => {
  const namespace = (labels: Json) => object('v1', 'Namespace', { name: scene.namespace, labels });
  const templated = { 'control.kubestellar.io/expand-templates': 'true' };
  const secret = (name: string, stringData: Json) => object('v1', 'Secret', { name }, { stringData });
  await kubectlApply([
    cluster('east', { on: 'yes', zone: 'a' }),
    cluster('west', { on: 'no', zone: 'a' }),
    configMap('zoned', { app: 'web' }, { zone: '{{.zone}}' }, templated),
    configMap('by-namespace', { app: 'db' }),
    secret('trimmed', { kept: '1', private: '2' }),
    secret('untouched', { kept: '1' }),
    policy('web', [scene.clause({ app: 'web' }), everything('secrets')], { on: 'yes' }),
    policy('prod', [scene.clause({ app: 'db' }, { namespaceSelectors: [{ matchLabels: { env: 'prod' } }] })], {
      zone: 'a',
    }),
  ]);
  await scene.start();
  const versions = [{ name: 'v1', served: true, storage: true, schema: { openAPIV3Schema: { type: 'object' } } }];
  const names = { plural: 'widgets', kind: 'Widget' };
  const crd = object(
    'apiextensions.k8s.io/v1',
    'CustomResourceDefinition',
    { name: 'widgets.example.com' },
    { spec: { group: 'example.com', scope: 'Namespaced', names, versions } },
  );
  const widgets = [
    object('example.com/v1', 'Widget', { name: 'widget' }),
    policy('widgets', [everything('widgets')], { zone: 'a' }),
  ];
  expect(await plan([crd, ...widgets])).toEqual(['east add widget', 'west add widget']);

  onTestFinished(() => scene.api.delete(`/apis/${KUBESTELLAR}/customtransforms/trim`));
  await expectComesTrue(
    [
      namespace({ env: 'prod' }),
      cluster('east', { on: 'yes', zone: 'b' }),
      object(
        KUBESTELLAR,
        'CustomTransform',
        { name: 'trim' },
        { spec: { apiGroup: '', resource: 'secrets', remove: ['$.data.private'] } },
      ),
    ],
    ['east update trimmed', 'east update zoned', 'west add by-namespace'],
  );
});

test('mending a faulty policy lets go of what it had kept', async () => {
  await kubectlApply([cluster('east', {}), configMap('a', {}), policy('web', [everything('configmaps')])]);
  await scene.start();
  await scene.expectMailbox('east', ['a']);
  await kubectlApply([policy('web', [everything('configmap')])]);
  expect(await plan([policy('web', [everything('configmaps')])])).toEqual([]);
  expect(await plan([policy('web', [everything('secrets')])])).toEqual(['east remove a']);
});

test('what the server fills in or respells is no change, and only GETs are sent', async () => {
  const labels = { app: 'web' };
  const ports = [{ containerPort: 53 }, { containerPort: 53, protocol: 'UDP' }];
  const resources = { limits: { cpu: 0.5, memory: '1024Mi' } };
  const template = (env: Json[]) => ({
    metadata: { labels, creationTimestamp: null },
    spec: { hostNetwork: false, containers: [{ name: 'web', image: 'web', ports, resources, args: [], env }] },
  });
  const claim = {
    metadata: { name: 'data' },
    spec: { accessModes: ['ReadWriteOnce'], resources: { requests: { storage: '1.5Gi' } } },
  };
  const files = ({
    env = [
      { name: 'A', value: '' },
      { name: 'B', value: 'b' },
    ],
    resourceNames = ['a'] as Json,
    nodePort = undefined as Json,
  } = {}) => [
    object(
      'apps/v1',
      'Deployment',
      { name: 'deployment' },
      { spec: { selector: { matchLabels: labels }, strategy: {}, template: template(env) } },
    ),
    object(
      'apps/v1',
      'StatefulSet',
      { name: 'set' },
      { spec: { selector: { matchLabels: labels }, template: template([]), volumeClaimTemplates: [claim] } },
    ),
    object(
      'v1',
      'Service',
      { name: 'service', labels: {} },
      { spec: { type: 'NodePort', ports: [{ port: 80, nodePort }] } },
    ),
    object('v1', 'Secret', { name: 'secret' }, { stringData: { password: 'hunter2' } }),
    object(
      'networking.k8s.io/v1',
      'NetworkPolicy',
      { name: 'net' },
      { spec: { podSelector: {}, ingress: [{ ports: [{ port: 80 }] }] } },
    ),
    object(
      'rbac.authorization.k8s.io/v1',
      'Role',
      { name: 'role' },
      { rules: [{ apiGroups: [''], resources: ['pods'], verbs: ['get'], resourceNames: resourceNames ?? undefined }] },
    ),
    policy('web', [everything('deployments', 'statefulsets', 'services', 'secrets', 'networkpolicies', 'roles')]),
  ];
  await scene.cluster('east');
  await kubectlApply(files());
  await scene.api.patch(`/apis/apps/v1/namespaces/${scene.namespace}/deployments/deployment`, {
    spec: { replicas: 3 },
  });
  const proxy = await scene.proxy();
  expect(await plan(files(), `--kubeconfig=${proxy.kubeconfig}`)).toEqual([]);
  expect(proxy.requests.filter(({ isWrite, path }) => isWrite || /\/(deployments|secrets)$/.test(path))).toEqual([]);

  await scene.start();
  const edited = files({ env: [{ name: 'A', value: '' }], resourceNames: null, nodePort: 30007 });
  await expectComesTrue(edited, ['east update deployment', 'east update role', 'east update service']);
});

test('after a server-side apply, a field that leaves the file is a change, and a zero is none', async () => {
  const livenessProbe = { initialDelaySeconds: 0, tcpSocket: { port: 80 } };
  const files = (data: Json, env?: Json) => [
    configMap('a', {}, data),
    deployment(
      'web',
      '',
      { minReadySeconds: 0 },
      { containers: [{ name: 'app', image: 'web', env, ports: [{ containerPort: 80 }], livenessProbe }] },
    ),
    policy('web', [everything('configmaps', 'deployments')]),
  ];
  const first = files({ kept: '1', dropped: '2' }, [
    { name: 'A', value: 'a' },
    { name: 'B', valueFrom: { fieldRef: { fieldPath: 'metadata.name' } } },
    { name: 'C', valueFrom: { resourceFieldRef: { resource: 'limits.cpu' } } },
  ]);
  await scene.cluster('east');
  await kubectlApply(first, ['--server-side']);
  await scene.api.patch(scene.path('configmaps', 'a'), { data: { others: '3' } });
  expect(await plan(first)).toEqual([]);
  expect(await plan(files({ kept: '1' }))).toEqual(['east update a', 'east update web']);
});

test('a user who may only list and get, and not Secrets or works, can plan', async () => {
  const rbac = '/apis/rbac.authorization.k8s.io/v1';
  const resources = ['configmaps', 'bindingpolicies', 'bindings', 'customtransforms', 'managedclusters'];
  const metadata = { name: 'reader' };
  await scene.api.create(`${rbac}/clusterroles`, {
    metadata,
    rules: [{ apiGroups: ['*'], resources, verbs: ['get', 'list'] }],
  });
  const subjects = [{ kind: 'ServiceAccount', namespace: scene.namespace, name: 'reader' }];
  await scene.api.create(`${rbac}/clusterrolebindings`, {
    metadata,
    subjects,
    roleRef: { kind: 'ClusterRole', name: 'reader' },
  });
  await scene.api.create(scene.path('serviceaccounts'), { metadata });
  const { status } = await scene.api.create(`${scene.path('serviceaccounts', 'reader')}/token`, { spec: {} });
  const kubeconfig = join(tempDir(), 'config');
  const { url, ca } = scene.wds.server;
  writeKubeconfig(kubeconfig, 'reader', { url, ca, token: status.token });

  await scene.cluster('east');
  await scene.configMap('a');
  await scene.policy('web', [everything('configmaps')]);
  await scene.policy('secrets', [everything('secrets')]);
  const files = [configMap('a', {}, { value: '2' }), configMap('b', {})];
  expect(await plan(files, `--kubeconfig=${kubeconfig}`)).toEqual(['east add b', 'east update a']);
});
