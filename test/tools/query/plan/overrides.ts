import { readFileSync } from 'node:fs';
import { afterEach, describe, expect, onTestFinished, test } from 'vitest';
import { parse, parseAllDocuments } from 'yaml';
import { packagePath } from '../../../../src/util/package-root.js';
import { binderyOn } from '../../../cli/command.js';
import { eventually, type Json } from '../../../support/api.js';
import {
  cluster,
  configMap,
  deployment,
  everything,
  expectComesTrue,
  kubectlApply,
  object,
  plan,
  planned,
  policy,
  run,
  scene,
  yamlOf,
} from './setting.js';

const OVERRIDES = '/apis/bindery.dev/v1alpha1/overrides';
const override = (name: string, ...rules: Json[]) =>
  object('bindery.dev/v1alpha1', 'Override', { name }, { spec: { rules } });
const patching = (name: string, overrides: string, resources: string[], more: Json = {}) => ({
  ...policy(name, [everything(...resources)]),
  metadata: { name, annotations: { 'bindery.dev/overrides': overrides, ...more } },
});
const on = (site: string) => ({ clusterSelectors: [{ matchLabels: { 'example.com/site': site } }] });
const site = (name: string, labels: Json = {}) => cluster(name, { 'example.com/site': name, ...labels });
const DEPLOYMENTS = { objects: [{ apiGroup: 'apps', resources: ['deployments'] }] };
const command = (...args: string[]) => binderyOn(scene, [...args, '-n', scene.namespace]).ended;
const failing = (objects: Json[], ...args: string[]) => run(['-f', '-', ...args], yamlOf(objects));
const explained = async (what: string, cluster: string) =>
  JSON.parse((await command('explain', what, `--cluster=${cluster}`, '-o', 'json')).stdout).clusters[0];
async function rendered(what: string, cluster: string) {
  const { stdout, stderr } = await command('render', what, '--cluster', cluster);
  expect(stderr).toBe('');
  return parse(stdout);
}
const messagesOf = ({ stages }: Json, stage: string) =>
  stages.flatMap((each: Json) => (each.stage === stage ? `${each.state}: ${each.message}` : []));

describe('Overrides', () => {
  afterEach(() => scene.api.delete(OVERRIDES));

  test('what plan foretells comes true, and render and explain show it', async () => {
    await scene.start();
    await kubectlApply([site('east', { size: '5' }), site('west', { size: '1' })]);
    const mirror = override('mirror', { ...on('east'), images: [{ from: 'docker.io', to: 'mirror.example.cn' }] });
    const sizes = (value: string) =>
      override(
        'sizes',
        { ...DEPLOYMENTS, expandTemplates: true, merge: { spec: { replicas: { $number: '{{ .size }}' } } } },
        {
          ...DEPLOYMENTS,
          ...on('west'),
          merge: { spec: { template: { spec: { containers: [{ name: 'app', env: [{ name: 'A', value }] }] } } } },
          jsonPatch: [{ op: 'remove', path: '/spec/template/spec/affinity', optional: true }],
        },
      );
    const web = patching('web', 'mirror,sizes', ['deployments', 'configmaps']);
    const added = ['east add a', 'east add web', 'west add a', 'west add web'];
    await expectComesTrue([mirror, sizes('1'), web, deployment('web', 'nginx:1'), configMap('a', {})], added);

    expect((await planned([sizes('2')])).changes).toMatchObject([
      { cluster: 'west', diff: [{ path: 'spec.template.spec.containers[name=app].env[name=A].value', after: '2' }] },
    ]);
    await expectComesTrue([sizes('2')], ['west update web']);
    await expectComesTrue([site('east', { size: '6' })], ['east update web']);

    for (const name of ['east', 'west']) {
      const held = (await scene.manifests(name)).find(({ kind }) => kind === 'Deployment');
      expect(await rendered('deploy/web', name)).toEqual(held);
    }
    const image = 'spec.template.spec.containers[name=app].image';
    expect((await explained('deploy/web', 'east')).overrides).toEqual([
      { policy: 'web', override: 'mirror', rule: 0, changed: [image] },
      { policy: 'web', override: 'sizes', rule: 0, changed: ['spec.replicas'] },
    ]);
    const west = await explained('deploy/web', 'west');
    expect(west.stopsAt).toBeNull();
    expect(messagesOf(west, 'override')).toEqual([
      'done: Override sizes spec.rules[0] matches, and changes nothing',
      'done: Override sizes spec.rules[1] changes spec.template.spec.containers[name=app].env',
      'skipped: no rule of Override mirror matches: spec.rules[0].clusterSelectors: label example.com/site is west, the selector wants east',
    ]);

    await expectComesTrue([cluster('west', { 'example.com/site': 'east', size: '1' })], ['west update web']);
    const vanished = await failing([policy('web', web.spec.downsync)]);
    expect(vanished).toMatchObject({ code: 2, stderr: expect.stringContaining('was in force and has gone') });
    const without = patching('web', 'none', ['deployments', 'configmaps']);
    await expectComesTrue([without], ['east update web', 'west update web']);
  });

  test('a null that kubectl apply drops is an error, and the other ways to delete a field work', async () => {
    await scene.start();
    const deleting = (data: Json) => override('less', { merge: { data } });
    const [gone, dropped] = [{ $patch: 'delete' }, 'spec.rules[0].merge.data.b: kubectl apply drops a null'];
    const expectData = (data: Json) =>
      eventually(async () => expect((await scene.manifests('east'))[0]?.data).toEqual(data));
    const web = patching('web', 'less', ['configmaps']);
    await kubectlApply([deleting({ a: gone }), site('east'), configMap('a', {}, { a: '1', b: '2', c: '3' }), web]);
    await expectData({ b: '2', c: '3' });

    const withNull = deleting({ a: gone, b: null });
    expect(await failing([withNull])).toMatchObject({ code: 2, stderr: expect.stringContaining(dropped) });
    await kubectlApply([withNull]);
    await eventually(async () =>
      expect((await scene.api.get(`${OVERRIDES}/less`)).status.errors).toEqual([expect.stringContaining(dropped)]),
    );
    await kubectlApply([withNull], ['--server-side', '--force-conflicts']);
    await expectData({ c: '3' });
  });

  test('what would fail is named with its cluster or its line, and a plan that cannot be told is refused', async () => {
    const replacing = (path: string) =>
      override('o', { ...on('west'), jsonPatch: [{ op: 'replace', path, value: 2 }] });
    const web = patching('web', 'o', ['deployments']);
    await kubectlApply([site('east'), site('west'), deployment('web', 'nginx')]);
    const cases: [Json[], RegExp][] = [
      [[web], /:1: BindingPolicy web: it would wait for Override o,/],
      [
        [replacing('spec.replicas')],
        /:\d\d: Override o: spec\.rules\[0\]\.jsonPatch\[0\]\.path: it must start with \//,
      ],
      [
        [
          object(
            'bindery.dev/v1alpha1',
            'KindProfile',
            { name: 'a.example.com' },
            { spec: { health: [{ healthy: 'a = 1' }] } },
          ),
        ],
        /KindProfile a.example.com: spec\.health\[0\]\.healthy/,
      ],
      [[override('o', { jsonPatches: [] })], /:7: Override o: unknown field "jsonPatches" .* Did you mean "jsonPatch"/],
      [[web, replacing('/spec/size')], /^[^\n]*cluster west.*jsonPatch\[0\]: the object has no \/spec\/size;[^\n]*\n$/],
    ];
    for (const [files, cause] of cases)
      expect(await failing(files)).toMatchObject({ code: 2, stderr: expect.stringMatching(cause) });
    expect((await planned([replacing('/spec/size')])).warnings).toEqual([
      expect.stringContaining('no policy names it'),
    ]);

    const tagging = override('o', { images: ['nginx', 'ngnix'].map((name) => ({ name, tag: '2' })) });
    expect((await planned([web, tagging])).warnings).toEqual([
      expect.stringContaining('Override o: spec.rules[0].images[1] chooses no image'),
    ]);

    await kubectlApply([web, replacing('/spec/size')]);
    const missing = 'the object has no /spec/size';
    expect(await command('render', 'deploy/web', '--cluster=west')).toEqual({
      code: 1,
      stdout: '',
      stderr: expect.stringContaining(missing),
    });
    expect(messagesOf(await explained('deploy/web', 'west'), 'manifestWork')).toEqual([
      expect.stringMatching(`^stopped: .*${missing}`),
    ]);

    const proxy = await scene.proxy();
    const merging = override('o', { merge: { spec: { replicas: 2 } } });
    for (const [refused, cause] of [
      ['/openapi', 'Cannot read the merge keys'],
      [OVERRIDES, 'verrides'],
    ] as const) {
      const rule = proxy.answer(({ path }) => path.startsWith(refused) && !path.endsWith('/o'), 403);
      const result = await failing([merging], `--kubeconfig=${proxy.kubeconfig}`);
      expect(result).toMatchObject({ code: 2, stderr: expect.stringContaining(cause) });
      rule.remove();
    }
  });

  test("render hides a Secret's values, and tells one policy's rendering from another's", async () => {
    const secret = object(
      'v1',
      'Secret',
      { name: 's', annotations: { copy: 'hunter2' } },
      { stringData: { key: 'hunter2' } },
    );
    const labelling = (by: string) => override(by, { merge: { metadata: { labels: { by } } } });
    const first = patching('first', 'first', ['secrets']);
    const second = patching('second', 'second', ['secrets'], { 'bindery.dev/priority': '1' });
    await kubectlApply([site('east'), secret, configMap('a', {}), labelling('first'), labelling('second'), first]);
    expect(await planned([second])).toMatchObject({
      changes: [{ action: 'update', diff: [{ path: 'metadata.labels.by', before: 'first', after: 'second' }] }],
      warnings: [expect.stringMatching(/^Policy first would have a conflict\. .* as policy second renders it/)],
    });
    await kubectlApply([second]);
    for (const [by, flags] of [
      ['second', []],
      ['first', ['--policy=first']],
    ] as const) {
      const { stdout, stderr } = await command('render', 'secret/s', '--cluster=east', '-o', 'json', ...flags);
      expect(JSON.parse(stdout)).toEqual({
        apiVersion: 'v1',
        kind: 'Secret',
        metadata: { name: 's', namespace: scene.namespace, labels: { by }, annotations: { copy: '(hidden)' } },
        type: 'Opaque',
        data: { key: '(hidden)' },
      });
      expect(stderr).toMatch(/^bindery: warning: Policy first: .* as policy second renders it/);
    }
    const refusals: [string[], string][] = [
      [['cm/a', '--cluster=east'], 'No policy sends configmaps'],
      [['cm/b', '--cluster=east'], 'does not exist on the hub'],
      [['secret/s', '--cluster=north'], 'There is no ManagedCluster north'],
      [['secret/s', '--cluster=east', '--policy=third'], 'Policy third does not send'],
      [['secret/s'], "required option '--cluster <name>'"],
    ];
    for (const [args, cause] of refusals) {
      expect(await command('render', ...args)).toEqual({ code: 1, stdout: '', stderr: expect.stringContaining(cause) });
    }
  });

  test("rules reach a dependency and a wrapped custom resource, and follow a namespace's labels", async () => {
    const gold = { objects: [{ namespaceSelectors: [{ matchLabels: { tier: 'gold' } }] }] };
    const rules = override(
      'o',
      { ...gold, merge: { metadata: { labels: { tier: 'gold' } } } },
      { objects: [{ resources: ['widgets'] }], merge: { spec: { parts: [{ name: 'b' }] } } },
    );
    const widget = object(
      'example.test/v1',
      'Widget',
      { name: 'w', namespace: scene.namespace },
      { spec: { parts: [{ name: 'a' }] } },
    );
    const envelope = object(
      'bindery.dev/v1alpha1',
      'Envelope',
      { name: 'w' },
      { spec: { manifest: widget, resource: 'widgets' } },
    );
    const user = deployment('web', 'nginx', {}, { volumes: [{ name: 'a', configMap: { name: 'a' } }] });
    const web = patching('web', 'o', ['deployments', 'widgets'], { 'bindery.dev/dependencies': 'configmaps' });
    onTestFinished(() => scene.api.delete('/apis/bindery.dev/v1alpha1/envelopes/w'));
    await kubectlApply([site('east'), rules, envelope, user, configMap('a', {}), web]);
    const namespace = object('v1', 'Namespace', { name: scene.namespace, labels: { tier: 'gold' } });
    expect(await plan([namespace])).toEqual(['east update a', 'east update w', 'east update web']);
    await kubectlApply([namespace]);
    expect((await rendered('cm/a', 'east')).metadata.labels).toEqual({ tier: 'gold' });
    expect(await rendered('envelope/w', 'east')).toMatchObject({
      metadata: { labels: { tier: 'gold' } },
      spec: { parts: [{ name: 'b' }] },
    });
  });

  test('the example gives each region its own objects', async () => {
    const read = (...path: string[]): Json[] =>
      parseAllDocuments(readFileSync(packagePath('k8s', 'examples', ...path), 'utf8')).map((each) => each.toJS());
    const application = read('web.yaml').filter(({ kind }) => kind !== 'Namespace');
    for (const { metadata } of application) delete metadata.namespace;
    await kubectlApply([...read('clusters.yaml'), ...application, ...read('overrides', 'regions.yaml')]);
    expect((await rendered('deploy/web', 'tokyo')).spec).toMatchObject({
      replicas: 3,
      template: {
        spec: {
          containers: [{ image: 'mirror.example.jp/library/nginx:1.28', resources: { limits: { memory: '256Mi' } } }],
        },
      },
    });
    expect((await rendered('cm/web', 'oslo')).data).toEqual({ 'index.html': 'Hello from oslo, in europe' });
    expect((await rendered('svc/web', 'rome')).spec.type).toBe('LoadBalancer');
  });
});
