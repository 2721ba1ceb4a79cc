import { execFile } from 'node:child_process';
import { once } from 'node:events';
import { request } from 'node:https';
import { promisify } from 'node:util';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { KubeClient } from '../../../src/kube/client.js';
import { ensureCrds } from '../../../src/kube/crds.js';
import { ensureBinaries } from '../../../src/tools/sandbox/binaries.js';
import { LOOPBACK } from '../../../src/tools/sandbox/port.js';
import { eventually, until, type Json } from '../../support/api.js';
import { BINDINGS, POLICIES } from '../../support/scene.js';
import { useCluster } from '../../support/servers.js';
import { attempt, BROKEN, Fleet, object, SECRET } from './replicas.js';

const hub = useCluster();
const TRANSFORMS = '/apis/control.kubestellar.io/v1alpha1/customtransforms';
const COLLECTORS = '/apis/control.kubestellar.io/v1alpha1/statuscollectors';
const COLLECTOR_CRD = 'statuscollectors.control.kubestellar.io';
const resourcesIn = (namespace: string) =>
  `/apis/resources.gardener.cloud/v1alpha1/namespaces/${namespace}/managedresources`;
const policy = (clause: Json, metadata?: Json) => object('BindingPolicy', 'trial', { downsync: [clause] }, metadata);
const binding = (entry: Json, metadata?: Json) => {
  const listed = { group: '', version: 'v1', resource: 'configmaps', namespace: 'a', name: 'a', resourceVersion: '1' };
  return object('Binding', 'trial', { workload: { namespaceScope: [{ ...listed, ...entry }] } }, metadata);
};
const transform = (spec: Json) => object('CustomTransform', 'trial', { apiGroup: '', resource: 'services', ...spec });
const resource = (spec: Json) => object('ManagedResource', 'trial', { secretRefs: [{ name: 'a' }], ...spec });
const collector = (spec: Json) => object('StatusCollector', 'trial', { select: [{ name: 'a', def: '1' }], ...spec });
const PROFILES = '/apis/bindery.dev/v1alpha1/kindprofiles';
const profile = (name: string, ...tests: string[]) => ({
  ...object('KindProfile', name, { health: tests.map((healthy) => ({ healthy })) }),
  apiVersion: 'bindery.dev/v1alpha1',
});
const OVERRIDES = '/apis/bindery.dev/v1alpha1/overrides';
const override = (rule: Json) => ({
  ...object('Override', 'trial', { rules: [rule] }),
  apiVersion: 'bindery.dev/v1alpha1',
});
const STRATEGIES = '/apis/bindery.dev/v1alpha1/rolloutstrategies';
const strategy = (stage: Json, spec: Json = {}) => ({
  ...object('RolloutStrategy', 'trial', { stages: [{ name: 'all', clusterSelectors: [{}], ...stage }], ...spec }),
  apiVersion: 'bindery.dev/v1alpha1',
});
const APPROVALS = '/apis/bindery.dev/v1alpha1/approvals';
const approval = (spec: Json) => ({
  ...object('Approval', 'trial', { policy: 'web', revision: 'web-7-9f2c41d0', stage: 'production', ...spec }),
  apiVersion: 'bindery.dev/v1alpha1',
});
const calls = () => fleet.replicas.reduce((total, replica) => total + replica.calls, 0);
let fleet: Fleet;

beforeAll(async () => {
  fleet = await Fleet.open(hub);
  const options = {
    controllers: ['binding', 'transport', 'resources'],
    resources: { namespaces: ['default'] },
  } as const;
  const client = await KubeClient.connect({ path: hub.kubeconfig });
  expect(await ensureCrds(client, [COLLECTOR_CRD])).toEqual([]);
  client.close();
  // Stored before anything guards the hub.
  await fleet.add({ ...options, webhooks: { validating: false } });
  for (const name of ['edited', 'deleted']) await hub.api.create(POLICIES, object('BindingPolicy', name, BROKEN));
  await hub.api.create(TRANSFORMS, transform({ remove: ['spec'] }));
  await fleet.stopAll();
  await fleet.add(options);
  await fleet.expectGuarded();
});
afterAll(() => fleet.close());

test.each<[string, string, Json, string]>([
  ['a clause with no test', POLICIES, policy({}), 'BindingPolicy "trial" is invalid: spec.downsync[0] has no test'],
  ['a kind in place of a resource', POLICIES, policy({ resources: ['Deployment'] }), 'Did you mean "deployments"?'],
  ['a slip in a built-in group', POLICIES, policy({ apiGroup: 'apps', resources: ['deploymnts'] }), 'Did you mean'],
  ['a version in the group', POLICIES, policy({ apiGroup: 'apps/v1' }), 'no API serves group "apps/v1"'],
  ["one of the hub's own types", POLICIES, policy({ resources: ['nodes'] }), 'belongs to the hub'],
  ['a pattern for a name', POLICIES, policy({ resources: ['widgets'], namespaces: ['a-*'] }), 'nothing can be called'],
  [
    'a bad option',
    POLICIES,
    policy({ resources: ['pods'] }, { annotations: { 'bindery.dev/max-removals': 'few' } }),
    'max-removals',
  ],
  ["a Binding of Bindery's own objects", BINDINGS, binding({ namespace: 'bindery-system' }), 'never travel'],
  ['a Binding of an impossible type', BINDINGS, binding({ resource: 'configmap' }), 'no API serves'],
  [
    'a bad patch',
    OVERRIDES,
    override({ jsonPatch: [{ op: 'remove', path: 'spec' }] }),
    'spec.rules[0].jsonPatch[0].path: it must',
  ],
  [
    'a bad template',
    OVERRIDES,
    override({ expandTemplates: true, merge: { a: '{{' } }),
    'spec.rules[0].merge.a: the template',
  ],
  ['a soak with no unit', STRATEGIES, strategy({ soak: '10' }), 'spec.stages[0].soak is "10"; write a duration'],
  ['an approval of a bare number', APPROVALS, approval({ revision: '7' }), "write the revision's whole name"],
  ['an approval of an impossible stage', APPROVALS, approval({ stage: 'Production' }), 'no stage can be called'],
  ['a bad expression', COLLECTORS, collector({ filter: '1 +' }), 'filter'],
  ['a bad health rule', PROFILES, profile('pods', 'self.up'), 'spec.health[0].healthy: line 1, column 1'],
  ['a profile for Secrets', PROFILES, profile('secrets', 'true'), 'Secrets can have no profile'],
  ['an impossible Secret', resourcesIn('default'), resource({ secretRefs: [{}] }), 'which no Secret can have'],
  [
    'a bad label to inject',
    resourcesIn('default'),
    resource({ injectLabels: { a: '-' } }),
    'spec.injectLabels is invalid',
  ],
])('%s is refused', async (_what, collection, body, cause) => {
  expect(await attempt(hub, collection, body)).toMatchObject({
    status: 400,
    body: { message: expect.stringContaining(cause) },
  });
});

test.each<[string, string, Json, string]>([
  ['a type whose CRD may come', POLICIES, policy({ resources: ['widgets'] }), 'install its CRD'],
  [
    'a group whose CRDs may come',
    POLICIES,
    policy({ apiGroup: 'example.test', namespaces: ['a'] }),
    'install its CRDs',
  ],
  ['a profile named after a kind', PROFILES, profile('pod', 'true'), 'does not serve "pod"'],
  ['a health rule that is never reached', PROFILES, profile('pods', 'true', 'false'), 'Put it last'],
  [
    'a grace that outlasts the deadline',
    STRATEGIES,
    strategy({}, { failureGrace: '1h' }),
    'spec.failureGrace is longer',
  ],
  ['a clause for everything', POLICIES, policy({ resources: ['*'] }), 'selects everything on the hub'],
  ['an empty selector alone', POLICIES, policy({ objectSelectors: [{}] }), 'selects everything on the hub'],
  ['a whole group', POLICIES, policy({ apiGroup: 'apps' }), 'selects everything in API group "apps".'],
  ['a null in a merge', OVERRIDES, override({ merge: { a: null } }), 'spec.rules[0].merge.a: kubectl apply drops'],
  ['a Binding whose CRD may come', BINDINGS, binding({ group: 'example.test', resource: 'widgets' }), 'no API serves'],
  [
    'a transform of an unknown type',
    TRANSFORMS,
    { ...transform({ resource: 'service' }), metadata: { name: 'b' } },
    'does not serve',
  ],
])('%s is admitted with a warning', async (_what, collection, body, warning) => {
  expect(await attempt(hub, collection, body)).toMatchObject({
    status: 201,
    warnings: expect.stringContaining(warning),
  });
});

test.each<[string, string, Json]>([
  ['a narrow policy', POLICIES, policy({ resources: ['*'], objectSelectors: [{ matchLabels: { a: 'b' } }] })],
  ['a sound strategy', STRATEGIES, strategy({ soak: '10m', maxConcurrent: '25%' }, { maxFailures: 1 })],
  ['a sound approval', APPROVALS, approval({})],
  ['a sound Binding', BINDINGS, binding({})],
  ['a sound profile', PROFILES, profile('pods', 'true')],
  ['a sound collector', COLLECTORS, collector({})],
  ['a ManagedResource of another class', resourcesIn('default'), resource({ class: 'other', secretRefs: [{}] })],
  ['a ManagedResource in another namespace', resourcesIn('kube-public'), resource({ secretRefs: [{}] })],
])('%s is judged and admitted in silence', async (_what, collection, body) => {
  const before = calls();
  expect(await attempt(hub, collection, body)).toMatchObject({ status: 201, warnings: '' });
  expect(calls()).toBeGreaterThan(before);
});

test("a refusal has the words of the controller's status", async () => {
  for (const path of [`${POLICIES}/edited`, `${TRANSFORMS}/trial`]) {
    const { kind, spec, status } = await until(async () => {
      const found = await hub.api.get(path);
      return found.status?.errors?.length && found;
    });
    const { body } = await attempt(hub, path.replace(/\/\w+$/, ''), object(kind, 'copy', spec));
    expect(body.message).toContain(`${kind} "copy" is invalid: ${status.errors[0]}`);
  }
});

test("a policy's own Binding, and changes to labels, finalizers or status, are not even sent", async () => {
  const owner = { apiVersion: 'control.kubestellar.io/v1alpha1', kind: 'BindingPolicy', name: 'trial', uid: 'a' };
  const before = calls();
  expect((await attempt(hub, BINDINGS, binding({ resource: 'nodes' }, { ownerReferences: [owner] }))).status).toBe(201);
  await hub.api.patch(`${TRANSFORMS}/trial`, { metadata: { labels: { a: 'b' }, finalizers: ['example.test/a'] } });
  await hub.api.patch(`${TRANSFORMS}/trial/status`, { status: { observedGeneration: 1, warnings: ['a'] } });
  expect(calls()).toBe(before);
});

test('a policy that is invalid already may be annotated and suspended, but not made worse', async () => {
  const path = `${POLICIES}/edited`;
  const annotate = (annotations: Json) => hub.api.patch(path, { metadata: { annotations } });
  await annotate({ note: 'a' });
  await annotate({ 'bindery.dev/suspend': 'true' });
  await expect(annotate({ 'bindery.dev/on-delete': 'keep' })).rejects.toThrow('on-delete');
  await expect(hub.api.patch(path, { spec: { downsync: [{ resources: ['pods'] }] } })).rejects.toThrow(
    'not an operator',
  );
  await hub.api.patch(path, { spec: { clusterSelectors: [] } });
});

test('nothing holds up the deletion of an invalid policy', async () => {
  const path = `${POLICIES}/deleted`;
  await hub.api.patch(path, { metadata: { finalizers: ['example.test/hold'] } });
  await hub.api.delete(path);
  await hub.api.patch(path, { metadata: { finalizers: null }, spec: { downsync: [{}] } });
  await eventually(async () => expect(await hub.api.find(path)).toBeUndefined());
});

test('defaults are filled, also under a CRD that has none, and kubectl finds no difference afterwards', async () => {
  const crdPath = `/apis/apiextensions.k8s.io/v1/customresourcedefinitions/${COLLECTOR_CRD}`;
  const crd = await hub.api.get(crdPath);
  const { spec: schema } = crd.spec.versions[0].schema.openAPIV3Schema.properties;
  delete schema.properties.limit.default;
  schema.required = ['limit'];
  schema.properties.limit.maximum = 99;
  await hub.api.replace(crdPath, crd);
  await eventually(async () => expect((await attempt(hub, COLLECTORS, collector({ limit: 100 }))).status).toBe(422));

  const older = { wantSingletonReportedState: true, downsync: [{ resources: ['pods'], namespaces: ['a'] }] };
  const items = [collector({}), resource({}), object('BindingPolicy', 'older', older)];
  await kubectl(['apply'], items);
  expect((await hub.api.get(`${COLLECTORS}/trial`)).spec.limit).toBe(20);
  expect((await hub.api.get(`${resourcesIn('default')}/trial`)).spec.class).toBe('resources');
  expect((await hub.api.get(`${POLICIES}/older`)).spec).toEqual(older);
  expect((await kubectl(['apply'], items)).match(/unchanged/g)).toHaveLength(3);
  await expect(kubectl(['apply'], [policy({})])).rejects.toThrow('spec.downsync[0] has no test');
  const limited = { ...collector({ limit: 5 }), metadata: { name: 'limited' } };
  expect((await attempt(hub, COLLECTORS, limited)).body.spec.limit).toBe(5);
});

async function kubectl(args: string[], items: Json[]) {
  const programs = await ensureBinaries(['kubectl']);
  const env = { KUBECONFIG: hub.kubeconfig, HOME: hub.sandbox.dir };
  const running = promisify(execFile)(programs.kubectl, [...args, '--filename=-'], { env });
  running.child.stdin!.end(items.map((item) => JSON.stringify(item)).join('\n'));
  return (await running).stdout;
}

test.each<[string, Json, string | Buffer, number]>([
  ['another path', { path: '/' }, '', 404],
  ['a GET', { method: 'GET' }, '', 405],
  ['text that is not JSON', {}, '{', 400],
  ['JSON that is not a review', {}, '{"request":[]}', 400],
  ['a body that is declared too large', { headers: { 'content-length': 2 ** 30 } }, '', 413],
  [
    'a stream that grows too large',
    { headers: { 'transfer-encoding': 'chunked' } },
    Buffer.alloc(7 * 2 ** 20 + 1),
    413,
  ],
])('%s is turned away', async (_what, options, body, status) => {
  const ca = atob((await hub.api.get(SECRET)).data['ca.crt']);
  const address = { host: LOOPBACK, port: fleet.replicas[0]!.port, ca, agent: false };
  const sent = request({ ...address, method: 'POST', path: '/validate', ...options }).on('error', () => undefined);
  if (status === 413) sent.write(body);
  else sent.end(body);
  const [response] = await once(sent, 'response');
  sent.destroy();
  expect(response.statusCode).toBe(status);
});
