import { mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { gzipSync } from 'node:zlib';
import { afterEach, beforeAll, beforeEach, describe, expect, test, vi } from 'vitest';
import { namespaceOf } from '../../../src/features/addons/chart.js';
import { Renderer } from '../../../src/features/addons/render.js';
import { ensureBinaries } from '../../../src/tools/sandbox/binaries.js';
import { until, type Json } from '../../support/api.js';
import { CHART_YAML, configMap, deploymentOf, isNamespaced, rawDeployment, TARGET } from './charts.js';

let helmPath: string;
let temp: string;

beforeAll(async () => {
  helmPath = (await ensureBinaries(['helm'])).helm;
});
beforeEach(() => {
  temp = mkdtempSync(join(tmpdir(), 'render-'));
  vi.stubEnv('TMPDIR', temp);
});
afterEach(async () => {
  vi.unstubAllEnvs();
  await until(() => workFolders().length === 0);
  rmSync(temp, { recursive: true });
});

const workFolders = () => readdirSync(temp).filter((name) => name.startsWith('bindery-helm-'));
const template = (text: string) => ({ 'templates/a.yaml': text });
const object = (apiVersion: string, kind: string, metadata: Json, rest: Json = {}) =>
  `---\n${JSON.stringify({ apiVersion, kind, metadata, ...rest }, null, 1)}\n`;
const crd = (kind: string, scope: string) =>
  object(
    'apiextensions.k8s.io/v1',
    'CustomResourceDefinition',
    { name: kind },
    { spec: { group: 'x.io', scope, names: { kind } } },
  );
const hook = (name: string) => object('batch/v1', 'Job', { name, annotations: { 'helm.sh/hook': name } });

async function render(deployment: Json, target: Json = TARGET, options: Json = { helmPath }): Promise<Json[]> {
  const renderer = new Renderer(options);
  return renderer.render(await renderer.load(deployment), target, isNamespaced);
}

describe('rendering', () => {
  test('CRDs come first, then the Namespace, and each object is put where it belongs', async () => {
    const manifests = await render(
      rawDeployment({
        'crds/a.yaml': crd('Planet', 'Cluster'),
        'templates/z.yaml': crd('ClusterMoon', 'Namespaced'),
        'templates/a.yaml': [
          object('v1', 'ConfigMap', { name: 'here' }),
          object('v1', 'ConfigMap', { name: 'there', namespace: 'kube-system' }),
          object('rbac.authorization.k8s.io/v1', 'ClusterRole', { name: 'r', namespace: 'stray' }),
          object('x.io/v1', 'Planet', { name: 'p' }),
          object('x.io/v1', 'ClusterMoon', { name: 'm' }),
          ...['test', 'test-success', 'pre-delete', 'post-install'].map(hook),
        ].join(''),
        'templates/NOTES.txt': 'Thank you.',
      }),
    );
    const places = manifests.map(({ kind, metadata }) => `${kind} ${metadata.namespace ?? ''}/${metadata.name}`);
    expect(places).toEqual([
      'CustomResourceDefinition /Planet',
      'CustomResourceDefinition /ClusterMoon',
      'Namespace /extension-postgres',
      'ConfigMap extension-postgres/here',
      'ConfigMap kube-system/there',
      'ClusterRole /r',
      'ClusterMoon extension-postgres/m',
      'Planet /p',
      'Job extension-postgres/post-install',
    ]);
  });

  test("a chart's own copy of the Namespace replaces the bare one", async () => {
    const own = object('v1', 'Namespace', { name: '{{ .Release.Namespace }}', labels: { a: 'b' } });
    expect(await render(rawDeployment(template(own)))).toEqual([
      { apiVersion: 'v1', kind: 'Namespace', metadata: { name: 'extension-postgres', labels: { a: 'b' } } },
    ]);
  });

  test("values arrive as written, beside the member's identity and version", async () => {
    const text = '--set a=b, {{ x }} $HOME "q" \u0085\u2028\u007f 😀\n---\nno';
    const data = [
      'values: {{ toJson .Values | b64enc }}',
      'about: {{ .Release.Name }} {{ .Release.Namespace }} {{ .Capabilities.KubeVersion }}',
    ].join('\n  ');
    const values = { text, gardener: { mine: 1, seed: { name: 'forged', region: 'eu' } } };
    const annotations = { team: 'a', 'bindery.dev/delivery': 'direct' };
    const seed = { name: 'east', labels: { tier: 'on' }, annotations, kubernetesVersion: 'v1.29.3-eks-1' };
    const deployment = rawDeployment({ ...template(configMap(data)), 'values.yaml': 'kept: 1\ntext: old' }, values);
    const [, rendered] = await render(deployment, { ...TARGET, seed });
    expect(rendered.data.about).toBe('postgres extension-postgres v1.29.3');
    expect(JSON.parse(Buffer.from(rendered.data.values, 'base64').toString())).toEqual({
      kept: 1,
      text,
      gardener: {
        mine: 1,
        seed: {
          name: 'east',
          clusterIdentity: 'east',
          region: 'eu',
          labels: { tier: 'on' },
          annotations: { team: 'a' },
        },
      },
    });
  });

  test('a chart whose schema forbids unknown values is rendered without the identity', async () => {
    const schema = JSON.stringify({ additionalProperties: false, properties: { a: {} } });
    const files = { ...template(configMap('a: {{ .Values.a }}')), 'values.schema.json': schema };
    expect(await render(rawDeployment(files, { a: 'b' }))).toMatchObject([{}, { data: { a: 'b' } }]);
  });

  test('any name gives a legal namespace and release, and no two the same', async () => {
    const names = ['a-b', 'a.b', '--debug', 'x'.repeat(253), `${'x'.repeat(252)}y`, 'x'.repeat(53), 'x'.repeat(54)];
    const deployment = rawDeployment({});
    for (const registration of names) {
      const [{ metadata }] = await render(deployment, { registration, seed: { name: 'a', kubernetesVersion: '--x' } });
      expect(metadata.name).toBe(namespaceOf(registration));
      expect(metadata.name).toMatch(/^extension-[-a-z\d]{0,52}[a-z\d]$/);
    }
    expect(new Set(names.map(namespaceOf)).size).toBe(names.length);
  });
});

describe('errors', () => {
  const secret = (data: string) => `apiVersion: v1\nkind: Secret\nmetadata: {name: s}\ndata:\n  ${data}`;
  const huge = Object.fromEntries([1, 2, 3, 4].map((n) => [`crds/${n}.yaml`, '#'.repeat(4_300_000)]));
  const helper = { 'templates/_h.tpl': '{{ define "h" }}\n{{ .Values.x.y }}{{ end }}' };
  const schema = JSON.stringify({ properties: { password: { pattern: '^a$' } }, required: ['size'] });

  test.each<[string, Record<string, string>, RegExp]>([
    ['an unset value', template(configMap('a: {{ .Values.x.y }}')), /a\.yaml, line 5 \("\.Values\.x\.y"\).*set it/],
    [
      'a helper',
      { ...helper, ...template('{{ include "h" . }}') },
      /a\.yaml, line 1, in demo\/templates\/_h\.tpl, line 2/,
    ],
    ['an unknown function', template('\n{{ nope }}'), /a\.yaml, line 2 \("nope"\).*correct its syntax/],
    ['required', template('{{ required "Set a size" .Values.size }}'), /line 1 \("Set a size"\).*correct helm\.values/],
    ['fail with a value', template('{{ fail .Values.password }}'), /a\.yaml, line 1: the chart refuses/],
    ['fail with an encoded value', template('{{ fail (b64enc .Values.password) }}'), /line 1: the chart refuses/],
    ['a range over text', template('{{ range .Values.password }}{{ end }}'), /line 1 .*wrong type/],
    ['a value as a template', template('{{ tpl (print "{{" .Values.password "}}") . }}'), /a\.yaml, line 1/],
    ['bad YAML', template(configMap('a: {{ .Values.password }}: b')), /a\.yaml, line 5 of the rendered.*indentation/],
    ['a value as an alias', template('a: *{{ .Values.password }}'), /a\.yaml: it is not a valid YAML object/],
    ['plain Secret data', template(secret('p: {{ .Values.password }}')), /a\.yaml, line 1 of the rendered.*not base64/],
    [
      'no name',
      { 'templates/0.yaml': configMap('a: b'), ...template('apiVersion: v1\nkind: Pod') },
      /a\.yaml.*no metadata/,
    ],
    ['the schema', { 'values.schema.json': schema }, /refuses the values at "password", "size"; correct/],
    ['kubeVersion', { 'Chart.yaml': `${CHART_YAML}kubeVersion: "<1.2"` }, /kubeVersion excludes this member/],
    ['a dependency', { 'Chart.yaml': `${CHART_YAML}dependencies: [{name: d, version: 1.0.0}]` }, /lacks a dependency/],
    ['Chart.yaml', { 'Chart.yaml': 'name: demo' }, /Chart\.yaml is missing or invalid/],
    ['too much output', huge, /more than 16 MiB; split the chart/],
  ])('%s: the deployment and the place are named, and no value', async (_what, files, expected) => {
    const error: Json = await render(rawDeployment(files, { password: 'hunter2' })).catch((thrown) => thrown);
    expect(error.reason).toBe('RenderFailed');
    expect(error.message).toMatch(/^Cannot render ControllerDeployment "db": /);
    expect(error.message).toMatch(expected);
    expect(error.stack).not.toMatch(/hunter2|aHVudGVyMg/);
  });

  test.each<[string, () => Json, RegExp]>([
    ['no chart', () => undefined, /needs one chart/],
    ['two charts', () => ({ rawChart: 'YQ==', ociRepository: {} }), /needs one chart/],
    ['text for an archive', () => ({ rawChart: 'YQ==' }), /not a whole gzipped archive/],
    ['a huge archive', () => ({ rawChart: gzipSync(Buffer.alloc(33 * 2 ** 20)).toString('base64') }), /over 32 MiB/],
    ['a list for values', () => ({ rawChart: 'YQ==', values: [] }), /values is not a map/],
  ])('%s is refused before helm runs', async (_what, helm, message) => {
    await expect(new Renderer().load(deploymentOf(helm()))).rejects.toMatchObject({
      reason: 'ChartInvalid',
      message: expect.stringMatching(message),
    });
  });
});

describe('the helm process', () => {
  const ENDLESS = template('{{ range until 100000 }}{{ range until 100000 }}{{ end }}{{ end }}');

  /** The real helm, behind a script that first notes its process id and environment. */
  function observedHelm() {
    const [path, notes] = [join(temp, 'helm'), join(temp, 'notes')];
    writeFileSync(notes, '');
    writeFileSync(path, `#!/bin/sh\n{ env; echo PID=$$; } >>'${notes}'\nexec '${helmPath}' "$@"\n`, { mode: 0o700 });
    const noted = (name: string) =>
      [...readFileSync(notes, 'utf8').matchAll(new RegExp(`^${name}=(.*)`, 'gm'))].map(([, value]) => value!);
    return { path, noted };
  }

  test('it is found on PATH, and its absence is named', async () => {
    const deployment = rawDeployment({});
    vi.stubEnv('PATH', dirname(helmPath));
    expect(await render(deployment, TARGET, {})).toHaveLength(1);
    vi.stubEnv('PATH', temp);
    for (const options of [{}, { helmPath: join(temp, 'absent') }]) {
      await expect(render(deployment, TARGET, options)).rejects.toMatchObject({ reason: 'HelmUnavailable' });
    }
  });

  test("it has homes of its own, and none of this process's settings", async () => {
    vi.stubEnv('KUBECONFIG', join(temp, 'kubeconfig'));
    vi.stubEnv('BINDERY_REDIS_URL', 'private');
    const { path, noted } = observedHelm();
    await render(rawDeployment({}), TARGET, { helmPath: path });
    expect(noted('BINDERY_REDIS_URL')).toEqual([]);
    expect(noted('(?:HOME|KUBECONFIG|HELM_\\w+_HOME)')).toEqual(
      Array(5).fill(expect.stringContaining('bindery-helm-')),
    );
  });

  test('it is ended at the time limit', async () => {
    await expect(render(rawDeployment(ENDLESS), TARGET, { helmPath, timeoutMs: 200 })).rejects.toThrow(/over 0.2 s/);
  });

  test('two run at a time, and an abort ends them and those that wait', async () => {
    const { path, noted } = observedHelm();
    const renderer = new Renderer({ helmPath: path });
    const chart = await renderer.load(rawDeployment(ENDLESS));
    const all = new AbortController();
    const runs = Promise.allSettled([1, 2, 3, 4].map(() => renderer.render(chart, TARGET, isNamespaced, all.signal)));
    await until(() => noted('PID').length >= 2);
    all.abort();
    expect(await runs).toMatchObject(Array(4).fill({ reason: { name: 'AbortError' } }));
    await renderer.render(await renderer.load(rawDeployment({})), TARGET, isNamespaced);
    await until(() => workFolders().length === 0);
    expect(noted('PID')).toHaveLength(3);
    for (const pid of noted('PID')) expect(() => process.kill(Number(pid), 0)).toThrow(/ESRCH/);
  });
});
