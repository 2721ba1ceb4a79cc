import { describe, expect, test } from 'vitest';
import { eventually, until, type Json } from '../../../support/api.js';
import { about, WEB, writesOf } from '../../../support/mailbox-history.js';
import { addMember, expectGoneFrom, expectOn } from '../../../support/members.js';
import { command } from '../../../support/redis.js';
import { useReplicas } from '../../../support/replica-pair.js';
import { workPath } from '../../../support/scene.js';
import { copiesOf, expectValue, recordWorks, reportApplied } from '../../../support/works.js';
import { condition } from '../../status/return-support.js';
import {
  approve,
  CANARY,
  complete,
  edit,
  expectEvents,
  expectRolledOut,
  hub,
  member,
  pass,
  rollout,
  scene,
  stagedPolicy,
  stages,
  startStable,
  STATE,
  STRATEGIES,
  strategy,
  valuesOn,
} from './setting.js';

const setSoak = (soak: string) => hub.api.patch(`${STRATEGIES}/careful`, { spec: { stages: stages({ soak }) } });
const soakStart = async () => (await rollout()).clusters.canary.healthySince;

async function startSoaking() {
  const started = await startStable();
  await setSoak('1h');
  await edit('a', '2');
  await pass('canary', '2');
  await expectRolledOut('Progressing', 'soaks');
  return started;
}

describe('faults', () => {
  const replicas = useReplicas(scene);

  test('a Redis wipe and a failover in the middle of a soak neither restart it nor skip it', async () => {
    await Promise.all([scene.cluster('canary', CANARY), scene.cluster('east'), scene.configMap('a', WEB), strategy()]);
    const pair = await replicas.pair({ leaseMs: 5_000 });
    await stagedPolicy();
    await complete('canary', 'east');
    await setSoak('1h');
    await edit('a', '2');
    await pass('canary', '2');
    const since = await until(soakStart);
    const moments = await recordWorks(scene);
    const expectSoaking = async (soak: string) => {
      await setSoak(soak);
      await expectRolledOut('Progressing', `soaks for ${soak}`);
      expect(await soakStart()).toBe(since);
    };

    await command(replicas.redis(), 'FLUSHALL');
    await until(async () => (await command(replicas.redis(), 'DBSIZE')) > 0);
    await replicas.expectDivided(...pair);
    await expectSoaking('2h');
    await pair.find((replica) => replica.cached().includes('web'))!.controller.stop();
    await expectSoaking('3h');
    for (const works of await moments())
      expect(['canary', 'east'].map((cluster) => copiesOf(works, cluster, 'a')[0].data.value)).toEqual(['2', '1']);
    await setSoak('1ms');
    await expectValue(scene, 'east', 'a', '2');
  });

  test('a work that is deleted by hand costs a direct member nothing that only its revision still has', async () => {
    await Promise.all([addMember(scene, 'east', member), scene.cluster('canary', CANARY), strategy({ settle: '1s' })]);
    await Promise.all(['a', 'old'].map((name) => scene.configMap(name, WEB)));
    await stagedPolicy();
    const proxy = await scene.proxy();
    const controller = await scene.start({ wds: proxy.kubeconfig });
    await complete('canary');
    const old = scene.path('configmaps', 'old');
    const { uid } = (await expectOn(member, old)).metadata;
    await hub.api.patch(`${STRATEGIES}/careful`, { spec: { stages: stages({}, { approval: true }) } });
    await Promise.all([edit('a', '2'), hub.api.delete(old)]);
    await pass('canary', '2');
    await expectRolledOut('AwaitingApproval');

    const [work] = await scene.works('east');
    // The member must decide before the work is written again.
    const creations = proxy.hold((request) => request.method === 'POST' && about('manifestworks')(request));
    await hub.api.delete(workPath(work));
    await eventually(async () => {
      const { state } = await (controller.inspector() as Json).actor('member', 'east');
      expect(state.heldRemovals).toHaveLength(2);
    });
    creations.remove();
    await until(async () => (await hub.api.find(workPath(work)))?.metadata.uid !== work.metadata.uid);
    await scene.expectMailbox('east', ['a', 'old']);
    expect((await member.api.get(old)).metadata.uid).toBe(uid);
    await approve();
    await expectGoneFrom(member, old);
  });

  test('a stage does not end on a timer if a cluster that had passed has failed unseen', async () => {
    const { proxy } = await startStable();
    await hub.api.patch(`${STRATEGIES}/careful`, { spec: { failureGrace: '1h', stages: stages({}, { soak: '1s' }) } });
    await edit('a', '2');
    await pass('canary', '2');
    await expectValue(scene, 'east', 'a', '2');
    const reads = proxy.hold((request) => about('manifestworks')(request) && !request.isWrite && !request.isWatch);
    await pass('east', '2');
    await until(() => reads.hits.length > 0);
    proxy.pauseWatches(about('manifestworks'));
    const [work] = await scene.works('canary');
    const current = { observedGeneration: work.metadata.generation, message: 'It is invalid.' };
    const conditions = [condition('Applied', 'False', current), condition('Rejected', 'True', current)];
    await hub.api.patch(`${workPath(work)}/status`, { status: { conditions } });
    reads.remove();
    await eventually(async () => expect((await rollout()).reason).toBe('ClustersFailing'));
  });

  test('a restart in the middle of a soak writes nothing, and the soak goes on from its start', async () => {
    const { controller } = await startSoaking();
    const since = await soakStart();
    await controller.stop();
    const proxy = await scene.proxy();
    await scene.start({ wds: proxy.kubeconfig });
    await scene.policy('later', [scene.clause({ app: 'none' })]);
    await scene.expectSynced('later');
    await setSoak('2h');
    await expectRolledOut('Progressing', 'soaks for 2h');
    expect(await soakStart()).toBe(since);
    expect(writesOf(proxy).filter((write) => write.includes('/manifestworks'))).toEqual([]);
    await setSoak('1ms');
    await expectValue(scene, 'east', 'a', '2');
  });

  test('a soak does not end on the word of a watch that is late', async () => {
    const { proxy } = await startSoaking();
    const pause = proxy.pauseWatches(about('manifestworks'));
    const [work] = await scene.works('canary');
    await reportApplied(scene, work, 'False');
    await setSoak('1ms');
    await until(async () => (await soakStart()) === undefined);
    expect(await rollout()).toMatchObject({ stage: 'canary', passedStages: [] });
    expect(await valuesOn('east')).toEqual(['1']);
    pause.remove();
    await complete('canary', 'east');
  });

  test.each(['deleted', 'restored from a backup'])('a PolicyState that is %s comes back paused', async (how) => {
    const { controller } = await startStable();
    const { spec } = await hub.api.get(STATE);
    await edit('a', '2');
    await expectValue(scene, 'canary', 'a', '2');
    if (how === 'deleted') {
      await hub.api.delete(STATE);
    } else {
      await controller.stop();
      await hub.api.replace(STATE, { ...(await hub.api.get(STATE)), spec });
      await scene.start();
    }
    await expectRolledOut('Paused', 'rebuilt');
    await expectEvents('StateRebuilt');
    await pass('canary', '2');
    await scene.expectCondition('web', { type: 'Ready', message: expect.stringMatching(/^Cluster east: It lacks/) });
    expect([await valuesOn('canary'), await valuesOn('east')]).toEqual([['2'], ['1']]);
    await hub.api.patch(STATE, { spec: { rollout: { paused: null } } });
    await complete('canary', 'east');
    expect(await valuesOn('east')).toEqual(['2']);
  });
});
