import { beforeAll, expect, onTestFinished, test } from 'vitest';
import { referenceOf, usesPlainHttp } from '../../../src/features/addons/oci.js';
import { Renderer } from '../../../src/features/addons/render.js';
import { ensureBinaries } from '../../../src/tools/sandbox/binaries.js';
import { until, type Json } from '../../support/api.js';
import { configMap, deploymentOf, isNamespaced, pack, rawDeployment, TARGET } from './charts.js';
import { startRegistry } from './registry.js';

const CHART = pack({ 'templates/a.yaml': configMap('member: {{ .Values.gardener.seed.name }}') });
const DIGEST = `sha256:${'a'.repeat(64)}`;
const oci = (ociRepository: Json) => deploymentOf({ ociRepository });
let helmPath: string;

beforeAll(async () => {
  helmPath = (await ensureBinaries(['helm'])).helm;
});

async function setUp(options?: Parameters<typeof startRegistry>[0]) {
  const registry = await startRegistry(options);
  onTestFinished(() => registry.close());
  const digest = registry.push('1.0.0', CHART);
  const deployment = oci({ ref: `${registry.repository}:1.0.0` });
  return { registry, digest, deployment, renderer: new Renderer({ helmPath }) };
}

test.each<[string, (repository: string, digest: string) => Json]>([
  ['a ref with a tag', (repository) => ({ ref: `${repository}:1.0.0` })],
  ['a ref with a scheme and a digest', (repository, digest) => ({ ref: `oci://${repository}@${digest}` })],
  ['the digest of a ref whose tag is gone', (repository, digest) => ({ ref: `${repository}:9.9.9@${digest}` })],
  ['a repository and a digest', (repository, digest) => ({ repository, digest })],
  ['a tag with build metadata', (repository) => ({ repository, tag: 'v1.0.0-rc.1_b2' })],
])('a chart is pulled by %s', async (_how, source) => {
  const { registry, digest, renderer } = await setUp();
  registry.push('v1.0.0-rc.1_b2', CHART);
  const chart = await renderer.load(oci(source(registry.repository, digest)));
  expect(await renderer.render(chart, TARGET, isNamespaced)).toMatchObject([{}, { data: { member: 'east' } }]);
});

test('one pull serves many members, at once and later', async () => {
  const { registry, deployment, renderer } = await setUp();
  const renderFor = async (name: string) =>
    (await renderer.render(await renderer.load(deployment), { ...TARGET, seed: { name } }, isNamespaced))[1]!.data;
  const data = [...(await Promise.all(['a', 'b', 'c'].map(renderFor))), await renderFor('d')];
  expect(data).toEqual(['a', 'b', 'c', 'd'].map((member) => ({ member })));
  expect(registry.downloads).toBe(1);
});

test('a chart that was missing is pulled once it is there', async () => {
  const { registry, renderer } = await setUp();
  const deployment = oci({ repository: registry.repository, tag: '2.0.0' });
  await expect(renderer.load(deployment)).rejects.toMatchObject({
    reason: 'PullFailed',
    message: expect.stringMatching(/"db".*demo:2\.0\.0 failed: the registry has no such chart; correct/),
  });
  registry.push('2.0.0', CHART);
  expect((await renderer.load(deployment)).archive.bytes).toEqual(CHART);
});

test('a private registry takes its authority and a login, and lends them to no other deployment', async () => {
  const { registry, deployment, renderer } = await setUp({ tls: true, login: 'ann:hunter2' });
  const host = registry.repository.split('/')[0]!;
  // Saved from a desktop, whose configuration names a credential store.
  const secret = (password: string) =>
    Buffer.from(JSON.stringify({ credsStore: 'desktop', auths: { [host]: { auth: btoa(`ann:${password}`) } } }));
  const failure = (access: Json) => renderer.load(deployment, access).catch((error) => error.message);

  const chart = await renderer.load(deployment, { caBundle: registry.ca, pullSecret: secret('hunter2') });
  expect(chart.archive.bytes).toEqual(CHART);
  expect(await failure({ caBundle: registry.ca })).toMatch(/refused access.*pullSecretRef/);
  expect(await failure({ caBundle: registry.ca, pullSecret: secret('hunter3') })).toMatch(/refused access/);
  const other = await startRegistry({ tls: true });
  other.close();
  expect(await failure({ caBundle: other.ca, pullSecret: secret('hunter2') })).toMatch(
    /not trusted.*caBundleSecretRef/,
  );
  const garbled = await failure({ pullSecret: Buffer.from('ann:hunter2') });
  expect(garbled).toMatch(/not a Docker configuration/);
  expect(garbled).not.toContain('hunter2');
});

test('a shared pull goes on while anybody waits for it', async () => {
  const { registry, deployment, renderer } = await setUp();
  registry.hold = true;
  const leaver = new AbortController();
  const [left, stayed] = [renderer.load(deployment, {}, leaver.signal), renderer.load(deployment)];
  await until(() => registry.open === 1);
  leaver.abort();
  await expect(left).rejects.toMatchObject({ name: 'AbortError' });
  registry.release();
  expect((await stayed).archive.bytes).toEqual(CHART);
});

test('a registry that hangs gets two pulls at a time, delays no other chart, and is left on abort', async () => {
  const { registry, renderer } = await setUp();
  registry.hold = true;
  const all = new AbortController();
  const pulls = Promise.allSettled(
    ['1', '2', '3', '4'].map((tag) => renderer.load(oci({ repository: registry.repository, tag }), {}, all.signal)),
  );
  await until(() => registry.open >= 2);
  expect(await renderer.render(await renderer.load(rawDeployment({})), TARGET, isNamespaced)).toHaveLength(1);
  expect(registry.held).toHaveLength(2);
  all.abort();
  expect(await pulls).toMatchObject(Array(4).fill({ reason: { name: 'AbortError' } }));
  await until(() => registry.open === 0);
});

test('a pull that hangs ends at the time limit', async () => {
  const { registry, deployment } = await setUp();
  registry.hold = true;
  await expect(new Renderer({ helmPath, timeoutMs: 200 }).load(deployment)).rejects.toThrow(/took over 0.2 s/);
});

test.each<Json>([
  { ref: '--untar' },
  { ref: 'charts/demo:1.0.0' },
  { ref: 'registry.example/demo' },
  { ref: 'registry.example/demo:1.0.0@sha256:abc' },
  { ref: 'https://registry.example/demo:1.0.0' },
  { ref: 'ann:hunter2@registry.example/demo:1.0.0' },
  { repository: 'registry.example/demo', tag: '1.0.0 --debug' },
  { repository: 'registry.example/demo', tag: '--debug' },
  { tag: '1.0.0' },
])('%j is no reference', (source) => {
  expect(() => referenceOf(source)).toThrow(/^helm.ociRepository is not a whole reference; give(?!.*hunter2)/);
});

test.each(['latest', '1.x'])('the tag %s, which helm would take for a range, is refused', (tag) => {
  expect(() => referenceOf({ repository: 'registry.example/demo', tag })).toThrow(/give a version.*or a digest/);
});

test.each([
  ['localhost:5000', true],
  ['127.0.0.1', true],
  ['[::1]:5000', true],
  ['registry.example', false],
  ['localhost.example', false],
  ['127.0.0.1.example:5000', false],
])('plain HTTP to %s: %s', (host, plain) => {
  expect(usesPlainHttp(referenceOf({ repository: `${host}/demo`, digest: DIGEST }), {})).toBe(plain);
});
