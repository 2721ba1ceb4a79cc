import { randomBytes } from 'node:crypto';
import { expect, test } from 'vitest';
import { eventually, until } from '../../../support/api.js';
import { readOf, WEB, writesOf } from '../../../support/mailbox-history.js';
import { addMember, expectOn } from '../../../support/members.js';
import { CLUSTERS, NAMESPACES, POLICIES } from '../../../support/scene.js';
import { recordWorks, workWrites } from '../../../support/works.js';
import * as the from './setting.js';

const { scene, hub, site, inZone, named, NAMES, expectCopies } = the;

test('a change rewrites only the works whose content changes, and a restart writes nothing', async () => {
  await Promise.all([scene.cluster('east', { zone: 'e' }), scene.cluster('west', { zone: 'w' }), the.configMap('a')]);
  const templated = site('{{ .clusterName }}-{{ .zone }}', { ...inZone('w'), expandTemplates: true });
  await Promise.all([
    the.override('sites', site('e1', inZone('e')), templated),
    the.policy('web', { [NAMES]: 'sites' }),
  ]);
  const history = await recordWorks(scene);
  const first = await the.startBehindProxy();
  await expectCopies('east', 'a', '1 e1');
  await expectCopies('west', 'a', '1 west-w');
  await the.expectStatus('sites', { policies: 1, rules: Array(2).fill({ objects: 1, clusters: 1 }) });
  expect((await scene.works())[0].metadata.annotations['bindery.dev/hub']).toMatch(/\+overrides$/);

  const before = workWrites(first.proxy).length;
  // Both clusters get other rules, and only one other content.
  const idle = { merge: { data: { value: '1' } } };
  await the.setRules('sites', site('e2', inZone('e')), templated, idle, site('x', named('nothing')));
  await hub.api.patch(`${CLUSTERS}/west`, { metadata: { labels: { unread: 'x' } } });
  await expectCopies('east', 'a', '1 e2');
  await hub.api.patch(`${CLUSTERS}/east`, { metadata: { labels: { zone: 'w' } } });
  await expectCopies('east', 'a', '1 east-w');
  expect(
    workWrites(first.proxy)
      .slice(before)
      .map(({ path }) => path.split('/')[5]),
  ).toEqual(['east', 'east']);
  await the.expectStatus('sites', {
    rules: [0, 2, 2, 0].map((clusters) => ({ clusters })),
    warnings: [0, 3].map((index) => expect.stringContaining(`spec.rules[${index}] matches nothing`)),
  });
  expect(await the.check('web')).toMatchObject({ code: 0, stderr: '' });
  await scene.expectCondition('web', { type: 'Ready', status: 'True' });
  await first.controller.stop();

  const second = await the.startBehindProxy();
  await hub.api.patch(`${POLICIES}/web`, { spec: { clusterSelectors: [{}, {}] } });
  await scene.expectSynced('web');
  expect(writesOf(second.proxy).filter((write) => /manifestworks|overrides/.test(write))).toEqual([]);
  await second.controller.stop();
  await the.setRules('sites', site('later'));
  expect(await the.check('web')).toMatchObject({ code: 1, stderr: expect.stringContaining('holds an older version') });
  expect(the.everIn(await history(), 'west', 'a')).toEqual(['1 west-w']);
});

test('a policy and its Override come, change and go together in either order, and nothing is unpatched', async () => {
  await Promise.all([scene.cluster('east'), the.configMap('a'), the.configMap('b', { app: 'more' })]);
  const history = await recordWorks(scene);
  const { proxy } = await the.startBehindProxy();
  const select = (...apps: string[]) =>
    hub.api.patch(`${POLICIES}/web`, { spec: { downsync: apps.map((app) => scene.clause({ app })) } });
  /** The reads that would let the first half go out wait for the grace. They are held, so that a slow test passes too. */
  const together = async (first: () => Promise<unknown>, second: () => Promise<unknown>) => {
    const reads = proxy.hold(
      (request) => readOf('overrides', 'sites')(request) || readOf('bindingpolicies', 'web')(request),
    );
    const [startedAt, earlier] = [performance.now(), proxy.requests.length];
    await first();
    await until(() => proxy.requests.slice(earlier).some(readOf('overrides', 'sites')));
    expect(performance.now() - startedAt).toBeGreaterThan(1_000);
    await second();
    reads.remove();
  };
  await the.policy('web', { [NAMES]: 'sites' });
  await scene.expectError('web', /Waiting for Override sites, which the hub does not have/);
  await the.override('sites', site('e', named('a')));
  await expectCopies('east', 'a', '1 e');

  // With the watch of Overrides late, only a live read can bring the rules.
  const late = proxy.pauseWatches(the.ofOverrides);
  await together(
    () => select('web', 'more'),
    () => the.setRules('sites', site('e', named('a', 'b'))),
  );
  await expectCopies('east', 'b', '1 e');
  await the.setRules('sites', site('e', named('a', 'b', 'c')));
  await the.configMap('c');
  await expectCopies('east', 'c', '1 e');
  late.remove();

  await together(
    () => the.setRules('sites', site('e', named('a', 'c'))),
    () => select('web'),
  );
  await scene.expectMailbox('east', ['a', 'c']);
  await hub.api.delete(`${the.OVERRIDES}/sites`);
  await hub.api.delete(`${POLICIES}/web`);
  await scene.expectMailbox('east', []);
  const moments = await history();
  expect(['a', 'b', 'c'].flatMap((name) => the.everIn(moments, 'east', name))).toEqual(['1 e', '1 e', '1 e']);
});

test('a second owner whose watch of Overrides is late does not bring the old rendering back', async () => {
  await Promise.all([scene.cluster('east'), the.configMap('a'), the.override('sites', site('old'))]);
  await the.policy('web', { [NAMES]: 'sites' });
  const behind = await the.startBehindProxy();
  await expectCopies('east', 'a', '1 old');
  behind.proxy.pauseWatches(the.ofOverrides);
  const history = await recordWorks(scene);
  await the.setRules('sites', site('new'));
  const ahead = await the.startBehindProxy();
  await expectCopies('east', 'a', '1 new');
  await ahead.controller.stop();
  await the.edit('a', '2');
  await expectCopies('east', 'a', '2 new');
  const texts = (await history()).flatMap((works) => the.textsIn(works, 'east', 'a'));
  expect(texts.slice(texts.indexOf('1 new')).filter((text) => text.endsWith('old'))).toEqual([]);
});

test('a direct member gets wrapped and large objects patched, and follows the labels of their namespace', async () => {
  await addMember(scene, 'east', the.member);
  const metadata = { name: 'wrapped', namespace: scene.namespace, labels: WEB };
  const manifest = { apiVersion: 'v1', kind: 'ConfigMap', metadata, data: { site: 'hub' } };
  const envelope = { apiVersion: 'bindery.dev/v1alpha1', kind: 'Envelope', metadata: { name: scene.namespace } };
  await hub.api.create('/apis/bindery.dev/v1alpha1/envelopes', { ...envelope, spec: { manifest } });
  const bulk = randomBytes(30_000).toString('hex');
  await scene.configMap('large', WEB, { site: 'hub', bulk });
  await Promise.all([the.configMap('small'), the.configMap('tiny')]);
  const inGold = { objects: [{ resources: ['configmaps'], namespaceSelectors: [{ matchLabels: { tier: 'gold' } }] }] };
  // The second rule makes objects outgrow the work that they share, although their versions stay.
  const grown = { merge: { data: { site: 'gold', filler: 'x'.repeat(12_000) } }, ...inGold };
  await Promise.all([the.override('sites', site('e'), grown), the.policy('web', { [NAMES]: 'sites' })]);
  await scene.start({ maxSizeWrapped: 20_000 });
  const expectAll = async (value: string) => {
    for (const name of ['wrapped', 'large', 'small', 'tiny'])
      await expectOn(the.member, scene.path('configmaps', name), { data: { site: value } });
    await scene.expectCondition('web', { type: 'Ready', status: 'True' });
  };
  await expectAll('e');
  await hub.api.patch(`${NAMESPACES}/${scene.namespace}`, { metadata: { labels: { tier: 'gold' } } });
  await expectAll('gold');
  await expectOn(the.member, scene.path('configmaps', 'large'), { data: { bulk } });
  await eventually(async () => expect(the.textsIn(await scene.works(), 'east', 'tiny')).toEqual(['1 gold']));
  await hub.api.delete(`/apis/bindery.dev/v1alpha1/envelopes/${scene.namespace}`);
  await hub.api.delete(`${POLICIES}/web`);
  await until(async () => (await scene.works()).length === 0);
});

test('a cluster that is relabelled into a late rule, and then out of the policy, gets nothing unpatched', async () => {
  await Promise.all([scene.cluster('east', { zone: 'e' }), the.configMap('a')]);
  const ruleFor = (zone: string) => site('{{ .zone }}', { ...inZone(zone), expandTemplates: true });
  await the.override('sites', ruleFor('e'));
  const clusterSelectors = [{ matchExpressions: [{ key: 'zone', operator: 'Exists' }] }];
  await scene.policy('web', [scene.clause(WEB)], { clusterSelectors }, { annotations: { [NAMES]: 'sites' } });
  const history = await recordWorks(scene);
  const { proxy } = await the.startBehindProxy();
  await expectCopies('east', 'a', '1 e');
  proxy.pauseWatches(the.ofOverrides);
  await the.setRules('sites', ruleFor('e'), ruleFor('w'));
  await hub.api.patch(`${CLUSTERS}/east`, { metadata: { labels: { zone: 'w' } } });
  await expectCopies('east', 'a', '1 w');
  await hub.api.patch(`${CLUSTERS}/east`, { metadata: { labels: { zone: null } } });
  await expectCopies('east', 'a');
  expect(the.everIn(await history(), 'east', 'a')).toEqual(['1 e', '1 w']);
});
