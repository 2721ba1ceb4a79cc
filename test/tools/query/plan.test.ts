import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { stringify } from 'yaml';
import { ensureBinaries } from '../../../src/tools/sandbox/binaries.js';
import { writeKubeconfig } from '../../../src/tools/sandbox/kubeconfig.js';
import { binderyOn, start, tempDir } from '../../cli/command.js';
import { eventually, type Json } from '../../support/api.js';
import { manifestsOf, useScene } from '../../support/scene.js';
import { useCluster } from '../../support/servers.js';
import { reportApplied } from '../../support/works.js';

const scene = useScene(useCluster());
const KUBESTELLAR = 'control.kubestellar.io/v1alpha1';

const object = (apiVersion: string, kind: string, metadata: Json, rest: Json = {}) => ({
  apiVersion,
  kind,
  metadata,
  ...rest,
});
const configMap = (name: string, labels: Json, data: Json = { value: '1' }, annotations?: Json) =>
  object('v1', 'ConfigMap', { name, labels, annotations }, { data });
const policy = (name: string, downsync: Json[], matchLabels: Json = {}) =>
  object(KUBESTELLAR, 'BindingPolicy', { name }, { spec: { clusterSelectors: [{ matchLabels }], downsync } });
const cluster = (name: string, labels: Json) =>
  object(
    'cluster.open-cluster-management.io/v1',
    'ManagedCluster',
    { name, labels },
    { spec: { hubAcceptsClient: true } },
  );
const everything = (...resources: string[]) => ({ resources, namespaces: [scene.namespace] });
const yamlOf = (objects: Json[]) => objects.map((each) => stringify(each, { version: '1.1' })).join('---\n');

const run = (args: string[], input?: string | Buffer) =>
  binderyOn(scene, ['plan', '-n', scene.namespace, ...args], { input }).ended;

async function plan(objects: Json[], ...args: string[]) {
  const { code, stdout, stderr } = await run(['-f', '-', '-o', 'json', ...args], yamlOf(objects));
  expect(stderr).toBe('');
  const changes = JSON.parse(stdout).changes.map(({ cluster, action, name }: Json) => `${cluster} ${action} ${name}`);
  expect(code).toBe(changes.length > 0 ? 1 : 0);
  return changes.sort() as string[];
}

async function kubectlApply(objects: Json[]) {
  const { kubectl } = await ensureBinaries(['kubectl']);
  const args = [
    'apply',
    `--kubeconfig=${scene.wds.kubeconfig}`,
    `--cache-dir=${tempDir()}`,
    '--validate=false',
    '-n',
    scene.namespace,
    '-f',
    '-',
  ];
  expect(await start(kubectl, args, { input: yamlOf(objects) }).ended).toMatchObject({ code: 0 });
}

/** What the mailboxes hold once the controller has dealt with every policy, each work being reported as applied. */
async function delivered(): Promise<Map<string, string>> {
  await eventually(async () => {
    for (const work of await scene.works()) await reportApplied(scene, work);
    const { items } = JSON.parse((await binderyOn(scene, ['status', '-o', 'json']).ended).stdout);
    expect(items.flatMap(({ clusters }: Json) => clusters.flatMap(({ outstanding }: Json) => outstanding))).toEqual([]);
  });
  const works = await scene.works();
  return new Map(
    works.flatMap((work) =>
      manifestsOf(work).map((each) => [`${work.metadata.namespace} ${each.metadata.name}`, JSON.stringify(each)]),
    ),
  );
}

/** The plan must be `expected`, and so must what the controller does after a real `kubectl apply`. */
async function expectComesTrue(objects: Json[], expected: string[]) {
  const before = await delivered();
  expect(await plan(objects)).toEqual(expected);
  await kubectlApply(objects);
  const after = await delivered();
  const happened = [...new Set([...before.keys(), ...after.keys()])]
    .filter((key) => before.get(key) !== after.get(key))
    .map((key) => key.replace(' ', !before.has(key) ? ' add ' : after.has(key) ? ' update ' : ' remove '));
  expect(happened.sort()).toEqual(expected);
}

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

const POLICY = `apiVersion: ${KUBESTELLAR}
kind: BindingPolicy
metadata:
  name: web
spec:
  clusterSelectors:
    - matchLabels: {region: east}
  downsync:
    - resources: [configmaps]
      objectSelectors:
        - matchLabels: {app: files}
`;

test('every slip is an error with its file, its line and what was meant', async () => {
  const directory = tempDir();
  const files = {
    'a.yaml': `# first\n---\n${POLICY.replace('matchLabels: {app', 'matchLabel: {app')}`,
    'b.yaml': POLICY.replace('  name: web', '  name: web\n  lables: {}').replace('[configmaps]', 'configmaps'),
    'c.json': JSON.stringify(
      { apiVersion: 'v1', kind: 'List', items: [configMap('a', {}), { ...configMap('b', {}), labels: {} }] },
      null,
      1,
    ),
    'd.yaml': 'apiVersion: v1\nkind: Secret\nmetadata: {name: s}\nstringdata: {password: hunter2}\n',
    'e.yaml': 'apiVersion: v1\nkind: Deployment\nmetadata: {name: d}\n',
    'f.yaml': POLICY.replace('name: web', 'name: Web'),
  };
  for (const [name, text] of Object.entries(files)) writeFileSync(join(directory, name), text);
  const { code, stdout, stderr } = await run(['-f', directory]);
  expect({ code, stdout }).toEqual({ code: 2, stdout: '' });
  expect(stderr.replaceAll(`bindery: ${directory}/`, '').split('\n')).toEqual([
    'a.yaml:13: BindingPolicy web: unknown field "matchLabel" in spec.downsync[0].objectSelectors[0]. Did you mean "matchLabels"?',
    'b.yaml:5: BindingPolicy web: unknown field "lables" in metadata. Did you mean "labels"?',
    'b.yaml:10: BindingPolicy web: spec.downsync[0].resources must be a list; start each item with "- ".',
    'c.json:26: ConfigMap b: unknown field "labels". Did you mean to indent it under metadata?',
    'd.yaml:4: Secret s: unknown field "stringdata". Did you mean "stringData"?',
    'e.yaml:2: the hub serves no kind "Deployment" in v1. Did you mean "Deployment" in apps/v1?',
    'f.yaml:4: BindingPolicy Web: its name may hold only lower-case letters, digits, "-" and ".".',
    '',
  ]);
  expect(await run(['-f', '-'], POLICY.replace('configmaps', 'configmap'))).toMatchObject({
    code: 2,
    stderr: expect.stringMatching(/stdin:9: .*Did you mean "configmaps"/),
  });
});

test('directories, several files and files as people save them are read alike', async () => {
  await scene.cluster('east', { region: 'east' });
  const directory = tempDir();
  mkdirSync(join(directory, 'sub'));
  const named = (name: string) => configMap(name, { app: 'files' });
  writeFileSync(join(directory, 'policy.YML'), Buffer.from(`\uFEFF${POLICY.replaceAll('\n', '\r\n')}`, 'utf16le'));
  writeFileSync(
    join(directory, 'list.json'),
    `\uFEFF${JSON.stringify({ apiVersion: 'v1', kind: 'List', items: [named('a')] })}`,
  );
  writeFileSync(join(directory, 'README.md'), 'not: [a manifest');
  writeFileSync(join(directory, 'sub', 'b.yaml'), `---\n---\n${yamlOf([named('b')])}---\n`);
  const lines = (...names: string[]) =>
    `east\n${names.map((name) => `  + configmaps ${scene.namespace}/${name}\n`).join('')}\n${names.length} to add, 0 to update, 0 to remove, on 1 cluster.\n`;
  expect(await run(['-f', directory])).toEqual({ code: 1, stdout: lines('a'), stderr: '' });
  expect((await run(['-Rf', directory, '-f', '-'], yamlOf([named('c')]))).stdout).toBe(lines('a', 'b', 'c'));
});

test('a type that cannot be listed, or a broken template, is an error and not "no change"', async () => {
  await scene.cluster('east');
  await scene.policy('web', [everything('configmaps')]);
  const proxy = await scene.proxy();
  proxy.answer(({ path }) => path.endsWith('/secrets'), 403);
  const blind = await run(
    ['-f', '-', `--kubeconfig=${proxy.kubeconfig}`],
    yamlOf([policy('web', [everything('secrets')])]),
  );
  expect(blind).toMatchObject({ code: 2, stdout: '', stderr: expect.stringMatching(/secrets are not known/) });
  const broken = configMap('a', {}, { value: '{{ if }}' }, { 'control.kubestellar.io/expand-templates': 'true' });
  expect(await run(['-f', '-'], yamlOf([broken]))).toMatchObject({
    code: 2,
    stderr: expect.stringMatching(/could not be customised for cluster east/),
  });
});

test('it marks the removals that take data, and those that leave the object on the cluster', async () => {
  const spec = { accessModes: ['ReadWriteOnce'], resources: { requests: { storage: '1Gi' } } };
  const direct = cluster('direct', {});
  direct.metadata.annotations = { 'bindery.dev/delivery': 'direct' };
  await kubectlApply([
    direct,
    cluster('pull', {}),
    object('v1', 'PersistentVolumeClaim', { name: 'disk' }, { spec }),
    configMap('marked', {}, {}, { 'helm.sh/resource-policy': 'keep' }),
    configMap('plain', {}),
    policy('web', [everything('configmaps', 'persistentvolumeclaims')]),
  ]);
  const emptied = policy('web', [everything('secrets')]);
  const fates = async () => {
    const { changes } = JSON.parse((await run(['-f', '-', '-o', 'json'], yamlOf([emptied]))).stdout);
    const namesWith = (field: string) =>
      changes.filter((each: Json) => each[field]).map(({ cluster, name }: Json) => `${cluster} ${name}`);
    return { takesData: namesWith('takesData'), kept: namesWith('kept') };
  };
  expect(await fates()).toEqual({ takesData: ['direct disk'], kept: ['direct marked', 'pull marked', 'pull disk'] });
  const { stdout } = await run(['-f', '-'], yamlOf([emptied]));
  expect(stdout).toMatch(/marked \(stays on the cluster\)\n.*plain\n.*disk \(deletes data\)\npull/);
  emptied.metadata.annotations = { 'bindery.dev/keep-data': 'true' };
  expect((await fates()).takesData).toEqual([]);
});

test('it refuses a policy that is past a limit, in one line', async () => {
  const { code, stderr } = await run(['-f', '-'], JSON.stringify(policy('web', Array(5001).fill({}))));
  expect(code).toBe(2);
  expect(stderr).toMatch(/^bindery: stdin:1: BindingPolicy web: spec has 5001 clauses, and the limit is 5000.*\n$/);
});
