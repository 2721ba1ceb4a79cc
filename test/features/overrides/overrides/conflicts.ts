import { expect, test } from 'vitest';
import { eventually, until, type Json } from '../../../support/api.js';
import { addMember, expectOn } from '../../../support/members.js';
import { useReplicas } from '../../../support/replica-pair.js';
import { POLICIES } from '../../../support/scene.js';
import { recordWorks, workWrites } from '../../../support/works.js';
import * as the from './setting.js';

const { scene, hub, site, NAMES, expectCopies } = the;
const PRIORITY = 'bindery.dev/priority';
const replicas = useReplicas(scene);

const expectConflict = (name: string, message: RegExp) =>
  scene.expectCondition(name, { type: 'Conflict', status: 'True', message: expect.stringMatching(message) });
const expectNoConflict = (name: string) =>
  eventually(async () => {
    const { status } = await scene.expectSynced(name);
    expect(status.conditions.map(({ type }: Json) => type)).not.toContain('Conflict');
  });

test('policies on two replicas put one rendering into both works: by priority, then the one delivering', async () => {
  await Promise.all([scene.cluster('east'), the.configMap('a'), the.override('sites', site('e'))]);
  const [one, two] = await replicas.pair();
  // The later policy is the first by name.
  const [patching, plain] = [one.name('z'), two.name('a')];
  const history = await recordWorks(scene);
  await the.policy(patching, { [NAMES]: 'sites' });
  await expectCopies('east', 'a', '1 e');
  await the.policy(plain);
  await expectCopies('east', 'a', '1 e', '1 e');
  await expectConflict(plain, new RegExp(`as policy ${patching} renders it, since that one was delivering it already`));
  await the.expectEvent(plain, 'Conflict');
  await expectNoConflict(patching);
  await the.setRules('sites', site('e2'));
  await expectCopies('east', 'a', '1 e2', '1 e2');
  expect((await the.check(plain)).code).toBe(0);

  await the.annotate(patching, { [NAMES]: null });
  await scene.expectError(plain, new RegExp(`as policy ${patching} renders it, which it cannot do`));
  await the.edit('a', '2');
  await the.annotate(patching, { [NAMES]: 'sites' });
  await expectCopies('east', 'a', '2 e2', '2 e2');
  expect(the.everIn(await history(), 'east', 'a')).toEqual(['1 e', '1 e2', '2 e2']);

  await the.annotate(plain, { [PRIORITY]: '1' });
  await expectCopies('east', 'a', '2 hub', '2 hub');
  await expectConflict(patching, /has the higher bindery.dev\/priority/);
  await scene.expectCondition(patching, { type: 'Ready', status: 'False' });
  await expectNoConflict(plain);
  expect((await the.check(patching)).code).toBe(1);

  // With the priorities equal again, what is delivered stays, also when one replica takes both policies.
  const written = workWrites(two.proxy).length;
  await the.annotate(plain, { [PRIORITY]: null });
  await expectConflict(patching, /was delivering it already/);
  await one.controller.stop();
  await hub.api.patch(`${POLICIES}/${patching}`, { spec: { clusterSelectors: [{}, {}] } });
  await expectConflict(patching, /was delivering it already/);
  expect(workWrites(two.proxy)).toHaveLength(written);
  await hub.api.delete(`${POLICIES}/${plain}`);
  await expectCopies('east', 'a', '2 e2');
});

test('a member takes the later rendering of one version, and keeps its object through a hand-over', async () => {
  await Promise.all([addMember(scene, 'east', the.member), the.configMap('a')]);
  await Promise.all([the.override('sites', site('e')), the.override('others', site('other'))]);
  await the.policy('first', { [NAMES]: 'sites' });
  await scene.start();
  const path = scene.path('configmaps', 'a');
  const { uid } = (await expectOn(the.member, path, { data: { site: 'e' } })).metadata;
  const seen = await the.member.api.watch(scene.path('configmaps'));
  // Its work is the younger, which would decide between equal versions.
  await the.policy('second');
  await expectConflict('second', /first/);
  await the.annotate('second', { 'bindery.dev/suspend': 'true' });
  await scene.expectCondition('second', { type: 'Suspended', status: 'True' });
  await the.setRules('sites', site('e2'));
  await expectOn(the.member, path, { data: { site: 'e2' } });

  await the.annotate('second', { [NAMES]: 'others' });
  await hub.api.delete(`${POLICIES}/first`);
  await expectOn(the.member, path, { data: { site: 'other' } });
  await the.annotate('second', { 'bindery.dev/suspend': null });
  await until(async () => (await hub.api.find(`${POLICIES}/first`)) === undefined);
  await expectOn(the.member, path, { data: { site: 'other' }, metadata: { uid } });
  await expectNoConflict('second');
  const sites = () => seen.events.map(({ object }) => object.data?.site).filter((each, i, all) => each !== all[i - 1]);
  await eventually(() => expect(sites()).toEqual(['e', 'e2', 'other']));
  seen.stop();
  await hub.api.delete(`${POLICIES}/second`);
  await until(async () => (await scene.works()).length === 0);
});

test("a plain policy on another replica does not undo a faulty policy's patch", async () => {
  await Promise.all([scene.cluster('east'), the.configMap('a'), the.override('sites', site('e'))]);
  const [one, two] = await replicas.pair();
  const [patching, plain] = [one.name('z'), two.name('a')];
  await the.policy(patching, { [NAMES]: 'sites' });
  await expectCopies('east', 'a', '1 e');
  const objectSelectors = [{ matchExpressions: [{ key: 'app', operator: 'Like' }] }];
  await hub.api.patch(`${POLICIES}/${patching}`, { spec: { downsync: [scene.clause({}, { objectSelectors })] } });
  await scene.expectError(patching, /Like/);
  await until(() => two.session.caches.policy(patching).problems.length > 0);
  const history = await recordWorks(scene);
  await the.policy(plain);
  await expectCopies('east', 'a', '1 e', '1 e');
  expect(the.everIn(await history(), 'east', 'a')).toEqual(['1 e']);
});

test('wait sees that another policy has the object, as a dependency, and wins', async () => {
  await Promise.all([scene.cluster('east'), the.configMap('a'), the.override('sites', site('e', the.named('a')))]);
  const container = { name: 'c', image: 'c', envFrom: [{ configMapRef: { name: 'a' } }] };
  const template = { metadata: { labels: { runs: 'c' } }, spec: { containers: [container] } };
  await hub.api.create(`/apis/apps/v1/namespaces/${scene.namespace}/deployments`, {
    metadata: { name: 'user' },
    spec: { selector: { matchLabels: template.metadata.labels }, template },
  });
  const annotations = { [NAMES]: 'sites', 'bindery.dev/dependencies': 'configmaps', [PRIORITY]: '1' };
  await the.policy('plain');
  await scene.start();
  await expectCopies('east', 'a', '1 hub');
  await scene.policy('user', [{ resources: ['deployments'], namespaces: [scene.namespace] }], {}, { annotations });
  await expectCopies('east', 'a', '1 e', '1 e');
  expect(await the.check('plain')).toMatchObject({ code: 0, stderr: '' });
});
