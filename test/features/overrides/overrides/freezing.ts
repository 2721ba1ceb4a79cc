import { expect, test } from 'vitest';
import { binderyOn } from '../../../cli/command.js';
import { eventually, until } from '../../../support/api.js';
import { editThrough } from '../../../support/mailbox-history.js';
import { BINDINGS, POLICIES } from '../../../support/scene.js';
import { expectNeverAbsent, recordWorks } from '../../../support/works.js';
import * as the from './setting.js';

const { scene, hub, site, inZone, NAMES, expectCopies } = the;

async function deliver() {
  await Promise.all([scene.cluster('east', { zone: 'e' }), the.configMap('a'), the.configMap('b')]);
  await Promise.all([the.override('sites', site('e')), the.policy('web', { [NAMES]: 'sites' })]);
  await Promise.all([scene.configMap('sentinel', { app: 'other' }), the.policy('other', {}, { app: 'other' })]);
  const started = await the.startBehindProxy();
  await expectCopies('east', 'a', '1 e');
  await scene.expectSynced('web');
  return started;
}

const deselect = (name: string) => hub.api.patch(scene.path('configmaps', name), { metadata: { labels: null } });

test('an annotation that vanishes freezes the policy, across a restart, until it is set to none', async () => {
  const { controller, proxy } = await deliver();
  const writes = proxy.requests.filter(({ isWrite }) => isWrite).map(({ path }) => path);
  expect(writes.indexOf(`${POLICIES}/web/status`)).toBeLessThan(
    writes.findIndex((path) => path.includes('manifestworks')),
  );
  await controller.stop();
  const { metadata, ...rest } = await hub.api.get(`${POLICIES}/web`);
  const replaced = { ...rest, status: undefined, metadata: { name: 'web', resourceVersion: metadata.resourceVersion } };
  await hub.api.raw('PUT', `${POLICIES}/web`, JSON.stringify(replaced));
  await Promise.all([the.edit('a', '2'), deselect('b')]);
  await scene.start();
  await scene.expectError('web', /Annotation bindery.dev\/overrides was in force and has gone/);
  await editThrough(scene, 'sentinel');
  await scene.expectMailbox('east', ['a', 'b', 'sentinel']);
  await expectCopies('east', 'a', '1 e');
  expect((await the.check('web')).code).toBe(1);
  const ask = (...args: string[]) => binderyOn(scene, args).ended;
  const object = ['configmap/a', '-n', scene.namespace, '--cluster=east'];
  expect((await ask('status', 'web')).stdout).not.toContain('No ManagedCluster matches');
  expect((await ask('explain', ...object)).stdout).toContain('since policy web is frozen');
  expect((await ask('render', ...object)).stderr).toMatch(/Policy web is frozen. Annotation .* has gone/);

  await the.annotate('web', { [NAMES]: 'none' });
  await expectCopies('east', 'a', '2 hub');
  await scene.expectMailbox('east', ['a', 'sentinel']);
  await the.annotate('web', { [NAMES]: null });
  await the.edit('a', '3');
  await expectCopies('east', 'a', '3 hub');

  await the.annotate('web', { [NAMES]: 'sites' });
  await expectCopies('east', 'a', '3 e');
  await the.annotate('web', { [NAMES]: null });
  await scene.expectError('web', /has gone/);
  await hub.api.delete(`${POLICIES}/web`);
  await until(async () => (await hub.api.find(`${POLICIES}/web`)) === undefined);
  await the.policy('web');
  await expectCopies('east', 'a', '3 hub');
});

test('a failing, invalid or missing Override keeps the last good version, and says why', async () => {
  await deliver();
  await scene.cluster('west', { zone: 'w' });
  await expectCopies('west', 'a', '1 e');
  const history = await recordWorks(scene);
  await the.setRules('sites', site('e'), site('{{ .absent }}', { ...inZone('e'), expandTemplates: true }));
  await scene.expectError(
    'web',
    /Cannot patch configmaps \S+\/a for cluster east with Override sites, at spec.rules\[1\]/,
  );
  await the.edit('a', '2');
  await expectCopies('west', 'a', '2 e');
  expect(await the.check('web')).toMatchObject({ code: 1, stderr: expect.stringContaining('cannot be customised') });

  await the.setRules('sites', site('e'), { jsonPatch: [{ op: 'remove', path: 'data' }] });
  await the.expectStatus('sites', { errors: [expect.stringContaining('spec.rules[1].jsonPatch[0].path')] });
  await the.expectEvent('sites', 'InvalidOverride');
  await deselect('b');
  await scene.expectError('web', /Nothing is removed until Override sites is mended/);
  await hub.api.delete(`${the.OVERRIDES}/sites`);
  await scene.expectError('web', /Waiting for Override sites/);
  await editThrough(scene, 'sentinel');
  await scene.expectMailbox('east', ['a', 'b', 'sentinel']);

  await the.override('sites', site('mended'));
  await expectCopies('east', 'a', '2 mended');
  await scene.expectMailbox('east', ['a', 'sentinel']);
  await scene.expectSynced('web');
  expect(the.everIn(await history(), 'east', 'a')).toEqual(['1 e', '2 mended']);
});

test('while Overrides or merge keys cannot be read, only the policies that need them wait', async () => {
  const { controller } = await deliver();
  await controller.stop();
  await the.edit('a', '2');
  const proxy = await scene.proxy();
  const forbidden = proxy.answer(the.ofOverrides, 403);
  const noSchemas = proxy.answer(({ path }) => path.startsWith('/openapi'), 500);
  await scene.start({ wds: proxy.kubeconfig });
  await scene.expectError('web', /Cannot follow Overrides.*Grant Bindery/);
  await editThrough(scene, 'sentinel');
  await scene.expectSynced('other');
  forbidden.remove();
  await scene.expectError('web', /Cannot read the merge keys of v1 ConfigMap/);
  await expectCopies('east', 'a', '1 e');
  noSchemas.remove();
  await expectCopies('east', 'a', '2 e');
});

test("without one of Bindery's two controllers, a policy with Overrides is frozen and says so", async () => {
  const { controller } = await deliver();
  await controller.stop();
  await Promise.all([the.edit('a', '2'), the.configMap('c')]);
  const binder = await scene.start({ controllers: ['binding'] });
  await scene.expectError('web', /needs Bindery's own transport controller/);
  await scene.expectBinding('web', ['a', 'b'], ['east']);
  await binder.stop();
  await scene.start({ controllers: ['transport'] });
  await eventually(async () =>
    expect((await hub.api.get(`${BINDINGS}/web`)).status.errors).toContainEqual(
      expect.stringMatching(/own binding controller/),
    ),
  );
  await editThrough(scene, 'sentinel');
  await expectCopies('east', 'a', '1 e');
});

test('an object that moves to a frozen policy waits for it, and an orphaned Binding stays as it is', async () => {
  await deliver();
  const history = await recordWorks(scene);
  await the.policy('heir', { 'bindery.dev/overides': 'sites' });
  await scene.expectError('heir', /Did you mean bindery.dev\/overrides/);
  await hub.api.delete(`${POLICIES}/web`);
  await scene.expectCondition('web', { type: 'Synced', message: expect.stringContaining('suspended or frozen') });
  await the.annotate('heir', { 'bindery.dev/overides': null, [NAMES]: 'sites' });
  await until(async () => (await hub.api.find(`${POLICIES}/web`)) === undefined);
  await scene.expectSynced('heir');

  // As the garbage collector does for --cascade=orphan.
  await hub.api.patch(`${POLICIES}/heir`, { metadata: { finalizers: ['orphan'] } });
  await hub.api.delete(`${POLICIES}/heir`);
  await hub.api.patch(`${BINDINGS}/heir`, { metadata: { ownerReferences: null } });
  await hub.api.patch(`${POLICIES}/heir`, { metadata: { finalizers: null } });
  await the.edit('a', '2');
  await eventually(async () =>
    expect((await hub.api.get(`${BINDINGS}/heir`)).status.errors).toEqual([
      expect.stringMatching(/only on a BindingPolicy/),
    ]),
  );
  await editThrough(scene, 'sentinel');
  const moments = await history();
  expectNeverAbsent(moments, 'east', ['a', 'b']);
  expect(the.everIn(moments, 'east', 'a')).toEqual(['1 e']);
});
