import { describe, expect, test } from 'vitest';
import { until } from '../../../support/api.js';
import { about, writesOf } from '../../../support/mailbox-history.js';
import { expectValue, reportApplied } from '../../../support/works.js';
import {
  complete,
  edit,
  expectEvents,
  expectRolledOut,
  hub,
  pass,
  rollout,
  scene,
  stages,
  startStable,
  STATE,
  STRATEGIES,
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
