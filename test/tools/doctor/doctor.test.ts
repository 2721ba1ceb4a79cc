import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { joinCluster } from '../../../src/tools/membership/join.js';
import { leaveCluster } from '../../../src/tools/membership/leave.js';
import { writeKubeconfig } from '../../../src/tools/sandbox/api-server.js';
import { bindery, binderyOn, tempDir } from '../../cli/command.js';
import { CHART, helm } from '../../deploy/helm.js';
import { eventually, until, type Json } from '../../support/api.js';
import { crdOf, CRDS } from '../../support/crds.js';
import { addMember, expectOn, MEMBER_SECRETS } from '../../support/members.js';
import { CLUSTERS, NAMESPACES, POLICIES, useScene } from '../../support/scene.js';
import { useClusters, type TestCluster } from '../../support/servers.js';

const { hub, member } = useClusters({ hub: {}, member: {} });
const scene = useScene(hub);

const WEBHOOKS = '/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations';
const RBAC = '/apis/rbac.authorization.k8s.io/v1';
const joining = (name: string) => ({
  name,
  its: { path: hub.kubeconfig },
  cluster: { path: member.kubeconfig },
  say: () => undefined,
});

async function doctor(...args: string[]) {
  const { code, stdout, stderr } = await binderyOn(scene, ['doctor', '-o', 'json', ...args]).ended;
  expect(stderr).toBe('');
  return { code, ...JSON.parse(stdout) };
}

const finding = (check: string, object: RegExp, cause: RegExp) => ({
  check,
  object: expect.stringMatching(object),
  cause: expect.stringMatching(cause),
  fix: expect.stringMatching(/\w/),
});

/** The object is deleted when the test ends. */
async function create({ api }: TestCluster, collection: string, object: Json) {
  await api.create(collection, object);
  onTestFinished(async () => void (await api.raw('DELETE', `${collection}/${object.metadata.name}`)));
}

const webhooks = (name: string, resource: string, clientConfig: Json) => ({
  apiVersion: 'admissionregistration.k8s.io/v1',
  kind: 'ValidatingWebhookConfiguration',
  metadata: { name },
  webhooks: [
    {
      name: 'check.example.com',
      clientConfig,
      rules: [{ operations: ['CREATE'], apiGroups: [''], apiVersions: ['v1'], resources: [resource] }],
      sideEffects: 'None',
      admissionReviewVersions: ['v1'],
    },
  ],
});

test('a sound fleet is clean, nothing is written, and a read that fails is never taken for clean', async () => {
  const toMember = await scene.proxy(member);
  await joinCluster({ ...joining('sound'), cluster: { path: toMember.kubeconfig } });
  onTestFinished(() => hub.api.raw('DELETE', MEMBER_SECRETS).then(() => undefined));
  await scene.configMap('page');
  await scene.policy('web', [scene.clause()]);
  const controller = await scene.start();
  await scene.expectCondition('web', { type: 'Ready', status: 'True' });
  await controller.stop();
  const earlier = toMember.requests.length;

  const proxy = await scene.proxy();
  const clean = await binderyOn(scene, ['doctor', '--kubeconfig', proxy.kubeconfig]).ended;
  expect(clean).toEqual({
    code: 0,
    stdout: expect.stringMatching(/^CHECK .*\n(\S+ +ok .*\n){11}\nNo findings\.\n$/),
    stderr: '',
  });
  expect(toMember.requests.length).toBeGreaterThan(earlier);
  const requests = [...proxy.requests, ...toMember.requests.slice(earlier)];
  expect(requests.filter(({ isWrite, path }) => isWrite && !path.endsWith('subjectaccessreviews'))).toEqual([]);

  proxy.answer(({ path }) => path.endsWith('/apiservices'), 403);
  const blind = await doctor('--kubeconfig', proxy.kubeconfig);
  expect(blind).toMatchObject({
    code: 2,
    findings: [],
    errors: [{ check: 'backends', message: expect.stringMatching(/^APIServices: .*403/) }],
  });
  expect(await doctor('--kubeconfig', proxy.kubeconfig, '--skip=backends')).toMatchObject({ code: 0, errors: [] });
});

test("it names the hub's dead webhooks and APIServices, its workload controllers and Helm's Secrets", async () => {
  const { namespace } = scene;
  const service = { namespace, name: 'guard' };
  await hub.api.create(scene.path('services'), { metadata: { name: 'guard' }, spec: { ports: [{ port: 443 }] } });
  await create(hub, WEBHOOKS, webhooks('dead', 'podtemplates', { service }));
  await create(hub, WEBHOOKS, webhooks('elsewhere', 'podtemplates', { url: `${member.server.url}/token-in-path` }));
  const crd = crdOf('doctor.example.com', 'Widget');
  const webhook = { clientConfig: { service: { namespace, name: 'absent' } }, conversionReviewVersions: ['v1'] };
  await create(hub, CRDS, { ...crd, spec: { ...crd.spec, conversion: { strategy: 'Webhook', webhook } } });
  await create(hub, '/apis/apiregistration.k8s.io/v1/apiservices', {
    metadata: { name: 'v1.dead.example.com' },
    spec: { group: 'dead.example.com', version: 'v1', groupPriorityMinimum: 1, versionPriority: 1, service },
  });
  await create(hub, scene.path('secrets'), {
    metadata: { name: 'sh.helm.release.v1.web.v1', labels: { owner: 'helm' } },
    type: 'helm.sh/release.v1',
    stringData: { release: 'hunter2' },
  });
  await scene.policy('web', [{ resources: ['secrets'], namespaces: [namespace] }]);
  const jobs = `/apis/batch/v1/namespaces/${namespace}/jobs`;
  const template = { spec: { restartPolicy: 'Never', containers: [{ name: 'a', image: 'a' }] } };
  await hub.api.create(jobs, { metadata: { name: 'once' }, spec: { template } });
  const manager = await hub.sandbox.startControllerManager(hub.server, ['job']);
  const pod = await until(async () => (await hub.api.list(scene.path('pods')))[0]);
  await manager.stop();
  onTestFinished(async () => {
    await hub.api.delete(`${jobs}/once`, { propagationPolicy: 'Background' });
    await hub.api.patch(scene.path('pods', pod.metadata.name), { metadata: { finalizers: null } });
    await hub.api.delete(scene.path('pods', pod.metadata.name));
  });

  const report = await doctor();
  expect(report).toMatchObject({
    code: 1,
    errors: [],
    notes: [{ message: expect.stringMatching(/elsewhere.*only the API server/) }],
  });
  expect(report.findings).toEqual([
    finding('workload-controllers', /^Hub /, /was made for Job once/),
    finding('backends', /^APIService v1.dead.example.com$/, /no backend/),
    finding('backends', /^CustomResourceDefinition widgets/, /absent does not exist/),
    finding('backends', /^ValidatingWebhookConfiguration dead,/, /guard has no ready endpoint/),
    finding('helm-secrets', /^BindingPolicy web$/, /sh.helm.release.v1.web.v1/),
  ]);
  expect(JSON.stringify(report)).not.toMatch(/hunter2|aHVudGVy|token-in-path/);
});

test("it checks the rights of the chart's account, or of its own user", async () => {
  const release = ['bindery', `--namespace=${scene.namespace}`];
  await helm(
    ['install', ...release, CHART],
    { apiGroups: ['core'], controllers: ['binding', 'transport', 'member', 'status', 'addons'] },
    hub.kubeconfig,
  );
  onTestFinished(() => helm(['uninstall', ...release], null, hub.kubeconfig).then(() => undefined));
  await scene.policy('web', [{ resources: ['*'], objectNames: ['web'] }]);
  await eventually(async () => expect(await doctor()).toMatchObject({ code: 0, findings: [] }));

  const proxy = await scene.proxy();
  proxy.answer(({ path }) => path === '/apis/apps/v1/deployments', 403);
  const unchecked = await Promise.all([
    doctor('--kubeconfig', proxy.kubeconfig),
    doctor('--wds-name=other'),
    doctor('--its-kubeconfig', proxy.kubeconfig),
  ]);
  expect(unchecked.map(({ notes }) => notes.filter(({ check }: Json) => check === 'rights'))).toMatchObject(
    [/may not list Deployments/, /--wds-name/, /On the ITS/].map((why) => [{ message: expect.stringMatching(why) }]),
  );

  await hub.api.delete(`${RBAC}/clusterrolebindings/${scene.namespace}:bindery:its`);
  const missing = /needs: get, list, watch, patch managedclusters\.(?!.*bindingpolicies)/;
  await eventually(async () =>
    expect((await doctor()).findings).toEqual([finding('rights', /^ServiceAccount scene-\d+\/bindery on /, missing)]),
  );

  await hub.api.create(scene.path('serviceaccounts'), { metadata: { name: 'nobody' } });
  const { status } = await hub.api.create(`${scene.path('serviceaccounts', 'nobody')}/token`, { spec: {} });
  const kubeconfig = join(tempDir(), 'kubeconfig');
  writeKubeconfig(kubeconfig, 'nobody', { url: hub.server.url, ca: hub.server.ca, token: status.token });
  const report = await doctor('--kubeconfig', kubeconfig);
  expect(report).toMatchObject({
    code: 1,
    findings: [finding('rights', /^this kubeconfig's user/, /watch, patch bindingpolicies/)],
  });
  expect(report.checks.filter(({ state }: Json) => state !== 'error')).toMatchObject([
    { name: 'rights' },
    ...['envelopes', 'profiles'].map((name) => ({ name, state: 'partial' })),
  ]);
});

test('on a member it finds stranded objects, missing rights, an old token and webhooks before the hub', async () => {
  const { namespace } = scene;
  const host = joining('host');
  await joinCluster(host);
  onTestFinished(() => hub.api.raw('DELETE', MEMBER_SECRETS).then(() => undefined));
  await Promise.all(['stays', 'stranded'].map((name) => scene.configMap(name)));
  await scene.policy('web', [scene.clause()]);
  const controller = await scene.start();
  await scene.expectCondition('web', { type: 'Ready', status: 'True' });

  await leaveCluster({ ...host, cluster: undefined });
  await hub.api.delete(scene.path('configmaps', 'stranded'));
  await scene.expectBinding('web', ['stays'], []);
  const rule = (resource: string, verbs: string[]) => ({ apiGroups: ['*'], resources: [resource], verbs });
  const rules = [rule('*', ['get', 'list', 'watch']), rule('configmaps', ['create', 'patch'])];
  await create(member, `${RBAC}/clusterroles`, { metadata: { name: 'no-delete' }, rules });
  await joinCluster({ ...host, clusterRole: 'no-delete' });
  await scene.expectMailbox('host', ['stays']);
  await scene.expectCondition('web', { type: 'Ready', status: 'True' });
  await controller.stop();

  await hub.api.patch(`${CLUSTERS}/host`, { metadata: { annotations: { 'bindery.dev/hub-namespaces': 'ops' } } });
  await member.api.create(NAMESPACES, { metadata: { name: 'ops' } });
  const service = { namespace, name: 'guard' };
  await create(member, WEBHOOKS, webhooks('local', 'pods', { service }));
  for (const name of ['sent', 'unsent']) {
    const envelope = { apiVersion: 'bindery.dev/v1alpha1', kind: 'Envelope', metadata: { name } };
    await create(hub, '/apis/bindery.dev/v1alpha1/envelopes', {
      ...envelope,
      spec: { manifest: webhooks(name, 'pods', { service }) },
    });
  }
  await scene.policy('guard', [{ resources: ['validatingwebhookconfigurations'], objectNames: ['sent'] }]);

  // An earlier test's object is on the member too.
  const onMember = [
    finding('rights', /^ManagedCluster host$/, new RegExp(`: delete configmaps in namespace ${namespace}\\.$`)),
    finding('stranded', /^ManagedCluster host$/, new RegExp(`^(?!.*stays).*ConfigMap ${namespace}/stranded`)),
    finding('hub-pods', /^ValidatingWebhookConfiguration local,/, /namespace ops/),
    {
      ...finding('hub-pods', /^ValidatingWebhookConfiguration sent,/, /namespace ops/),
      fix: expect.stringMatching(/^In Envelope sent/),
    },
  ];
  expect(await doctor()).toMatchObject({ code: 1, findings: onMember, errors: [], notes: [] });

  // The stored token becomes one that has expired, which the member refuses.
  const secret = await expectOn(hub, `${MEMBER_SECRETS}/host-kubeconfig`);
  const kubeconfig = Buffer.from(secret.data.kubeconfig, 'base64')
    .toString()
    .replace(/(?<=eyJ[\w-]+\.)[\w-]+/, (claims) => {
      const expired = { ...JSON.parse(Buffer.from(claims, 'base64url').toString()), iat: 1, exp: 2 };
      return Buffer.from(JSON.stringify(expired)).toString('base64url');
    });
  await hub.api.patch(`${MEMBER_SECRETS}/host-kubeconfig`, { stringData: { kubeconfig } });
  const expired = finding('tokens', /^ManagedCluster host$/, /expired at 1970/);
  const errors = ['rights', 'stranded', 'hub-pods'].map((check) => ({
    check,
    message: expect.stringMatching(/host: .*401/),
  }));
  expect(await doctor()).toMatchObject({ code: 1, findings: [expired, onMember[3]], errors });
  const findings = onMember.toSpliced(1, 0, expired);
  expect(await doctor('--cluster-kubeconfig', member.kubeconfig)).toMatchObject({ findings, errors: [] });
});

test("it reads works that hold wrapped objects or Helm's Secrets, and Envelopes, profiles and strategies that no controller has judged", async () => {
  const { namespace } = scene;
  const holding = (name: string, metadata: Json) =>
    create(hub, '/apis/bindery.dev/v1alpha1/envelopes', {
      apiVersion: 'bindery.dev/v1alpha1',
      kind: 'Envelope',
      metadata: { name },
      spec: { manifest: { apiVersion: 'v1', kind: 'ConfigMap', metadata } },
    });
  await scene.cluster('pull');
  await holding('wrapped', { namespace, name: 'wrapped' });
  const release = 'sh.helm.release.v1.db.v1';
  await create(hub, scene.path('secrets'), { metadata: { name: release }, stringData: { release: 'hunter2' } });
  await scene.policy('web', [{ resources: ['configmaps', 'secrets'], namespaces: [namespace] }]);
  const controller = await scene.start();
  await scene.expectMailbox('pull', [release, 'wrapped']);
  await controller.stop();
  await hub.api.delete(`${CLUSTERS}/pull`);
  await holding('homeless', { name: 'homeless' });
  await create(hub, '/apis/bindery.dev/v1alpha1/kindprofiles', {
    apiVersion: 'bindery.dev/v1alpha1',
    kind: 'KindProfile',
    metadata: { name: 'pods' },
    spec: { health: [{ healthy: '1 +' }] },
  });
  await create(hub, '/apis/bindery.dev/v1alpha1/rolloutstrategies', {
    apiVersion: 'bindery.dev/v1alpha1',
    kind: 'RolloutStrategy',
    metadata: { name: 'hasty' },
    spec: { stages: [{ name: 'all', clusterSelectors: [{}], soak: '10' }] },
  });
  await hub.api.patch(`${POLICIES}/web`, { metadata: { annotations: { 'bindery.dev/rollout': 'absent' } } });

  const [report, misnamed] = await Promise.all([doctor(), doctor('--wds-name=other')]);
  const foundBy = (name: string) => report.findings.filter(({ check }: Json) => check === name);
  expect.soft(foundBy('stranded')).toContainEqual(finding('stranded', /^ManifestWork pull/, /wrapped.*pull is gone/));
  expect.soft(foundBy('envelopes')).toEqual([finding('envelopes', /^Envelope homeless$/, /namespace/)]);
  expect.soft(foundBy('profiles')).toEqual([finding('profiles', /^KindProfile pods$/, /line 1, column/)]);
  expect
    .soft(foundBy('rollouts'))
    .toEqual([
      finding('rollouts', /^BindingPolicy web$/, /RolloutStrategy absent/),
      finding('rollouts', /^RolloutStrategy hasty$/, /spec\.stages\[0\]\.soak is "10"/),
    ]);
  expect.soft(misnamed.notes).toContainEqual({ check: 'stranded', message: expect.stringMatching(/give --wds-name=/) });
  expect(JSON.stringify(foundBy('helm-secrets'))).toContain('pull');
  expect(JSON.stringify(report)).not.toMatch(/hunter2|aHVudGVy/);
});

test("a member's API group that is down is an error, and credentials with no known end get a note", async () => {
  await addMember(scene, 'by-hand', member);
  onTestFinished(() => hub.api.raw('DELETE', MEMBER_SECRETS).then(() => undefined));
  const service = { namespace: scene.namespace, name: 'none' };
  await create(member, '/apis/apiregistration.k8s.io/v1/apiservices', {
    metadata: { name: 'v1.down.example.com' },
    spec: { group: 'down.example.com', version: 'v1', groupPriorityMinimum: 1, versionPriority: 1, service },
  });
  await eventually(() => expect(member.api.get('/apis/down.example.com/v1')).rejects.toMatchObject({ status: 503 }));
  const { errors, notes } = await doctor();
  expect.soft(errors).toContainEqual({ check: 'stranded', message: expect.stringContaining('down.example.com') });
  expect.soft(notes).toContainEqual({ check: 'tokens', message: expect.stringMatching(/by-hand.*not known/) });
});

test.each([
  [['--frob'], /unknown option/],
  [['--skip=webhooks'], /Choose from workload-controllers/],
  [[], /Cannot use kubeconfig/],
])('doctor %j exits with 2, never with the 1 that means a finding', async (args, message) => {
  expect(await bindery(['doctor', ...args]).ended).toEqual({
    code: 2,
    stdout: '',
    stderr: expect.stringMatching(message),
  });
});
