// A dependency whose user has gone to another policy, or has left the works and stays on the member.
import { expect, test } from 'vitest';
import { policyShard } from '../../../../src/model/shard.js';
import { until, type Json } from '../../../support/api.js';
import { expectGoneFrom, expectOn } from '../../../support/members.js';
import { SHARD_LABEL, useReplicas } from '../../../support/replica-pair.js';
import { POLICIES } from '../../../support/scene.js';
import { BINDING_LABEL, reportApplied } from '../../../support/works.js';
import { rolledOut, useStatus } from '../../status/return-support.js';
import {
  annotatePolicy,
  DEPENDENCIES,
  deploy,
  deployments,
  east,
  expectFound,
  expectReady,
  follow,
  joinEast,
  named,
  refer,
  scene,
  secret,
} from './setting.js';

const replicas = useReplicas(scene);
const status = useStatus(scene);
const KEEP = { 'helm.sh/resource-policy': 'keep' };
const map = (name: string) => scene.path('configmaps', name);
const uidOf = async (path: string) => (await east.api.get(path)).metadata.uid;

async function deletePolicy(name: string) {
  await scene.api.delete(`${POLICIES}/${name}`);
  await expectGoneFrom(scene.wds, `${POLICIES}/${name}`);
}

test('a renamed policy deletes nothing that its workload uses, whatever the new one lists, and its deletion ends', async () => {
  await joinEast();
  await Promise.all([scene.configMap('settings'), secret('db'), secret('unused')]);
  await deploy('web', ['configmaps/settings', 'secrets/db']);
  await deploy('dropped', ['secrets/unused']);
  await follow('old', named('web', 'dropped'));
  await scene.start();
  await Promise.all(['web', 'dropped'].map((name) => expectOn(east, deployments(name))));
  const used = [deployments('web'), map('settings'), scene.path('secrets', 'db')];
  const uids = await Promise.all(used.map(uidOf));

  await follow('new', named('web'), 'configmaps,secerts');
  await scene.expectError('new', /Did you mean "secrets"/);
  await scene.api.delete(`${POLICIES}/old`);
  await expectGoneFrom(east, scene.path('secrets', 'unused'));
  await scene.expectMailbox('east', ['web', 'settings', 'db']);

  await annotatePolicy('new', { [DEPENDENCIES]: 'configmaps' });
  await expectGoneFrom(scene.wds, `${POLICIES}/old`);
  await scene.expectMailbox('east', ['web', 'settings']);
  await expectReady('new');
  expect(await Promise.all(used.map(uidOf))).toEqual(uids);
});

test('what a kept workload uses outlasts the other users, a fault and a rename', async () => {
  await joinEast();
  const needed = ['shared', 'shared-later', 'own'];
  await Promise.all([...needed, 'plain'].map((name) => scene.configMap(name)));
  await deploy('kept', ['configmaps/shared'], { annotations: KEEP });
  await deploy('kept-later', ['configmaps/shared-later', 'configmaps/own']);
  await deploy('web', ['configmaps/shared', 'configmaps/shared-later', 'configmaps/plain']);
  const objectSelectors = [{ matchExpressions: [{ key: 'left', operator: 'DoesNotExist' }] }];
  const downsync = [{ ...named('kept', 'kept-later', 'web')[0], objectSelectors }];
  await follow('old', downsync);
  // With a work for each object, a rule must be added to a work that nothing else has changed.
  await scene.start({ maxNumWrapped: 1 });
  await scene.expectMailbox('east', ['kept', 'kept-later', 'web', 'plain', ...needed]);
  await expectReady('old');
  const leave = (name: string) =>
    scene.api.patch(deployments(name), { metadata: { labels: { left: 'true' }, annotations: KEEP } });
  await leave('kept');
  await scene.expectMailbox('east', ['kept-later', 'web', 'plain', ...needed]);

  // While `web` cannot be rendered, no removal of a ConfigMap is decided.
  const annotate = (faulty: string | null) =>
    scene.api.patch(deployments('web'), {
      metadata: { annotations: { 'control.kubestellar.io/expand-templates': 'true', faulty } },
    });
  await annotate('{{ end }}');
  await expectFound('old', 'Unknown', 'Cannot expand');
  await leave('kept-later');
  await scene.expectMailbox('east', ['web', 'plain', ...needed]);
  await annotate(null);
  await scene.expectMailbox('east', ['web', 'plain', 'shared', 'shared-later']);

  await follow('new', downsync);
  await deletePolicy('old');
  await deletePolicy('new');
  await expectGoneFrom(east, map('plain'));
  await Promise.all([deployments('kept'), deployments('kept-later'), ...needed.map(map)].map(uidOf));
});

test("it outlasts a rollout whose workload moves to another replica's policy, and then goes", async () => {
  await scene.cluster('east');
  const [a, b] = await replicas.pair();
  const [first, second] = [a.name('first'), b.name('second')];
  const workOf = (policy: string) =>
    until(async () => (await scene.works()).find(({ metadata }) => metadata.labels[BINDING_LABEL] === policy));
  await Promise.all(['v1', 'v2'].map((name) => scene.configMap(name)));
  await deploy('web', ['configmaps/v1']);
  await follow(first, named('web'));
  await scene.expectMailbox('east', ['web', 'v1']);
  await refer('web', 'configmaps/v2');
  await expectFound(first, 'True', 'has not rolled out');
  await scene.expectMailbox('east', ['web', 'v1', 'v2']);

  await follow(second, named('web'));
  await scene.expectMailbox('east', ['web', 'web', 'v1', 'v2', 'v2']);
  await reportApplied(scene, await workOf(second));
  await scene.api.patch(`${POLICIES}/${first}`, { spec: { downsync: named('nothing') } });
  await scene.expectMailbox('east', ['web', 'v1', 'v2']);

  // The shard that was borrowed for the hand-over is given back in time, and the hold must ask for it again.
  const { demand } = a.session.caches.partition as Json;
  demand.borrowedUntil.clear();
  demand.update();
  const labels = { [SHARD_LABEL]: String(policyShard(second)) };
  await status.addOn('east', 'web', { ...rolledOut(1), updatedReplicas: 0 }, labels);
  await expectFound(first, 'True', 'has not rolled out: it is Progressing');
  await status.addOn('east', 'web', rolledOut(1), labels);
  await scene.expectMailbox('east', ['web', 'v2']);
});
