import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { tempDir } from '../../../cli/command.js';
import type { Json } from '../../../support/api.js';
import {
  cluster,
  configMap,
  everything,
  kubectlApply,
  KUBESTELLAR,
  object,
  policy,
  run,
  scene,
  yamlOf,
} from './setting.js';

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
