import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { packagePath } from '../../src/util/package-root.js';
import type { Json } from '../support/api.js';
import { CHART, helm, render } from './helm.js';

const kinds = (objects: Json[]) => objects.map(({ kind }) => kind).sort();
const controller = (objects: Json[]) =>
  objects.find(({ kind, metadata }) => kind === 'Deployment' && metadata.name === 'bindery').spec;
/** Its spec, with the target for each resource. */
function autoscaler(objects: Json[]) {
  const { spec } = objects.find(({ kind }) => kind === 'HorizontalPodAutoscaler');
  const [cpu, memory] = ['cpu', 'memory']
    .map((name) => spec.metrics.find(({ resource }: Json) => resource.name === name)?.resource.target)
    .map((target) => target?.averageValue ?? target?.averageUtilization);
  return { ...spec, cpu, memory };
}
const isForPeople = ({ metadata }: Json) => metadata.labels?.['app.kubernetes.io/component'] === 'user-role';
const rules = (objects: Json[]) => objects.flatMap((object) => (isForPeople(object) ? [] : (object.rules ?? [])));
const isEvents = (resources: string[]) => resources.join() === 'events';
/** But for Events, which every controller writes. */
const writes = (objects: Json[]) =>
  rules(objects).filter(
    ({ verbs, resources }) => !isEvents(resources) && verbs.some((verb: string) => !/^(get|list|watch)$/.test(verb)),
  );

test('the chart passes lint', async () => {
  expect(await helm(['lint', '--strict', '--kube-version=1.34.0', CHART])).toContain('0 chart(s) failed');
});

test('by default three read-only replicas of this version run, with inspection on loopback', async () => {
  const objects = await render({});
  const { version } = JSON.parse(readFileSync(packagePath('package.json'), 'utf8'));
  const { replicas, template } = controller(objects);
  expect(replicas).toBe(3);
  expect(template.spec.topologySpreadConstraints).toHaveLength(2);
  expect(template.spec.containers[0]).toMatchObject({
    image: `bindery:${version}`,
    args: expect.arrayContaining(['--inspect-bind-address=127.0.0.1:8082']),
    securityContext: { readOnlyRootFilesystem: true },
  });
  const { spec } = objects.find(({ kind }) => kind === 'NetworkPolicy');
  expect(spec.ingress[0].from).toEqual([{ podSelector: controller(objects).selector }]);
  expect(objects.find(({ kind }) => kind === 'PodDisruptionBudget').spec.selector).toEqual(
    controller(objects).selector,
  );
});

test('with a remote WDS and an external Redis, nothing is granted or bundled', async () => {
  const objects = await render({ wds: { kubeconfigSecret: { name: 'wds' } }, redis: { urlSecret: { name: 'redis' } } });
  expect(kinds(objects)).toEqual(['Deployment', 'PodDisruptionBudget', 'Service', 'ServiceAccount']);
  expect(controller(objects).template.spec.automountServiceAccountToken).toBe(false);
});

test('an autoscaler alone sets the number of replicas', async () => {
  const objects = await render({ autoscaling: { enabled: true } });
  expect(controller(objects)).not.toHaveProperty('replicas');
  expect(autoscaler(objects)).toMatchObject({
    maxReplicas: 8,
    cpu: '500m',
    memory: '0.500Gi',
    behavior: { scaleUp: { stabilizationWindowSeconds: 120 }, scaleDown: { stabilizationWindowSeconds: 900 } },
  });
});

test.each([
  ['keeps a percentage that is set', { targetCPUUtilizationPercentage: 70 }, {}, { cpu: 70 }],
  ['takes its targets as given', { targetCPU: 0.7, targetMemory: '300Mi' }, {}, { cpu: '0.7', memory: '300Mi' }],
  ['aims at half of any memory limit', {}, { limits: { memory: '1500M' } }, { memory: '750.000M' }],
  ['also of one in bytes', {}, { limits: { memory: 2 ** 30 } }, { memory: '536870912.000' }],
  ['and at no memory without a limit', {}, { limits: null }, { memory: undefined }],
  ['takes its bounds as given', { minReplicas: 40, maxReplicas: 50 }, {}, { minReplicas: 40, maxReplicas: 50 }],
  ['keeps two replicas unless told otherwise', { minReplicas: null }, {}, { minReplicas: 2 }],
  ['needs none of the newer keys', { targetCPU: null, targetMemory: null, behavior: null }, {}, { cpu: '500m' }],
  [
    'takes another behaviour',
    { behavior: { scaleDown: { selectPolicy: 'Disabled' } } },
    {},
    { behavior: { scaleDown: { selectPolicy: 'Disabled' } } },
  ],
])('the autoscaler %s', async (_promise, values, resources, expected) => {
  expect(autoscaler(await render({ autoscaling: { enabled: true, ...values }, resources }))).toMatchObject(expected);
});

test("with a remote ITS, and writeCrds and patchWorkloads off, only Bindery's kinds may be changed", async () => {
  const rbac = { writeCrds: false, patchWorkloads: false };
  const objects = await render({ its: { kubeconfigSecret: { name: 'its' } }, rbac });
  expect(writes(objects).filter(({ apiGroups }) => apiGroups.join() !== 'control.kubestellar.io')).toEqual([
    { apiGroups: ['bindery.dev'], resources: ['envelopes/status', 'kindprofiles/status'], verbs: ['patch'] },
    { apiGroups: ['bindery.dev'], resources: ['overrides/status'], verbs: ['patch'] },
    {
      apiGroups: ['bindery.dev'],
      resources: ['policystates', 'revisions', 'revisionchunks'],
      verbs: ['create', 'update', 'patch', 'delete'],
    },
    { apiGroups: [''], resources: ['namespaces'], verbs: ['create'] },
  ]);
});

test.each([
  [{}, true],
  [{ storeHolds: false }, false],
  [{ patchWorkloads: false }, false],
  [{ patchWorkloads: false, storeHolds: true }, true],
])('with rbac %j, the right to store a hold is %s', async (rbac, isGranted) => {
  const granted = writes(await render({ rbac })).some(({ resourceNames }) => resourceNames?.includes('kube-system'));
  expect(granted).toBe(isGranted);
});

test('values that lack newer keys, as --reuse-values may give, render the defaults', async () => {
  const redis = { passwordSecret: { name: 'redis' } };
  const lacking = { controllers: null, managedResources: null, webhooks: null, rbac: { patchWorkloads: null } };
  expect(await render({ redis, ...lacking })).toEqual(await render({ redis }));
});

test.each([
  ['binding', ['bindingpolicies', 'bindings', 'envelopes', 'kindprofiles', 'namespaces'], []],
  [
    'transport',
    ['bindingpolicies', 'bindings', 'customtransforms', 'managedclusters', 'manifestworks', 'namespaces', 'overrides'],
    ['customization-properties'],
  ],
  ['member', ['leases', 'managedclusters', 'manifestworks', 'secrets', 'workstatuses'], ['bindery-system']],
  ['status', ['*', 'combinedstatuses', 'namespaces', 'statuscollectors', 'workstatuses'], ['customization-properties']],
  ['resources', ['managedresources'], ['a', 'b']],
])('%s alone may write only %j, and has Roles in %j', async (name, written, namespaces) => {
  const managedResources = { namespaces: ['a', 'b'] };
  const objects = await render({ controllers: [name], managedResources, rbac: { writeCrds: false } });
  const types = writes(objects).flatMap(({ resources }) => resources.map((each: string) => each.split('/')[0]));
  expect(new Set(types)).toEqual(new Set(written));
  const onEachServer = Array(2).fill({ apiGroups: [''], resources: ['events'], verbs: ['get', 'create', 'patch'] });
  expect(rules(objects).filter(({ resources }) => isEvents(resources))).toEqual(onEachServer);
  expect(objects.filter(({ kind }) => kind === 'Role').map(({ metadata }) => metadata.namespace)).toEqual(namespaces);
});

test('only the role of approvers may create an Approval, and the roles for people are bound to nobody', async () => {
  const objects = await render({});
  const written = (role: Json) => writes([{ metadata: {}, rules: role.rules }]);
  const roles = objects.filter((object) => object.rules && isForPeople(object));
  expect(roles.map((role) => [role.metadata.name.split(':').at(-1), written(role)])).toEqual([
    ['rollout-approver', [{ apiGroups: ['bindery.dev'], resources: ['approvals'], verbs: ['create', 'delete'] }]],
    ['rollout-operator', [{ apiGroups: ['bindery.dev'], resources: ['policystates'], verbs: ['patch'] }]],
  ]);
  const creatable = rules(objects).flatMap(({ verbs, resources }) => (verbs.includes('create') ? resources : []));
  expect(creatable.filter((each) => ['*', 'approvals', 'policystates'].includes(each))).toEqual(['policystates']);
  const bound = objects.map(({ roleRef }) => roleRef?.name);
  expect(roles.filter(({ metadata }) => bound.includes(metadata.name))).toEqual([]);
});

test('the admission policy for operators is left out on request, and where the server lacks the kind', async () => {
  const kinds = async (values: Json, version: string) =>
    (await helm(['template', 'bindery', CHART, `--kube-version=${version}`], values)).match(/^kind: ValidatingAdm/gm);
  expect(await kinds({}, '1.30.0-eks-1')).toHaveLength(2);
  expect(await kinds({}, '1.29.9')).toBeNull();
  expect(await kinds({ rbac: { guardPolicyStates: false } }, '1.34.0')).toBeNull();
});

test('transport alone may correct the shard label of a work', async () => {
  const granted = rules(await render({ controllers: ['transport'] }));
  expect(granted).toContainEqual(
    expect.objectContaining({ resources: ['manifestworks'], verbs: expect.arrayContaining(['patch']) }),
  );
});

test('ManagedResources in every namespace take a ClusterRole, and a remote target its kubeconfig', async () => {
  const managedResources = { namespaces: ['*'], targetKubeconfigSecret: { name: 'target' } };
  const objects = await render({ controllers: ['resources'], managedResources });
  expect(kinds(objects)).not.toContain('Role');
  expect(rules(objects).flatMap(({ resources }) => resources)).toContain('managedresources');
  const { containers, volumes } = controller(objects).template.spec;
  expect(containers[0].args).toContain('--resources-namespaces=*');
  expect(containers[0].args).toContain(
    `--resources-target-kubeconfig=${containers[0].volumeMounts[0].mountPath}/kubeconfig`,
  );
  expect(volumes).toMatchObject([{ secret: { secretName: 'target' } }, { emptyDir: {} }]);
});

test('the operator settings become flags, a limit of 0 included', async () => {
  const argsOf = async (values: Json) => controller(await render(values)).template.spec.containers[0].args;
  const plain = await argsOf({});
  const tuned = await argsOf({
    restrictToNamespace: 'shop',
    resyncPeriod: '10m',
    readinessProbeInterval: '3s',
    maxNumRequeues: 0,
    numThreads: 4,
    auditLog: true,
  });
  expect(tuned.filter((arg: string) => !plain.includes(arg))).toEqual([
    '--restrict-to-namespace=shop',
    '--resync-period=10m',
    '--readiness-probe-interval=3s',
    '--max-num-requeues=0',
    '--num-threads=4',
    '--audit-log=-',
  ]);
});

test.each([
  [{ controllers: ['binding', 'addons'] }, 'Add transport'],
  [{ restrictToNamespace: 'a,b' }, 'restrictToNamespace'],
  [{ resyncPeriod: '10' }, 'resyncPeriod'],
  [{ numThreads: 0 }, 'numThreads'],
  [{ restrictToNamespace: 'a', controllers: ['resources'], managedResources: { namespaces: ['*'] } }, 'only that'],
])('the settings %j are refused', async (values, words) => {
  await expect(render(values)).rejects.toThrow(words);
});

test('without webhooks, nothing of theirs is made or granted', async () => {
  expect(JSON.stringify(await render({}))).not.toMatch(/webhook|-hooks/i);
});

test('a webhook gets a Service that leads to its port, and a configuration that Helm owns', async () => {
  const objects = await render({ webhooks: { validating: true, port: 10250 } });
  const { selector, template } = controller(objects);
  const { args, ports } = template.spec.containers[0];
  const service = objects.find(({ metadata }) => metadata.name === 'bindery-hooks');
  expect(args.filter((arg: string) => arg.includes('webhook'))).toEqual([
    '--enable-validating-webhook',
    '--webhook-bind-address=:10250',
    `--webhook-service=${service.metadata.namespace}/bindery-hooks`,
  ]);
  expect(service.spec).toMatchObject({
    selector: selector.matchLabels,
    ports: [{ port: 443, targetPort: 'webhooks' }],
  });
  expect(ports).toContainEqual({ name: 'webhooks', containerPort: 10250 });
  expect(kinds(objects)).toContain('ValidatingWebhookConfiguration');
  expect(JSON.stringify(objects)).not.toMatch(/mutating/i);
});

test('with a remote WDS, the webhooks are not registered in this cluster', async () => {
  const webhooks = { validating: true, url: 'https://localhost:9443' };
  const objects = await render({ webhooks, wds: { kubeconfigSecret: { name: 'wds' } } });
  expect(kinds(objects)).not.toContain('ValidatingWebhookConfiguration');
  expect(controller(objects).template.spec.containers[0].args).toContain('--webhook-url=https://localhost:9443');
});

const remoteTarget = { namespaces: ['a'], targetKubeconfigSecret: { name: 'a' }, targetClusterRole: 'edit' };

test.each([
  [{ controllers: ['members'] }, 'controllers'],
  [{ controllers: ['resources'] }, 'list managedResources.namespaces'],
  [{ controllers: ['resources'], managedResources: remoteTarget }, 'a kubeconfig leads to the target'],
  [{ webhooks: { mutating: true }, wds: { kubeconfigSecret: { name: 'a' } } }, 'Set webhooks.url'],
  [{ webhooks: { mutating: true, url: 'https://a:sesame@localhost' } }, 'webhooks.url is not valid'],
  [{ webhooks: { mutating: true, port: 8081 } }, 'webhooks.port is taken'],
  [{ replica: 2 }, 'replica'],
  [{ redis: { passwordSecret: { nam: 'a' } } }, 'nam'],
  [{ apiGroups: ['apps/v1'] }, 'apiGroups'],
  [{ redis: { url: 'redis://:sesame@redis' } }, 'holds a password'],
  [{ redis: { url: 'redis+sentinel://redis/main?sentinelPassword=sesame' } }, 'holds a password'],
  [{ redis: { url: 'redis://sesame@redis' } }, 'holds a password'],
  [{ redis: { url: 'redis://redis?password=sesame' } }, 'holds a password'],
  [{ image: { repository: 'bindery:1' } }, 'ends in a tag'],
  [{ autoscaling: { minReplicas: 99 } }, '(99) is above'],
  ...['1GB', '512', 512, '0Mi'].map((targetMemory) => [{ autoscaling: { targetMemory } }, 'such as 512Mi']),
  [{ autoscaling: { targetMemory: '2Gi' } }, 'not below resources.limits.memory'],
  ...[500, 0, '0m', 'banana'].map((targetCPU) => [{ autoscaling: { targetCPU } }, 'such as 500m']),
  [{ redis: { url: 'redis:6379' } }, 'not a Redis URL'],
  [{ redis: { url: 'redis://redis', urlSecret: { name: 'a' } } }, 'both set'],
  [{ redis: { caSecret: { name: 'a' } } }, 'no TLS'],
])('the values %j are refused', async (values, cause) => {
  const { stderr } = await render(values).catch((error) => error);
  expect(stderr).toContain(cause);
  expect(stderr).not.toContain('sesame');
});
