import { mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { describe, expect, onTestFinished, test } from 'vitest';
import { eventually, until } from '../../../support/api.js';
import { WEB, writeTo } from '../../../support/mailbox-history.js';
import { CLUSTERS, workPath } from '../../../support/scene.js';
import { expectValue, workWrites } from '../../../support/works.js';
import { condition, podTemplate, rolledOut, useStatus } from '../../status/return-support.js';
import {
  annotate,
  applyAll,
  approve,
  CANARY,
  complete,
  edit,
  expectEvents,
  expectReady,
  expectRolledOut,
  hub,
  pass,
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
} from './setting.js';

describe('stages', () => {
  const status = useStatus(scene);

  test('an edit waits for the canary and an approval, goes one cluster at a time, and removes last', async () => {
    const dir = mkdtempSync(join(tmpdir(), 'rollout-'));
    onTestFinished(() => rmSync(dir, { recursive: true }));
    await Promise.all([scene.cluster('canary', CANARY), scene.cluster('east'), scene.cluster('west')]);
    await Promise.all(['a', 'old'].map((name) => scene.configMap(name, WEB)));
    await strategy({ settle: '1s', stages: stages({}, { approval: true, maxConcurrent: 1 }) });
    await stagedPolicy();
    const controller = await scene.start({ auditLog: join(dir, 'audit') });
    await scene.expectMailbox('canary', ['a', 'old']);
    await expectRolledOut('Progressing', 'waits for canary');
    expect(await scene.works('east')).toEqual([]);
    await applyAll('canary');
    await approve();
    await complete('canary', 'east', 'west');

    await Promise.all([edit('a', '2'), hub.api.delete(scene.path('configmaps', 'old'))]);
    await expectValue(scene, 'canary', 'a', '2');
    // The canary's last report is about the first revision.
    await expectRolledOut('Progressing', 'waits for canary');
    await applyAll('canary');
    await expectRolledOut('AwaitingApproval', 'bindery rollout approve web');
    await expectReady('False');
    expect(await controller.metrics()).toContain('bindery_rollouts{state="awaiting_approval"} 1');
    expect([await valuesOn('east'), await valuesOn('west')]).toEqual([['1'], ['1']]);

    await scene.cluster('north');
    await scene.expectMailbox('north', ['a', 'old']);
    expect(await valuesOn('north')).toEqual(['1']);
    await approve();
    await pass('east', '2');
    await expectRolledOut('Progressing', 'waits for north');
    expect([await valuesOn('west'), await valuesOn('canary', 'old')]).toEqual([['1'], ['1']]);
    await complete('canary', 'east', 'north', 'west');
    for (const cluster of ['canary', 'east', 'north', 'west']) await scene.expectMailbox(cluster, ['a']);

    await expectEvents('RolloutStarted', 'AwaitingApproval', 'StagePassed', 'RolloutComplete');
    const lines = readFileSync(join(dir, 'audit'), 'utf8').trim().split('\n');
    const ends = lines.map((line) => JSON.parse(line)).filter(({ cause }) => cause === 'RolloutComplete');
    expect(ends).toHaveLength(2);
    expect(ends[1]).toMatchObject({ action: 'rollout', policy: 'web', revision: (await rollout()).stable });
  });

  test("a pull member's old status does not open the next stage", async () => {
    await Promise.all([scene.cluster('canary', CANARY), scene.cluster('east'), strategy()]);
    const path = await status.deployment('web');
    await stagedPolicy([status.clause({})]);
    await scene.start();
    for (const cluster of ['canary', 'east']) {
      await status.agentApplies(cluster, 'one');
      await status.addOn(cluster, 'web', rolledOut(1));
    }
    await expectRolledOut('Complete');

    await hub.api.patch(path, { spec: { template: podTemplate('two') } });
    await status.agentApplies('canary', 'two');
    await scene.expectCondition('web', { type: 'Ready', message: expect.stringMatching(/^Cluster east: It lacks/) });
    await expectRolledOut('Progressing', 'waits for canary');
    expect((await scene.manifests('east'))[0].spec.template.spec.containers[0].image).toBe('one');
    await status.addOn('canary', 'web', rolledOut(2));
    await status.agentApplies('east', 'two');
  });

  test('allowances pass over a cluster that is down and one that fails, and a second failure halts', async () => {
    const others = ['down', 'east', 'leaver', 'north', 'west'];
    await Promise.all([scene.cluster('canary', CANARY), ...others.map((name) => scene.cluster(name))]);
    // The others are in no stage, and so form the last one.
    const inOneStage = { stages: stages().slice(0, 1), failureGrace: '1ms', maxFailures: 1, maxUnreachable: 1 };
    await Promise.all([scene.configMap('a', WEB), strategy(inOneStage)]);
    await stagedPolicy();
    const controller = await scene.start();
    await complete('canary', ...others);
    const setAvailable = (status: string) => {
      const conditions = [condition('ManagedClusterConditionAvailable', status, { message: '' })];
      return hub.api.patch(`${CLUSTERS}/down/status`, { status: { conditions } });
    };
    const refuse = async (cluster: string, value: string) => {
      await expectValue(scene, cluster, 'a', value);
      const [work] = await scene.works(cluster);
      const current = { observedGeneration: work.metadata.generation, message: 'It is invalid.' };
      const conditions = [condition('Applied', 'False', current), condition('Rejected', 'True', current)];
      await hub.api.patch(`${workPath(work)}/status`, { status: { conditions } });
    };

    await setAvailable('Unknown');
    await edit('a', '2');
    for (const cluster of ['canary', 'north', 'west']) await pass(cluster, '2');
    await refuse('east', '2');
    await expectRolledOut('Progressing', 'at stage remaining, waits for leaver');
    expect(await valuesOn('down')).toEqual(['1']);
    await hub.api.delete(`${CLUSTERS}/leaver`);
    await expectEvents('ClustersSkipped', 'ClusterFailed');
    await expectValue(scene, 'down', 'a', '2');
    await expectReady('False');
    await setAvailable('True');
    await complete('down', 'east');

    await edit('a', '3');
    await pass('canary', '3');
    await Promise.all(['east', 'north'].map((cluster) => refuse(cluster, '3')));
    await expectRolledOut('Halted', 'cluster east failed: It is invalid. Also failed: north');
    await eventually(async () => expect(await controller.metrics()).toContain('bindery_rollouts{state="halted"} 1'));
    expect(await valuesOn('canary')).toEqual(['3']);

    // The same content is refused when it comes again after another edit.
    await edit('a', '4');
    await expectValue(scene, 'canary', 'a', '4');
    await edit('a', '3');
    await expectRolledOut('Halted', 'the same content has failed before');
    expect(await valuesOn('canary')).toEqual(['4']);
  });

  test('no work is written before its decision is stored', async () => {
    const { proxy } = await startStable();
    const refusal = proxy.answer(writeTo('policystates'), 403);
    const earlier = workWrites(proxy).length;
    await edit('a', '2');
    await scene.expectError('web', /waits until its PolicyState can be brought up to date/);
    expect(workWrites(proxy)).toHaveLength(earlier);
    refusal.remove();
    await pass('canary', '2');
    await complete('canary', 'east');
  });

  test('without a usable strategy every cluster stays as it is, until the annotation says none', async () => {
    await startStable();
    await scene.configMap('b', WEB);
    await scene.expectMailbox('canary', ['a', 'b']);
    await complete('canary', 'east');
    const expectUntouched = async () => {
      for (const cluster of ['canary', 'east'])
        expect([await valuesOn(cluster), await valuesOn(cluster, 'b')]).toEqual([['1'], ['1']]);
    };

    await hub.api.delete(`${STRATEGIES}/careful`);
    await expectRolledOut('Frozen', 'Waiting for RolloutStrategy careful');
    await Promise.all([edit('a', '2'), hub.api.delete(scene.path('configmaps', 'b'))]);
    await scene.expectBinding('web', ['a']);
    await strategy({ stages: stages({ soak: '999h' }) });
    await scene.expectError('web', /RolloutStrategy careful has an error: spec.stages\[0\].soak/);
    await expectUntouched();

    await annotate({ [ROLLOUT]: null });
    await expectRolledOut('Frozen', 'was in force and has gone');
    await expectUntouched();

    await annotate({ [ROLLOUT]: 'none' });
    for (const cluster of ['canary', 'east']) await scene.expectMailbox(cluster, ['a']);
    await expectValue(scene, 'east', 'a', '2');
    await until(async () => !(await hub.api.find(STATE)));
    await eventually(async () => {
      const { status } = await scene.expectSynced('web');
      expect(JSON.stringify(status.conditions)).not.toMatch(/RolledOut|RolloutInForce/);
    });
  });
});
