import { X509Certificate } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { parse, parseAllDocuments } from 'yaml';
import { packagePath } from '../../src/util/package-root.js';
import { bindery } from '../cli/command.js';
import type { Json } from '../support/api.js';
import { NAMESPACES } from '../support/scene.js';
import { useCluster } from '../support/servers.js';
import { CHART, helm, render } from './helm.js';

const host = useCluster();
const ON = { hub: { enabled: true } };

const podsOf = (objects: Json[]) => objects.flatMap(({ spec }) => spec?.template?.spec ?? []);
const argsOf = (objects: Json[], name: string): string[] =>
  podsOf(objects)
    .flatMap(({ containers }) => containers)
    .find((container) => container.name === name).args;

const deploy = (namespace: string, values: Json, release = 'bindery') =>
  helm(['upgrade', '--install', release, CHART, '-n', namespace, '--create-namespace'], values, host.kubeconfig);
const uninstall = (namespace: string) => helm(['uninstall', 'bindery', '-n', namespace], null, host.kubeconfig);
const keysPath = (namespace: string) => `${NAMESPACES}/${namespace}/secrets/bindery-hub-keys`;
const keysIn = async (namespace: string) => (await host.api.get(keysPath(namespace))).data;
const changed = (before: Json, after: Json) => Object.keys(after).filter((key) => before[key] !== after[key]);
const kubeconfig = (...args: string[]) =>
  bindery(['hub', 'kubeconfig', `--kubeconfig=${host.kubeconfig}`, ...args]).ended;

test('with its own hub, a release has no right on its cluster, and the hub has the settings of "hub up"', async () => {
  const objects = await render({ ...ON, webhooks: { validating: true } });
  expect(objects.filter(({ kind }) => /Role|Webhook|Namespace/.test(kind))).toEqual([]);
  expect(podsOf(objects).map((pod) => pod.automountServiceAccountToken)).toEqual([false, false, false, false]);
  expect(argsOf(objects, 'bindery')).toContain('--webhook-url=https://bindery-hooks.default.svc');
  const { controllers, apiServer } = parse(readFileSync(packagePath('k8s/chart/hub-settings.yaml'), 'utf8'));
  expect(argsOf(objects, 'kube-controller-manager')).toContain(`--controllers=${controllers.join(',')}`);
  expect(argsOf(objects, 'kube-apiserver')).toEqual(expect.arrayContaining(apiServer.flags));
  const mounted = podsOf(objects)
    .flatMap(({ volumes = [] }) => volumes)
    .flatMap(({ secret }) => (secret ? secret.items.map(({ key }: Json) => key) : []));
  const { data } = objects.find(({ metadata }) => metadata.name === 'bindery-hub-keys');
  expect(Object.keys(data)).toEqual(expect.arrayContaining(mounted));
  expect(mounted).not.toContain('ca.key');
});

test('a claim and keys of your own are used, and not made', async () => {
  const objects = await render({ hub: { enabled: true, createKeys: false, persistence: { existingClaim: 'mine' } } });
  expect(objects.filter(({ kind }) => /Claim|Secret/.test(kind))).toMatchObject([
    { metadata: { name: 'bindery-redis' } },
  ]);
  expect(JSON.stringify(objects)).toContain('"claimName":"mine"');
});

test.each([
  ['auto', [], true],
  ['auto', ['--api-versions=security.openshift.io/v1'], false],
  ['fixed', ['--api-versions=security.openshift.io/v1'], true],
  ['assigned', [], false],
])('with userIds %s and %j, that the Pods name their ids is %s', async (userIds, flags, isFixed) => {
  const text = await helm(['template', 'bindery', CHART, '--kube-version=1.34.0', ...flags], { ...ON, userIds });
  const pods = podsOf(parseAllDocuments(text).flatMap((document) => document.toJS() ?? []));
  expect(pods.map(({ securityContext }) => 'runAsUser' in securityContext)).toEqual(Array(4).fill(isFixed));
  expect(/runAsGroup|fsGroup/.test(text)).toBe(isFixed);
});

test.each([
  [{ ...ON, wds: { kubeconfigSecret: { name: 'a' } } }, 'wds.kubeconfigSecret.name each name a hub'],
  [{ ...ON, its: { kubeconfigSecret: { name: 'a' } } }, 'its.kubeconfigSecret.name each name a hub'],
  [{ hub: { enabled: true, url: 'https://a:sesame@localhost' } }, 'hub.url is not valid'],
  [{ hub: { enabled: true, persistence: { size: 8 } } }, 'at least 1Gi'],
  [{ hub: { enable: true } }, 'enable'],
  [
    { ...ON, controllers: ['resources'], managedResources: { namespaces: ['a'], targetClusterRole: 'edit' } },
    'a kubeconfig leads to the target',
  ],
])('the values %j are refused', async (values, cause) => {
  const { stderr } = await render(values).catch((error) => error);
  expect(stderr).toContain(cause);
  expect(stderr).not.toContain('sesame');
});

test('the keys and the claim outlive an upgrade and an uninstall, and only what must change is made anew', async () => {
  const claimPath = `${NAMESPACES}/lasting/persistentvolumeclaims/bindery-hub`;
  const large = { hub: { enabled: true, persistence: { size: '20Gi', storageClass: 'fast' } } };
  expect(await deploy('lasting', large)).toContain('bindery hub kubeconfig');
  const [first, claim] = [await keysIn('lasting'), await host.api.get(claimPath)];
  await deploy('lasting', { ...ON, replicas: 2 });
  await expect(deploy('lasting', { replicas: 2 })).rejects.toThrow('hub.enabled cannot be turned off');
  const moved = { hub: { enabled: true, persistence: { existingClaim: 'other' } } };
  await expect(deploy('lasting', moved)).rejects.toThrow('data is on the claim bindery-hub');
  await uninstall('lasting');
  await deploy('lasting', ON);
  expect(changed(first, await keysIn('lasting'))).toEqual([]);
  const { uid, deletionTimestamp } = (await host.api.get(claimPath)).metadata;
  expect([uid, deletionTimestamp]).toEqual([claim.metadata.uid, undefined]);

  await host.api.patch(keysPath('lasting'), { data: { 'admin.token': null } });
  await deploy('lasting', { hub: { enabled: true, url: 'https://hub.example.test:8443' } });
  const last = await keysIn('lasting');
  expect(changed(first, last)).toEqual(['admin.token', 'apiserver.crt', 'apiserver.key', 'tokens.csv']);
  const [serving, ca] = [last['apiserver.crt'], first['ca.crt']].map((data) => new X509Certificate(atob(data)));
  expect(serving!.verify(ca!.publicKey)).toBe(true);
  expect(serving!.checkHost('hub.example.test')).toBe('hub.example.test');
  const { stdout } = await kubeconfig('-n', 'lasting');
  expect(parse(stdout).clusters[0].cluster).toEqual({
    server: 'https://hub.example.test:8443',
    'certificate-authority-data': first['ca.crt'],
  });

  // The keys that the earlier release left must not make this one pass for a release with a hub.
  await uninstall('lasting');
  expect(await deploy('lasting', { rbac: { create: false } })).toContain('an earlier release of this name');
  for (const values of [ON, { hub: { enabled: true, etcd: null, service: null } }]) {
    await expect(deploy('lasting', values)).rejects.toThrow('cannot be turned on in an existing release');
  }
});

test('a reinstall that forgets the claim of its hub is refused', async () => {
  const own = { hub: { enabled: true, persistence: { existingClaim: 'mine' } } };
  await deploy('forgetful', own);
  await uninstall('forgetful');
  await expect(deploy('forgetful', ON)).rejects.toThrow('kept its hub on the claim mine');
  await deploy('forgetful', own);
  await uninstall('forgetful');
});

test('"hub kubeconfig" finds the release and its address, or says what is wrong', async () => {
  const fails = (cause: string) => ({ code: 1, stdout: '', stderr: expect.stringContaining(cause) });
  expect(await kubeconfig()).toEqual(fails('runs no hub. Install the chart with --set hub.enabled=true'));
  await deploy('reached', { hub: { enabled: true, service: { type: 'LoadBalancer' } } });
  const forwarded = await kubeconfig();
  expect(forwarded.stderr).toContain('kubectl -n reached port-forward service/bindery-hub 16443:443');
  expect(parse(forwarded.stdout)).toMatchObject({
    clusters: [{ cluster: { server: 'https://127.0.0.1:16443' } }],
    users: [{ user: { token: atob((await keysIn('reached'))['admin.token']) } }],
  });

  const status = { loadBalancer: { ingress: [{ hostname: 'balancer.example.test' }] } };
  await host.api.patch(`${NAMESPACES}/reached/services/bindery-hub/status`, { status });
  const balanced = await kubeconfig();
  expect(balanced.stderr).toBe('');
  expect(parse(balanced.stdout).clusters[0].cluster).toMatchObject({
    server: 'https://balancer.example.test',
    'tls-server-name': 'bindery-hub.reached.svc',
  });

  const longest = 'a'.repeat(53);
  await deploy('reached', ON, longest);
  const sets = await host.api.list('/apis/apps/v1/namespaces/reached/statefulsets');
  expect(Math.max(...sets.map(({ metadata }) => metadata.name.length))).toBe(52);
  expect(await kubeconfig()).toEqual(fails('"-n reached --release bindery"'));
  expect(await kubeconfig('--release=other')).toEqual(fails('no hub for a release "other"'));
  expect(await kubeconfig(`--release=${longest}`)).toMatchObject({ code: 0 });
  expect(await kubeconfig('--server=http://localhost')).toEqual(fails('Use https://HOST'));
  await host.api.patch(keysPath('reached'), { data: { 'admin.token': null } });
  expect(await kubeconfig('--release=bindery')).toEqual(fails('reached/bindery-hub-keys has no admin.token'));
});
