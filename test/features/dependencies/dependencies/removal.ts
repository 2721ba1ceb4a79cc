import { expect, test } from 'vitest';
import { eventually, until, type Json } from '../../../support/api.js';
import { editThrough } from '../../../support/mailbox-history.js';
import { expectGoneFrom, expectOn } from '../../../support/members.js';
import { CLUSTERS, POLICIES } from '../../../support/scene.js';
import { expectNeverAbsent, recordWorks } from '../../../support/works.js';
import {
  annotatePolicy,
  DEPENDENCIES,
  deploy,
  deployments,
  east,
  expectEvent,
  expectFound,
  expectReady,
  follow,
  joinEast,
  named,
  refer,
  rollOut,
  scene,
  secret,
} from './setting.js';

const map = (name: string) => scene.path('configmaps', name);

test('one that is no longer used stays until its former users have rolled out, also across a restart; a claim stays for good', async () => {
  await joinEast();
  await Promise.all(['v1', 'v2', 'v3', 'shared'].map((name) => scene.configMap(name)));
  const spec = { accessModes: ['ReadWriteOnce'], resources: { requests: { storage: '1Gi' } } };
  for (const name of ['old-data', 'data'])
    await scene.api.create(scene.path('persistentvolumeclaims'), { metadata: { name }, spec });
  await deploy('web', ['configmaps/v1', 'configmaps/shared', 'claims/old-data']);
  // It never rolls out, and must hold up only what it uses itself.
  await deploy('stuck', ['configmaps/shared', 'claims/data']);
  await follow('web', named('web', 'stuck'), 'configmaps,persistentvolumeclaims');
  const first = await scene.start();
  await rollOut('web', 'configmaps/v1', 'configmaps/shared', 'claims/old-data');
  const claim = await expectOn(east, scene.path('persistentvolumeclaims', 'old-data'));

  // As kustomize and a pruning GitOps tool do it, and then once more before the rollout has ended.
  await refer('web', 'configmaps/v2');
  await scene.api.delete(map('v1'));
  await expectFound('web', 'True', 'web has not rolled out: it is Progressing');
  await refer('web', 'configmaps/v3');
  await scene.expectBinding('web', ['web', 'stuck', 'v3', 'shared', 'data']);
  await expectOn(east, deployments('web'), {
    spec: { template: { spec: { volumes: [{ configMap: { name: 'v3' } }] } } },
  });
  await expectReady('web');
  await first.stop();
  await scene.start();
  await editThrough(scene, 'shared');
  await expectReady('web');
  await scene.expectMailbox('east', ['web', 'stuck', 'v1', 'v2', 'v3', 'shared', 'old-data', 'data']);

  await rollOut('web', 'configmaps/v3');
  await scene.expectMailbox('east', ['web', 'stuck', 'v3', 'shared', 'data']);
  await Promise.all(['v1', 'v2'].map((name) => expectGoneFrom(east, map(name))));
  const left = `persistentvolumeclaims ${scene.namespace}/old-data on east`;
  await scene.expectCondition('web', { type: 'DataLeft', status: 'True', message: expect.stringContaining(left) });
  await expectEvent('DataLeft', left);
  await scene.api.patch(`${CLUSTERS}/east`, { metadata: { annotations: { 'bindery.dev/left-data': null } } });
  await eventually(async () =>
    expect(JSON.stringify((await scene.api.get(`${POLICIES}/web`)).status)).not.toContain('DataLeft'),
  );

  // To delete the policy is a user's decision, so the claim that is still in use goes like any other object.
  await scene.api.delete(`${POLICIES}/web`);
  await until(async () => {
    const used = await east.api.find(scene.path('persistentvolumeclaims', 'data'));
    return used === undefined || used.metadata.deletionTimestamp !== undefined;
  });
  const { metadata } = await east.api.get(scene.path('persistentvolumeclaims', 'old-data'));
  expect([metadata.uid, metadata.deletionTimestamp]).toEqual([claim.metadata.uid, undefined]);
});

test('a workload that the cache has missed, or that cannot be read or rendered, removes nothing', async () => {
  await scene.cluster('east');
  await Promise.all([scene.configMap('settings'), scene.configMap('sentinel', { app: 'sentinel' })]);
  await deploy('web', ['configmaps/settings']);
  const statefulSets = deployments().replace('deployments', 'statefulsets');
  const workloads = { resources: ['deployments', 'statefulsets'], namespaces: [scene.namespace] };
  await follow('web', [workloads, scene.clause({ app: 'sentinel' })], 'configmaps');
  const proxy = await scene.proxy();
  const first = await scene.start({ wds: proxy.kubeconfig });
  await scene.expectMailbox('east', ['web', 'settings', 'sentinel']);
  const history = await recordWorks(scene);

  const late = proxy.pauseWatches(({ path }) => path.endsWith('/statefulsets'));
  const { selector, template } = (await scene.api.get(deployments('web'))).spec;
  await scene.api.create(statefulSets, { metadata: { name: 'db' }, spec: { selector, template } });
  const lists = () => proxy.requests.filter(({ path, status }) => path === statefulSets && status).length;
  const before = lists();
  await scene.api.delete(deployments('web'));
  await until(() => lists() > before + 6);
  const refused = proxy.answer(({ path }) => path === statefulSets, 500);
  await scene.expectError('web', /Nothing is removed until it can be confirmed/);
  refused.remove();
  late.remove();
  await scene.expectMailbox('east', ['db', 'settings', 'sentinel']);

  await first.stop();
  const unreadable = proxy.answer(({ path }) => path === `${statefulSets}/db`, 500);
  await scene.start({ wds: proxy.kubeconfig });
  await expectFound('web', 'Unknown', `What statefulsets.apps ${scene.namespace}/db refers to is not known`);
  await editThrough(scene, 'sentinel');
  unreadable.remove();
  await expectFound('web', 'True');

  const annotations = { 'control.kubestellar.io/expand-templates': 'true', faulty: '{{ end }}' };
  await scene.api.patch(`${statefulSets}/db`, {
    metadata: { annotations },
    spec: { template: { spec: { volumes: null } } },
  });
  await expectFound('web', 'Unknown', 'Cannot expand');
  await editThrough(scene, 'sentinel');
  await scene.expectBinding('web', ['db', 'settings', 'sentinel']);
  expectNeverAbsent(await history(), 'east', ['settings']);

  await scene.api.delete(`${statefulSets}/db`);
  await scene.expectMailbox('east', ['sentinel']);
  await scene.expectBinding('web', ['sentinel']);
});

test('it passes between selecting and following, and between policies, with its UID', async () => {
  await joinEast();
  await Promise.all([scene.configMap('settings', { app: 'web' }), secret('db')]);
  await deploy('web', ['configmaps/settings', 'secrets/db']);
  await scene.policy('plain', [...named('web'), scene.clause({ app: 'web' })]);
  const proxy = await scene.proxy();
  await scene.start({ wds: proxy.kubeconfig });
  await expectReady('plain');
  const uidOf = async (path: string) => (await east.api.get(path)).metadata.uid;
  const uid = await uidOf(map('settings'));
  const history = await recordWorks(scene);

  await follow('first', named('web'));
  await scene.api.delete(`${POLICIES}/plain`);
  await expectGoneFrom(scene.wds, `${POLICIES}/plain`);
  await expectReady('first');
  const secretUid = await uidOf(scene.path('secrets', 'db'));
  await scene.api.patch(`${POLICIES}/first`, { spec: { downsync: [...named('web'), scene.clause({ app: 'web' })] } });
  await expectReady('first');
  await scene.api.patch(map('settings'), { metadata: { labels: { app: null } } });
  await editThrough(scene, 'settings');

  await follow('second', named('web'));
  await scene.api.delete(`${POLICIES}/first`);
  await expectGoneFrom(scene.wds, `${POLICIES}/first`);
  await expectReady('second');
  expectNeverAbsent(await history(), 'east', ['settings', 'web']);
  expect([await uidOf(map('settings')), await uidOf(scene.path('secrets', 'db'))]).toEqual([uid, secretUid]);
});

test('it outlasts a rollout whose workload moves to another policy', async () => {
  await joinEast();
  await Promise.all(['v1', 'v2'].map((name) => scene.configMap(name)));
  await deploy('web', ['configmaps/v1']);
  await follow('first', named('web'));
  await scene.start();
  await rollOut('web', 'configmaps/v1');
  await refer('web', 'configmaps/v2');
  await expectFound('first', 'True', 'has not rolled out');
  await follow('second', named('web'));
  await scene.api.patch(`${POLICIES}/first`, { spec: { downsync: named('nothing') } });
  await expectReady('second');
  await scene.expectMailbox('east', ['web', 'v1', 'v2']);
  // A later removal by the same policy goes through, so this one has had its chance.
  await scene.configMap('sentinel', { app: 'sentinel' });
  await scene.api.patch(`${POLICIES}/first`, { spec: { downsync: [scene.clause({ app: 'sentinel' })] } });
  await expectOn(east, map('sentinel'));
  await scene.api.delete(map('sentinel'));
  await expectGoneFrom(east, map('sentinel'));
  await east.api.get(map('v1'));
  await expectFound('first', 'True', 'has not rolled out');
  await rollOut('web', 'configmaps/v2');
  await expectGoneFrom(east, map('v1'));
});

test('a typo or a lost annotation freezes, a limit holds, and what a kept workload needs is kept', async () => {
  await joinEast();
  await Promise.all([scene.configMap('settings'), scene.configMap('needed'), secret('db')]);
  await deploy('web', ['configmaps/settings', 'secrets/db']);
  await deploy('kept', ['configmaps/needed'], { annotations: { 'helm.sh/resource-policy': 'keep' } });
  await follow('web', named('web', 'kept'), 'configmaps,secrets', { 'bindery.dev/max-removals': '0' });
  await scene.start();
  const all = ['web', 'kept', 'settings', 'needed', 'db'];
  const works = await scene.expectMailbox('east', all);
  expect(works.map(({ metadata }: Json) => metadata.annotations['bindery.dev/hub'])).toContainEqual(
    expect.stringMatching(/\+dependencies$/),
  );
  await expectReady('web');
  const history = await recordWorks(scene);

  await annotatePolicy('web', { [DEPENDENCIES]: 'configmaps,secret' });
  await scene.expectError('web', /Did you mean "secrets"/);
  await annotatePolicy('web', { [DEPENDENCIES]: null });
  await scene.expectError('web', /was in force and has gone/);
  await annotatePolicy('web', { [DEPENDENCIES]: 'configmaps' });
  await scene.expectCondition('web', { type: 'RemovalsHeld', status: 'True', message: expect.stringContaining('/db') });
  await editThrough(scene, 'settings');
  expectNeverAbsent(await history(), 'east', all);
  await annotatePolicy('web', { 'bindery.dev/max-removals': null });
  await expectGoneFrom(east, scene.path('secrets', 'db'));

  // The mark comes with the edit that deselects the workload, so that version is never delivered.
  await scene.configMap('needed-later');
  await deploy('kept-later', ['configmaps/needed-later']);
  const unmarked = {
    ...named('kept-later')[0],
    objectSelectors: [{ matchExpressions: [{ key: 'left', operator: 'DoesNotExist' }] }],
  };
  await scene.api.patch(`${POLICIES}/web`, { spec: { downsync: [unmarked] } });
  await expectOn(east, deployments('kept-later'));
  const metadata = { labels: { left: 'true' }, annotations: { 'helm.sh/resource-policy': 'keep' } };
  await scene.api.patch(deployments('kept-later'), { metadata });
  await scene.expectMailbox('east', []);
  await expectGoneFrom(east, map('settings'));
  await expectReady('web');
  await Promise.all(
    [deployments('kept'), map('needed'), deployments('kept-later'), map('needed-later')].map((path) =>
      east.api.get(path),
    ),
  );
});
