import { describe, expect, test } from 'vitest';
import { eventually, until } from '../../../support/api.js';
import { WEB } from '../../../support/mailbox-history.js';
import { POLICIES } from '../../../support/scene.js';
import { expectValue } from '../../../support/works.js';
import * as the from './setting.js';

const { scene, hub, edit, complete, rollout, valuesOn, GROUP } = the;

describe('when a revision is recorded', () => {
  test('an object that never stands still does not keep the edits of the others waiting', async () => {
    await scene.configMap('clock', WEB);
    await the.startStable({ settle: '200ms' });
    const ticking = new AbortController();
    const ticks = (async () => {
      for (let tick = 0; !ticking.signal.aborted; tick += 1) await edit('clock', `tick ${tick}`);
    })();
    try {
      await edit('a', '2');
      await the.whileApplying(['canary', 'east'], async () => expect(await valuesOn('east')).toEqual(['2']));
    } finally {
      ticking.abort();
      await ticks;
    }
    await edit('clock', 'stopped');
    await expectValue(scene, 'canary', 'clock', 'stopped');
    await complete('canary', 'east');
  });

  test('a typo in a clause makes no revision, to which an undo could delete what the clause meant', async () => {
    await the.startStable();
    const { stable } = await rollout();
    const select = (resource: string) =>
      hub.api.patch(`${POLICIES}/web`, { spec: { downsync: [scene.clause(WEB, { resources: [resource] })] } });
    await select('configmap');
    await scene.expectError('web', /Cannot record a revision.*whether the policy still selects configmaps \S+\/a\b/);
    await edit('a', '2');
    await select('configmaps');
    await expectValue(scene, 'canary', 'a', '2');
    await complete('canary', 'east');
    expect((await hub.api.list(`${GROUP}/revisions`)).map(({ spec }) => spec.objects)).toEqual([1, 1]);

    await hub.api.patch(the.STATE, { spec: { rollout: { request: { action: 'undo' } } } });
    await until(async () => (await rollout()).revision === stable);
    await the.pass('canary', '1');
    await eventually(async () => expect(await valuesOn('east')).toEqual(['1']));
  });
});
