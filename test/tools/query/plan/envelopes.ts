import { expect, onTestFinished, test } from 'vitest';
import type { Json } from '../../../support/api.js';
import {
  cluster,
  configMap,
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

const ENVELOPES = '/apis/bindery.dev/v1alpha1/envelopes';
const mine = () => ({ set: scene.namespace });
const envelope = (name: string, manifest: Json) =>
  object('bindery.dev/v1alpha1', 'Envelope', { name, labels: mine() }, { spec: { manifest } });
const placed = (given: Json) => ({ ...given, metadata: { ...given.metadata, namespace: scene.namespace } });

test('an object in an Envelope is planned as itself, so moving it in or out removes nothing', async () => {
  onTestFinished(() => scene.api.delete(ENVELOPES));
  const settings = (value: string) => placed(configMap('settings', mine(), { value }));
  const prune = ['--prune', '-l', `set=${scene.namespace}`];
  const pruneEnvelopes = [...prune, '--prune-allowlist=bindery.dev/v1alpha1/Envelope'];
  const anyType = { objectSelectors: [{ matchLabels: mine() }] };
  await kubectlApply([cluster('east', {}), settings('1'), configMap('other', mine()), policy('web', [anyType])]);
  await scene.start();

  const spec = { group: 'metrics.example.com', version: 'v1', groupPriorityMinimum: 1, versionPriority: 1 };
  const api = object(
    'apiregistration.k8s.io/v1',
    'APIService',
    { name: 'v1.metrics.example.com', labels: mine() },
    { spec },
  );
  const wrapped = [envelope('settings', settings('1')), envelope('api', api), configMap('other', mine())];
  await expectComesTrue(wrapped, ['east add v1.metrics.example.com'], prune);
  expect(await plan(wrapped)).toEqual([]);
  expect((await planned([envelope('settings', settings('2'))], '--server-dry-run')).changes).toMatchObject([
    { action: 'update', resource: 'configmaps', diff: [{ path: 'data.value', before: '1', after: '2' }] },
  ]);
  expect(await planned([settings('2')])).toEqual({
    changes: [],
    warnings: [expect.stringContaining('since Envelope settings holds it')],
  });
  await expectComesTrue([settings('1')], ['east remove v1.metrics.example.com'], pruneEnvelopes);
});

test('a dry run checks the manifest where the hub can, and a webhook that is not wrapped is pointed out', async () => {
  const mistyped = envelope('a', placed(configMap('a', {}, { value: 1 })));
  expect(await run(['-f', '-', '--server-dry-run'], yamlOf([mistyped]))).toMatchObject({
    code: 2,
    stderr: expect.stringMatching(/Envelope a: the dry run failed.*cannot unmarshal number/),
  });
  const unknown = envelope('b', object('example.com/v1', 'Widget', { name: 'b' }));
  const hooks = object('admissionregistration.k8s.io/v1', 'ValidatingWebhookConfiguration', { name: 'hooks' });
  const { warnings } = await planned([envelope('a', placed(configMap('a', {}))), unknown, hooks], '--server-dry-run');
  expect(warnings).toContain('The hub could not check the manifests of Envelope b, so only a member will.');
  expect(warnings).toContainEqual(expect.stringContaining('hooks would act on the hub itself'));
});

test('a second Envelope for an object, or one with a Secret, is an error, and mending that is planned', async () => {
  onTestFinished(() => scene.api.delete(ENVELOPES));
  const holding = (name: string, value: string) => envelope(name, placed(configMap('a', {}, { value })));
  await kubectlApply([cluster('east', {}), holding('first', '1'), policy('web', [everything('configmaps')])]);
  const controller = await scene.start();
  await scene.expectMailbox('east', ['a']);
  await controller.stop();
  const failure = (message: RegExp) => ({ code: 2, stdout: '', stderr: expect.stringMatching(message) });
  expect(await run(['-f', '-'], yamlOf([holding('second', '2')]))).toEqual(
    failure(/first, second hold the same object/),
  );
  const secret = object('v1', 'Secret', { name: 'login' }, { stringData: { password: 'hunter2' } });
  const refused = await run(['-f', '-', '--server-dry-run'], yamlOf([envelope('login', placed(secret))]));
  expect(refused).toEqual(failure(/cannot hold a Secret/));
  expect(refused.stderr).not.toContain('hunter2');

  await kubectlApply([holding('second', '2')]);
  expect(await planned([configMap('b', {})])).toMatchObject({
    changes: [{ action: 'add', name: 'b' }],
    warnings: [expect.stringContaining('hold the same object')],
  });
  const prune = ['--prune', '-l', `set=${scene.namespace}`, '--prune-allowlist=bindery.dev/v1alpha1/Envelope'];
  expect(await plan([holding('first', '1')], ...prune)).toEqual([]);
  expect(await plan([holding('second', '2')], ...prune)).toEqual(['east update a']);
});

test('one who may not list Envelopes cannot plan for a policy that has delivered from one', async () => {
  onTestFinished(() => scene.api.delete(ENVELOPES));
  const selecting = (name: string, objectName: string) =>
    policy(name, [{ ...everything('configmaps'), objectNames: [objectName] }]);
  const objects = [envelope('a', placed(configMap('a', {}))), configMap('b', {})];
  await kubectlApply([cluster('east', {}), ...objects, selecting('wrapped', 'a'), selecting('plain', 'b')]);
  const controller = await scene.start();
  await scene.expectMailbox('east', ['a', 'b']);
  await controller.stop();
  const proxy = await scene.proxy();
  proxy.answer(({ path }) => path === ENVELOPES, 403);
  const blind = `--kubeconfig=${proxy.kubeconfig}`;

  expect(await run(['-f', '-', blind], yamlOf([selecting('wrapped', 'none')]))).toEqual({
    code: 2,
    stdout: '',
    stderr: expect.stringMatching(/wrapped has delivered configmaps \S+\/a from an Envelope.*Grant/),
  });
  const planOfPlain = {
    changes: [{ action: 'remove', name: 'b' }],
    warnings: [expect.stringContaining('may not list')],
  };
  expect(await planned([selecting('plain', 'none')], blind)).toMatchObject(planOfPlain);
  proxy.answer(({ path }) => path.endsWith('/manifestworks'), 403);
  expect(await planned([selecting('plain', 'none')], blind)).toMatchObject(planOfPlain);
});
