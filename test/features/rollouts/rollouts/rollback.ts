import { describe, expect, test } from 'vitest';
import { binderyOn } from '../../../cli/command.js';
import { eventually, type Json } from '../../../support/api.js';
import { WEB } from '../../../support/mailbox-history.js';
import { addMember, expectGoneFrom, expectOn } from '../../../support/members.js';
import { POLICIES } from '../../../support/scene.js';
import { copiesOf, expectNeverAbsent, expectValue, recordWorks } from '../../../support/works.js';
import { condition, podTemplate, rolledOut } from '../../status/return-support.js';
import {
  annotate,
  CANARY,
  complete,
  edit,
  expectEvents,
  expectReady,
  expectRolledOut,
  GROUP,
  hub,
  member,
  rollout,
  ROLLOUT,
  scene,
  stagedPolicy,
  stages,
  startStable,
  STATE,
  STRATEGIES,
  strategy,
  valuesOn,
  whileApplying,
} from './setting.js';

const STUCK = condition('Progressing', 'False', { reason: 'ProgressDeadlineExceeded' });

describe('a rollback', () => {
  test("undoes a bad release on a direct member within the policy's limit, and leaves data and the hub alone", async () => {
    await addMember(scene, 'canary', member, CANARY);
    await strategy({ settle: '1s', failureGrace: '100ms', onFailure: 'Rollback' });
    const deployments = `/apis/apps/v1/namespaces/${scene.namespace}/deployments`;
    const [web, added, claim] = [
      `${deployments}/web`,
      scene.path('configmaps', 'added'),
      scene.path('persistentvolumeclaims', 'data'),
    ];
    const runs = async (image: string, status: Json = {}) => {
      const { metadata } = await expectOn(member, web, { spec: { template: podTemplate(image) } });
      await member.api.patch(`${web}/status`, { status: { ...rolledOut(metadata.generation), ...status } });
    };
    const spec = { selector: { matchLabels: { a: 'b' } }, template: podTemplate('good') };
    await hub.api.create(deployments, { metadata: { name: 'web', labels: WEB }, spec });
    const resources = ['deployments', 'configmaps', 'persistentvolumeclaims'];
    await stagedPolicy([scene.clause(WEB, { resources })], {
      'bindery.dev/max-removals': '1',
      'bindery.dev/keep-data': 'false',
    });
    const controller = await scene.start();
    await runs('good');
    await expectRolledOut('Complete');
    await scene.cluster('east');
    await scene.expectMailbox('east', ['web']);
    const moments = await recordWorks(scene);

    const storage = { accessModes: ['ReadWriteOnce'], resources: { requests: { storage: '1Gi' } } };
    const [edited] = await Promise.all([
      hub.api.patch(web, { spec: { template: podTemplate('bad') } }),
      scene.configMap('added', WEB),
      hub.api.create(scene.path('persistentvolumeclaims'), { metadata: { name: 'data', labels: WEB }, spec: storage }),
    ]);
    await Promise.all([added, claim].map((path) => expectOn(member, path)));
    await runs('bad', { updatedReplicas: 0, conditions: [STUCK] });
    await runs('good');
    await expectRolledOut('RolledBack', 'cluster canary failed');
    await scene.expectCondition('web', { type: 'RemovalsHeld', status: 'True', reason: 'MaxRemovals' });
    await expectOn(member, added);

    expect(await binderyOn(scene, ['approve', 'web', '--yes']).ended).toMatchObject({ code: 0 });
    await expectGoneFrom(member, added);
    await scene.expectMailbox('canary', ['web']);
    await scene.expectCondition('web', { type: 'DataLeft', message: expect.stringContaining('data on canary') });
    expect((await member.api.get(claim)).metadata.deletionTimestamp).toBeUndefined();
    expect((await hub.api.get(web)).metadata.generation).toBe(edited.metadata.generation);
    expect(JSON.stringify((await moments()).map((works) => copiesOf(works, 'east', 'web')))).not.toContain('"bad"');
    await expectReady('False');
    await expectEvents('ClusterFailed', 'RollingBack', 'RolledBack');
    expect(await controller.metrics()).toContain('bindery_rollouts{state="rolled_back"} 1');
  });

  test('does not delete an object that had moved in from another policy', async () => {
    await startStable({ onFailure: 'Rollback' });
    await scene.configMap('moved', { app: 'plain' });
    await scene.policy('plain', [scene.clause({ app: 'plain' })]);
    for (const cluster of ['canary', 'east']) await scene.expectMailbox(cluster, ['a', 'moved']);
    const moments = await recordWorks(scene);

    await hub.api.patch(scene.path('configmaps', 'moved'), { metadata: { labels: WEB } });
    await whileApplying(['canary'], async () => expect((await rollout()).passedStages).toEqual(['canary']));
    // The limit keeps the withdrawn copy in its work, where the other policy must not take it for a new owner.
    await annotate({ 'bindery.dev/max-removals': '0' });
    await hub.api.patch(`${STRATEGIES}/careful`, { spec: { progressDeadline: '1s' } });
    await whileApplying(['canary'], async () => expect((await rollout()).phase).toMatch(/^Roll(ing|ed)Back$/));
    await whileApplying(['canary', 'east'], async () => expect((await rollout()).phase).toBe('RolledBack'));
    await scene.expectCondition('web', { type: 'RemovalsHeld', status: 'True' });
    await annotate({ 'bindery.dev/max-removals': null });
    await whileApplying(['canary', 'east'], async () => {
      expect((await rollout()).phase).toBe('RolledBack');
      for (const cluster of ['canary', 'east']) expect(copiesOf(await scene.works(), cluster, 'moved')).toHaveLength(1);
    });

    await hub.api.patch(`${STRATEGIES}/careful`, { spec: { progressDeadline: '10m', stages: stages() } });
    await hub.api.patch(STATE, { spec: { rollout: { request: { action: 'retry' } } } });
    await complete('canary', 'east');
    await whileApplying(['canary', 'east'], async () => expect(await scene.works()).toHaveLength(2));
    for (const cluster of ['canary', 'east']) expectNeverAbsent(await moments(), cluster, ['moved']);
  });

  test('removes an object that two staged policies had both added', async () => {
    await startStable();
    const both = { ...WEB, also: 'twin' };
    await scene.configMap('b', { also: 'twin' });
    await scene.policy('twin', [scene.clause({ also: 'twin' })], {}, { annotations: { [ROLLOUT]: 'careful' } });
    const states = ['web', 'twin'].map((name) => `${GROUP}/policystates/${name}`);
    const expectAll = (names: string[], reason: string) =>
      whileApplying(['canary', 'east'], async () => {
        for (const name of ['web', 'twin']) {
          const { conditions } = (await hub.api.get(`${POLICIES}/${name}`)).status;
          expect(conditions).toContainEqual(expect.objectContaining({ type: 'RolledOut', reason }));
        }
        expect((await scene.manifests('east')).map(({ metadata }) => metadata.name).sort()).toEqual(names);
      });
    await expectAll(['a', 'b'], 'Complete');
    const first = await Promise.all(states.map(async (path) => (await hub.api.get(path)).spec.rollout.stable));
    await scene.configMap('shared', both);
    await expectAll(['a', 'b', 'shared', 'shared'], 'Complete');

    for (const [index, path] of states.entries())
      await hub.api.patch(path, { spec: { rollout: { request: { action: 'undo', revision: first[index] } } } });
    await expectAll(['a', 'b'], 'Pinned');
  });

  test('leaves one copy of an object that the hub has dropped, if its earlier content needs another work', async () => {
    await Promise.all([scene.cluster('canary', CANARY), scene.cluster('east'), strategy({ settle: '1s' })]);
    const large = 'x'.repeat(6_000);
    await scene.configMap('a', WEB, { value: large });
    await stagedPolicy();
    await scene.start({ maxSizeWrapped: 8_000 });
    await complete('canary', 'east');
    const { stable } = await rollout();
    await Promise.all([edit('a', 'small'), scene.configMap('b', WEB, { value: large })]);
    await scene.expectMailbox('canary', ['a', 'b']);
    await complete('canary', 'east');
    expect(await scene.works('canary')).toHaveLength(1);

    // A revision that only deletes would complete at once.
    await edit('b', large.toUpperCase());
    await hub.api.delete(scene.path('configmaps', 'a'));
    await expectValue(scene, 'canary', 'b', large.toUpperCase());
    await eventually(async () => {
      const { spec } = await hub.api.get(`${GROUP}/revisions/${(await rollout()).latest}`);
      expect(spec.objects).toBe(1);
    });
    await hub.api.patch(STATE, { spec: { rollout: { request: { action: 'undo', revision: stable } } } });
    await whileApplying(['canary'], async () => expect(await valuesOn('canary')).toEqual([large]));
    // It did not wait for the removals at the end, since until then an agent would apply both copies in turn.
    expect((await rollout()).phase).toBe('Progressing');
  });
});
